"""Bundles of format version 2, trained on made-up data. They are never regenerated: later releases must open them."""

from pathlib import Path

import pandas as pd
import pytest

import monai_climat
from tests.apps.forecasting.runs import predictions, use

STORED = Path(__file__).parents[1] / "stored/format_2"


@pytest.mark.parametrize("name", ["knee_oa", "chest_report"])
def test_it_gives_the_same_answers(name, tmp_path):
    expected, bundle, cohort = predictions(STORED / name), STORED / name / "bundle", STORED / name / "cohort.csv"
    by_command = use(bundle, "inference", cohort, tmp_path, device="cpu")
    pd.testing.assert_frame_equal(by_command[expected.columns], expected, atol=1e-4)
    in_python = monai_climat.load(bundle, device="cpu").predict(cohort)
    pd.testing.assert_frame_equal(in_python.filter(regex="^p_"), expected.filter(regex="^p_"), atol=1e-4)
