import json

import pandas as pd
import pytest

from monai_climat.apps.bundles import packaged_bundle
from monai_climat.apps.config import Config
from monai_climat.apps.forecasting.presets import ImageKind, choose_components, size_to_cohort
from monai_climat.apps.forecasting.settings import ForecastSettings, KneeSettings
from monai_climat.apps.forecasting.task import ForecastTask
from monai_climat.data.cohort.schema import Schema
from monai_climat.engines.device import choose_device
from tests.apps.forecasting.runs import predictions, train
from tests.platform.trained import table_of


def paper(bundle, kind, images):
    config = Config.read(packaged_bundle(bundle) / "configs/train.yaml")
    config.raw["preset"] = "paper"
    config, settings = config.checked(kind, ["columns"])
    config = choose_components(config.fork(device=choose_device("cpu")), settings)
    return size_to_cohort(config, ForecastTask(Schema([], {}, []), [1], 0.5), images, rows=500, images=500)


def test_the_knee_preset_has_the_papers_values_whatever_the_cohort():
    config = paper("knee_oa", KneeSettings, ImageKind(2, False, 700))
    assert (config["preprocessing"].size, config["image_size"], config["batch_size"]) == (280, 256, 128)
    assert (config["backbone"], config["pretrained"], config["test_site"], config["folds"]) == (
        "resnet18",
        True,
        "C",
        5,
    )
    assert not any(config[f"network_def#{name}"] for name in ("prior", "frozen", "ordinal"))
    assert not config["augmentation#flip"] and not config["train#inferer#flip"]
    assert (config["loss_def#consistency"], config["optimizer#params#backbone_lr"]) == (0.5, None)


def test_the_alzheimer_preset_accumulates_its_batch_of_36_on_a_cpu():
    config = paper("alzheimer", ForecastSettings, ImageKind(3, False, 160))
    assert (config["backbone"], config["preprocessing"].size, config["preprocessing"].spacing) == (
        "shufflenet",
        160,
        1.5,
    )
    assert (config["pass_size"], config["accumulation_steps"], config["folds"]) == (4, 9, 10)


@pytest.mark.parametrize(
    ("bundle", "options"),
    [
        ("alzheimer", {"network_def#fusion": "token"}),
        ("knee_oa", {"test_site": "null", "test_fraction": 0, "network": "climat_v1", "horizons": [1, 2]}),
        ("knee_oa", {"network": "gru", "loss": "focal", "horizons": [1]}),
    ],
)
def test_the_papers_experiments_run(bundle, options, tmp_path):
    small = {"backbone": "tiny", "image_size": 32, "max_epochs": 1, "folds": 3}
    found = predictions(train(table_of(bundle), tmp_path, bundle, preset="paper", **small, **options))
    tested = pd.read_csv(tmp_path / "split.csv").query("split == 'test'")["subject"]
    everyone = pd.read_csv(table_of(bundle))["subject"]
    assert found["subject"].nunique() > 0.7 * (tested if len(tested) else everyone).nunique()
    assert json.loads((tmp_path / "config.json").read_text())["optimizer"]["betas"] == [0.95, 0.999]
