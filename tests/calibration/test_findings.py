import json

import numpy as np
import pytest
from scipy.special import expit

from monai_climat.calibration.findings import FindingCalibration
from monai_climat.data.reports.regions import Region


def cohort(cases, others, *, separation=2.0, seed=0):
    truth = np.arange(cases + others)[:, None] < cases
    return np.random.default_rng(seed).normal(size=truth.shape) + separation * truth, truth


def fit(logits, truth, training_cases=100):
    return FindingCalibration.fit(["edema"], logits, truth, training_cases=[training_cases])


def test_overconfident_logits_are_brought_back_to_the_true_probabilities():
    rng = np.random.default_rng(0)
    true_logits = rng.normal([-2, -1], 1.5, size=(20_000, 2))
    truth = rng.random(true_logits.shape) < expit(true_logits)
    logits = true_logits * [3, 0.7] + [2, -1]
    calibration = FindingCalibration.fit(["edema", "hernia"], logits, truth, training_cases=[99, 99])
    stored = FindingCalibration.from_dict(json.loads(json.dumps(calibration.to_dict(), allow_nan=False)))
    assert stored == calibration
    assert stored.probabilities(logits) == pytest.approx(expit(true_logits), abs=0.03)

    def f1(stated):
        return 2 * (stated & truth).sum() / (stated.sum() + truth.sum())

    best = max(f1(expit(true_logits) >= threshold) for threshold in np.linspace(0.05, 0.95, 37))
    assert f1(stored.stated(stored.probabilities(logits))) == pytest.approx(best, abs=0.005)


@pytest.mark.parametrize("cases", [29, 200])
def test_ruling_out_misses_at_most_a_tenth_of_validation_cases_and_of_new_ones(cases):
    new_cases, _ = cohort(2000, 0, seed=99)
    missed = []
    for seed in range(20):
        logits, truth = cohort(cases, 600, seed=seed)
        calibration = fit(logits, truth)
        threshold = calibration.rules[0].absent_below
        assert (calibration.probabilities(logits)[truth] < threshold).mean() <= 0.1
        assert threshold > 0
        missed.append((calibration.probabilities(new_cases) < threshold).mean())
    assert 0.04 < np.mean(missed) < 0.1


@pytest.mark.parametrize(("cases", "separation"), [(15, 3.0), (300, 0.0)])
def test_nothing_is_ruled_out_with_few_cases_or_by_a_classifier_without_skill(cases, separation):
    calibration = fit(*cohort(cases, 1000, separation=separation))
    assert calibration.states([0.0]) == ["not assessed"]


def test_the_states_follow_the_probability():
    calibration = fit(*cohort(100, 2000, separation=1.5))
    rule = calibration.rules[0]
    probabilities = [rule.absent_below / 2, (rule.absent_below + rule.possible_from) / 2, 0.45, 0.55]
    assert [rule.state(value) for value in probabilities] == ["absent", "not assessed", "possible", "present"]


def test_a_finding_without_training_cases_has_no_probability():
    calibration = fit(*cohort(0, 100), training_cases=0)
    (probabilities,) = calibration.probabilities(np.array([[-20.0]]))
    assert np.isnan(probabilities).all()
    assert calibration.states(probabilities) == ["not assessed"]


@pytest.mark.parametrize(
    ("sure", "unsure_right", "expected"), [(20, 20, 0.7), (20, 5, 0.8), (5, 5, None)], ids=["all", "sure", "none"]
)
def test_sides_are_allowed_from_the_share_at_which_they_are_right(sure, unsure_right, expected):
    regions = [[Region((0.6, 0.4, 0.1, 0.1), {"left": share})] for share in [0.95] * sure + [0.77] * 20]
    reports = ["Left edema."] * (sure + unsure_right) + ["Bilateral edema."] * (20 - unsure_right)
    calibration = FindingCalibration.from_thresholds(["edema"], [0.3]).with_locations(regions, reports)
    assert calibration.rules[0].place_shares == ({"left": expected, "right": expected} if expected else {})
