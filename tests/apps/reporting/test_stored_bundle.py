"""A bundle of format version 1, trained on made-up chests, must keep its predictions. Never train it again."""

from pathlib import Path

import numpy as np

import monai_climat
from tests.apps.reporting.runs import read, use

STORED = Path(__file__).parents[2] / "stored/chest_report"


def test_a_bundle_of_format_version_1_gives_the_same_reports(tmp_path):
    expected = read(STORED / "predictions.csv")
    in_python = monai_climat.load(STORED / "bundle", device="cpu").predict(STORED / "studies.csv")
    by_command = read(
        use("inference", STORED / "bundle", STORED / "studies.csv", tmp_path, device="cpu") / "predictions.csv"
    )
    for predictions in (in_python, by_command):
        assert predictions["unchecked"].tolist() == expected["generated"].tolist()
        np.testing.assert_allclose(predictions[expected.columns[2:]], expected.iloc[:, 2:], atol=1e-3)
