import numpy as np
import pandas as pd
import pytest

from monai_climat.apps.demos import brains, knees
from monai_climat.data.images.files import probe_image


@pytest.mark.parametrize(("demo", "shape"), [(knees, (96, 96)), (brains, (32, 32, 32))])
def test_a_demo_is_repeatable_and_says_that_it_is_made_up(tmp_path, demo, shape):
    path = demo.make_cohort(tmp_path / "a", people=4, seed=1)
    assert path.read_text() == demo.make_cohort(tmp_path / "b", people=4, seed=1).read_text()
    table = pd.read_csv(path)
    assert table.subject.str.startswith("made-up-").all() and table.subject.nunique() == 4
    assert "MADE UP" in (path.parent / "README.txt").read_text()
    assert {probe_image(path.parent / image).shape for image in table.image.dropna()} == {shape}
    assert table.isna().any(axis=None)


def test_the_knee_variables_tell_the_pace_but_not_the_grade(tmp_path):
    table = pd.read_csv(knees.make_cohort(tmp_path, people=80, seed=0))
    table["change"] = table.groupby(["subject", "side"]).kl.shift(-3) - table.kl

    def explained(column):
        rows = table[[column, "bmi", "injury", "surgery", "womac"]].dropna().to_numpy()
        design = np.column_stack([rows[:, 1:], np.ones(len(rows))])
        return 1 - np.linalg.lstsq(design, rows[:, 0])[1][0] / len(rows) / rows[:, 0].var()

    assert explained("kl") < 0.1 and explained("change") > 0.5
