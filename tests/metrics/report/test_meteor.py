import sys

import numpy as np
import pandas as pd
import pytest

from monai_climat.metrics.report import meteor
from monai_climat.metrics.report.scores import score_reports

PAIRS = pd.DataFrame(
    {
        "reference": ["The heart is big.", "No effusion is seen.", "Clear lungs.", "Sévère edema ||| here."],
        "generated": ["The heart is large.", "No effusion\nis seen.", "", "There are edemas."],
    }
)


def test_the_formula_by_hand():
    # Four content words against five; three match exactly, in two chunks.
    counts = np.array([4, 5, 0, 0, 3, 3, *[0] * 14, 2, 3, 3], dtype=float)
    mean = 0.75 * 0.6 / (0.85 * 0.75 + 0.15 * 0.6)
    assert meteor.meteor(counts) == pytest.approx(mean * (1 - 0.6 * (2 / 3) ** 0.2))


def test_the_programs_own_corpus_score_is_reproduced():
    try:
        meteor.meteor_command()
    except meteor.MeteorUnavailable as error:
        pytest.skip(str(error))
    assert score_reports(PAIRS, resamples=0)["meteor"] == pytest.approx(0.346799254)  # Its answer to EVAL.


@pytest.mark.parametrize(
    ("name", "replacement", "remedy"),
    [
        ("find_spec", lambda name: None, "pip install pycocoevalcap"),
        ("meteor_command", lambda: [sys.executable, "-c", "raise SystemExit('no heap')"], "no heap"),
    ],
)
def test_without_a_working_program_the_score_is_null_with_the_remedy(monkeypatch, name, replacement, remedy):
    monkeypatch.setattr(meteor, name, replacement)
    scores = score_reports(PAIRS, resamples=0)
    assert scores["meteor"] is None
    assert remedy in scores["conventions"]["meteor"]
