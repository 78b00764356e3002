"""Every network and loss learns the demo's cohort, in which only the image shows today's grade."""

import json

import pandas as pd
import pytest
from monai.bundle import ConfigParser

from monai_climat.apps.bundles import packaged_bundle
from tests.apps.forecasting.runs import train
from tests.platform.trained import USUAL_FRAMING, made_up_table

PRESETS = packaged_bundle("knee_oa") / "configs/presets"
NETWORKS = ConfigParser.load_config_file(PRESETS / "network.yaml")
LOSSES = ConfigParser.load_config_file(PRESETS / "loss.yaml")
# Each network once, and each loss at least once.
PAIRS = list(zip(NETWORKS, [*LOSSES, *LOSSES], strict=False))


@pytest.mark.parametrize(("network", "loss"), PAIRS)
def test_it_grades_today_from_the_image(network, loss, tmp_path, tmp_path_factory):
    cohort = made_up_table("knees", 60)
    settings = {"backbone": "tiny", "image_size": 32, "horizons": [1], "use_grades": False, "max_epochs": 8}
    small = {"image_width": 32, "batch_size": 16, "learning_rate": 0.004} | USUAL_FRAMING
    if network not in ("fcn", "gru", "lstm"):
        small["mlp_width"] = 32
    cache = str(tmp_path_factory.getbasetemp() / "shared-cache")
    train(cohort, tmp_path, "knee_oa", network=network, loss=loss, cache_dir=cache, **settings, **small)
    scores = json.loads((tmp_path / "metrics.json").read_text())["targets"]["kl"]["grade_hidden"]
    assert scores["horizons"]["0"]["balanced_accuracy"]["value"] > 0.5  # chance is 0.25
    assert scores["mean"]["log_loss"]["value"] < 0.8 * min(
        b["mean"]["log_loss"]["value"] for b in scores["baselines"].values()
    )
    assert pd.read_csv(tmp_path / "history.csv")["train_loss"].diff().sum() < 0
