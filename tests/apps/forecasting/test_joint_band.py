import json
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import monai_climat
from monai_climat.apps.demos.knees import draw_knee
from monai_climat.apps.forecasting import defaults, task
from tests.apps.forecasting.runs import predictions, saved, train

SMALL = {"backbone": "tiny", "image_size": 128, "max_epochs": 1, "horizons": []}


def knees(folder, lowered=0):
    random, rows = np.random.default_rng(0), []
    for index in range(18):
        knee = np.roll(draw_knee(index % 5, "L", random, size=128), lowered, axis=0)
        Image.fromarray(np.uint8(255 * knee)).save(folder / f"{index}.png")
        split = ("train", "val", "test")[index % 3]
        rows.append({"subject": f"made-up-{index}", "kl": index % 5, "image": f"{index}.png", "split": split})
    return saved(pd.DataFrame(rows), folder / "visits.csv")


def test_the_network_sees_the_band_that_holds_the_joints_and_explains_that(tmp_path):
    forecaster = monai_climat.load(train(knees(tmp_path), tmp_path / "run", "knee_oa", **SMALL))
    example = forecaster.explain({"image": str(tmp_path / "2.png")})
    whole = forecaster.preprocessing({"image": str(tmp_path / "2.png")})["image"].numpy()
    np.testing.assert_allclose(example.image, np.round(whole[:, 16:112] * 255) / 255, atol=1e-6)
    assert example.attention.shape == (1, 12, 16)


@pytest.mark.parametrize(("lowered", "settings"), [(36, {}), (0, {"network_def#image_rows": "null"})])
def test_the_whole_knee_is_kept_if_its_joint_lies_elsewhere_or_on_request(lowered, settings, tmp_path):
    run = train(knees(tmp_path, lowered), tmp_path / "run", "knee_oa", **SMALL, **settings)
    assert monai_climat.load(run).network.image_shape == (1, 128, 128)


def test_a_stopped_run_ends_with_the_defaults_that_it_began_with(tmp_path, monkeypatch):
    cohort = knees(tmp_path)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(defaults, "JOINT_BAND", 0.4)
        whole = train(cohort, tmp_path / "whole", "knee_oa", **SMALL)
        earlier_release.setattr(task, "calibrate", Mock(side_effect=RuntimeError))
        with pytest.raises(RuntimeError):
            train(cohort, tmp_path / "stopped", "knee_oa", **SMALL)
    monkeypatch.setattr(defaults, "MANY_VISITS", 1)  # which would widen the network
    stopped = train(cohort, tmp_path / "stopped", "knee_oa", **SMALL)
    assert json.loads((stopped / "config.json").read_text())["network_def"]["context_width"] == 32
    pd.testing.assert_frame_equal(predictions(stopped), predictions(whole))
