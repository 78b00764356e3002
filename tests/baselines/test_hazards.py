import numpy as np
import pytest
from statsmodels.duration.survfunc import CumIncidenceRight

from monai_climat.baselines.hazards import Hazards

YEARS = np.array([0.5, 1, 2.2, 4])


def fit(features, today, event_times, censoring):
    """`event_times` has a column for each final state."""
    first = event_times.min(axis=1)
    outcome = np.where(first <= censoring, event_times.argmin(axis=1), -1)
    years = np.minimum(first, censoring)
    settings = {"num_grades": today.max() + 1, "num_final": event_times.shape[1], "longest": 4}
    return Hazards.fit(features, [False] * features.shape[1], today, years, outcome, **settings), years, outcome


@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")
def test_competing_risks_by_grade_agree_with_statsmodels_when_hazards_change_with_time():
    random = np.random.default_rng(0)
    today = random.integers(2, size=6000)
    early = random.weibull(0.6, 6000) * np.array([20, 4])[today]
    late = random.weibull(2.5, 6000) * np.array([4, 7])[today]
    hazards, years, outcome = fit(np.zeros((6000, 0)), today, np.stack([early, late], 1), random.exponential(4, 6000))
    for risks in hazards.risks(np.zeros((2, 0)), np.arange(2), YEARS).values():
        for grade in range(2):
            reference = CumIncidenceRight(years[today == grade], outcome[today == grade] + 1)
            expected = np.transpose(reference.cinc)[np.searchsorted(reference.times, YEARS, "right") - 1]
            np.testing.assert_allclose(risks[grade], expected, atol=0.02)


def test_regression_finds_a_linear_effect_and_boosting_a_u_shaped_one():
    random = np.random.default_rng(0)
    features = random.normal(size=(5000, 2))
    rate = 0.1 * np.exp(0.7 * features[:, 0] + 1.2 * (np.abs(features[:, 1]) > 1))
    today = np.zeros(5000, int)
    hazards = fit(features, today, random.exponential(1 / rate)[:, None], random.exponential(5, 5000))[0]
    truth = 1 - np.exp(-rate[:, None] * YEARS)
    error = {
        name: np.abs(risks[..., 0] - truth).mean() for name, risks in hazards.risks(features, today, YEARS).items()
    }
    assert error["gradient_boosting"] < 0.04 < error["logistic_regression"] < error["transition_table"]
    early = hazards.risks(np.array([[-0.5, 0], [0.5, 0]]), today[:2], np.array([0.01]))["logistic_regression"].ravel()
    assert np.log(early[1] / early[0]) == pytest.approx(0.7, abs=0.1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("visits", "event_time", "censoring"), [(40, 1, 9), (40, 9, 1), (40, 9, 0), (1, 1, 9)])
def test_awkward_cohorts_give_risks_that_rise_from_zero_and_stay_below_one(visits, event_time, censoring):
    features = np.random.default_rng(0).normal(size=(visits, 1))
    hazards = fit(features, np.zeros(visits, int), np.full((visits, 2), event_time), np.full(visits, censoring))[0]
    for risks in hazards.risks(np.array([[np.nan], [1e9]]), np.zeros(2, int), np.linspace(0, 4, 30)).values():
        assert not risks[:, 0].any() and np.diff(risks, axis=1).min() >= 0 and risks.sum(axis=-1).max() <= 1 + 1e-12
