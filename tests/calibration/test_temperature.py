import json

import numpy as np
import pytest
from scipy.special import softmax

from monai_climat.calibration.temperature import Calibration
from monai_climat.errors import UserError
from monai_climat.metrics.forecast.labelled_rows import Forecasts
from tests.metrics.made_up_forecasts import draw

SHARPNESS = np.array([25.0, 3.0, 1.5, 0.5])[:, None]  # the first horizon is right far more often than 90%
TEMPERATURES = np.array([[0.6, 1.0, 2.0, 3.0], [1.5, 1.5, 0.7, 1.0]])


def make_cohort(rows, seed):
    """Logits that are off by known temperatures, for a target of four grades and one of three."""
    random = np.random.default_rng(seed)
    true = random.normal(size=(rows, 2, 4, 4)) * SHARPNESS
    true[:, 1, :, 3] = -1e4
    return true * TEMPERATURES[..., None], draw(softmax(true, -1), random)


def test_a_large_cohort_is_calibrated_and_covered_at_every_horizon():
    calibration = Calibration.fit(*make_cohort(10_000, 0), [4, 3])
    np.testing.assert_allclose(calibration.temperatures, TEMPERATURES, rtol=0.1)
    logits, labels = make_cohort(20_000, 1)
    probabilities = calibration.probabilities(logits)
    sets = calibration.sets(probabilities)
    unknown = np.full(len(labels), -1)
    for target, horizon in np.ndindex(2, 4):
        cell = np.s_[:, target, horizon]
        rows = Forecasts(
            np.arange(len(labels)), unknown, labels[cell], probabilities[cell], unknown, unknown, sets[cell]
        )
        scores = rows.score()
        assert scores["ece"][0] <= 0.02
        assert 0.88 <= scores["set_coverage"][0] <= max(0.92, scores["accuracy"][0] + 1e-4)
        assert sets[cell].any(axis=-1).all()
    assert not sets[:, 1, :, 3].any()


@pytest.mark.parametrize("rows", [0, 5])
def test_no_labels_leave_the_temperature_at_one_and_every_grade_in_the_set(rows):
    logits, labels = make_cohort(5, 0)
    calibration = Calibration.fit(logits[:rows], np.full_like(labels, -1)[:rows], [4, 3], subjects=["a"] * rows)
    assert (calibration.temperatures == 1).all()
    assert (calibration.sets(softmax(logits, -1)).sum(axis=-1) == np.array([4, 3])[:, None]).all()


def test_a_few_lucky_labels_barely_sharpen_and_one_person_less_than_many():
    logits, labels = np.tile([1.0, 0, 0], (6, 1, 1, 1)), np.zeros((6, 1, 1), int)
    many = Calibration.fit(logits, labels, [3]).temperatures.item()
    one = Calibration.fit(logits, labels, [3], subjects=["a"] * 6).temperatures.item()
    assert 0.6 < many < one < 1


def test_a_scarce_horizon_borrows_from_the_others():
    random = np.random.default_rng(0)
    true = random.normal(size=(2000, 1, 3, 3))
    labels = draw(softmax(true, -1), random)
    scarce = labels.copy()
    scarce[3:, :, 1], scarce[:, :, 2] = -1, -1
    calibration = Calibration.fit(2 * true, scarce, [3])
    np.testing.assert_allclose(calibration.temperatures, 2, rtol=0.12)
    covered = np.take_along_axis(calibration.sets(calibration.probabilities(2 * true)), labels[..., None], -1)
    np.testing.assert_allclose(covered.mean(axis=0), 0.9, atol=0.03)


def test_small_validation_sets_cover_on_average():
    logits, labels = make_cohort(500, 99)
    coverage = []
    for seed in range(25):
        calibration = Calibration.fit(*make_cohort(20, seed), [4, 3])
        coverage.append(np.take_along_axis(calibration.sets(calibration.probabilities(logits)), labels[..., None], -1))
    assert np.mean(coverage, axis=(0, 1)).min() > 0.88


def test_a_set_holds_the_likeliest_grade_whatever_the_threshold():
    calibration = Calibration(np.ones((1, 1)), np.array([[-0.999]]), [3], 0.9)
    assert calibration.sets(np.array([[[[0.01, 0.97, 0.02]]]])).ravel().tolist() == [False, True, False]


def test_it_survives_json():
    logits, labels = make_cohort(100, 0)
    calibration = Calibration.fit(logits, labels, [4, 3], coverage=0.8)
    again = Calibration.from_dict(json.loads(json.dumps(calibration.to_dict(), allow_nan=False)))
    assert again.coverage == 0.8
    assert (again.sets(again.probabilities(logits)) == calibration.sets(calibration.probabilities(logits))).all()


def test_a_coverage_in_percent_is_refused():
    with pytest.raises(UserError, match="between 0 and 1"):
        Calibration.fit(*make_cohort(5, 0), [4, 3], coverage=90)
