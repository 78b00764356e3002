import json

import pandas as pd
import pytest
from monai.bundle import ConfigParser

from monai_climat.apps.bundles import packaged_bundle
from monai_climat.apps.forecasting.defaults import choose_settings
from monai_climat.apps.forecasting.facts import CohortFacts
from monai_climat.apps.forecasting.settings import ForecastSettings
from monai_climat.apps.given_config import GivenConfig
from tests.apps.forecasting.runs import predictions, train
from tests.platform.trained import table_of


def paper(bundle, overrides=None, **facts):
    folder = packaged_bundle(bundle) / "configs"
    parser = ConfigParser(ConfigParser.load_config_file(folder / "train.yaml"))
    parser.update({"preset": "paper", "device": "cpu", **(overrides or {})})
    given = GivenConfig(parser.get(), folder, ForecastSettings)
    return given.resolve(choose_settings(given.settings, CohortFacts(visits=500, images=500, **facts)))


def test_the_knee_preset_has_the_papers_values_whatever_the_cohort():
    config = paper("knee_oa", image_side=700, are_knees=True, joints_at_mid_height=True)
    assert (config["prepared_size"], config["image_shape"], config["batch_size"]) == (280, [256, 256], 128)
    assert (config["backbone"], config["pretrained"]) == ("resnet18", True)
    assert (config["test_site"], config["folds"], config["network_def#depths"]) == (["C"], 5, [2, 2, 4])
    assert not any(config[name] for name in ("transition_model", "readout", "frozen", "temperature"))
    assert not config["network_def#ordinal"] and not config["augmentation#flip"] and not config["train#inferer#flip"]
    assert (config["loss_def#consistency"], config["optimizer#params#backbone_lr"]) == (0.5, 1e-4)


def test_an_override_wins_over_the_preset_even_where_it_equals_the_default():
    config = paper("knee_oa", {"network_def#depths": [1, 1, 1], "transition_model": True, "augmentation#rotate": 8})
    assert (config["network_def#depths"], config["transition_model"]) == ([1, 1, 1], True)
    assert config["augmentation#rotate"] == 8


def test_the_alzheimer_preset_accumulates_its_batch_of_36_on_a_cpu():
    config = paper("alzheimer", spatial_dims=3, image_side=160)
    (step,) = config.literal("preprocessing")["transforms"]
    assert (config["backbone"], step["size"], step["spacing"]) == ("shufflenet", 160, 1.5)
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
