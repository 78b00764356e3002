import numpy as np
import pytest
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

from monai_climat.metrics.forecast.censoring import censoring_weights


def weigh(horizon, follow_up, ended, labelled=None, **visits):
    """By default each row is another person's only visit, and is labelled if their status at the horizon is known."""
    follow_up, ended = np.array(follow_up, float), np.array(ended, bool)
    zeros = np.zeros(len(ended), int)
    visits = {"series": np.arange(len(ended)), "time": zeros, "grade": zeros} | visits
    labelled = ended | (follow_up >= horizon) if labelled is None else np.array(labelled, bool)
    arrays = {name: np.array(values) for name, values in visits.items()}
    return censoring_weights(horizon, follow_up=follow_up, ended=ended, labelled=labelled, **arrays)


def make_follow_up(causes):
    """Times to a tenth of a year, so that events and censoring tie. Both depend on the grade."""
    random = np.random.default_rng(0)
    grade = random.integers(2, size=600)
    event, censoring = (random.exponential(scale / (1 + 2 * grade)).round(1) + 0.1 for scale in (6, 9))
    return grade, np.minimum(event, censoring), np.where(event <= censoring, random.integers(causes, size=600) + 1, 0)


@pytest.mark.parametrize("horizon", [0.5, 2, 4])
def test_the_weighted_deaths_are_statsmodels_kaplan_meier_by_grade(horizon):
    grade, years, status = make_follow_up(causes=1)
    weights = weigh(horizon, years, status > 0, grade=grade)
    for rows in (grade == 0, grade == 1):
        curve = SurvfuncRight(years[rows], status[rows])
        died = (status[rows] > 0) & (years[rows] <= horizon + 1e-9)
        expected = 1 - curve.surv_prob[curve.surv_times <= horizon + 1e-9][-1]
        assert np.average(died, weights=weights[rows]) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_competing_states_are_statsmodels_cumulative_incidences_however_few_survivors_are_graded():
    _, years, status = make_follow_up(causes=2)
    ended_early = (status > 0) & (years < 2.05)
    graded = (years > 1.8) & (np.arange(600) % 5 == 0)
    weights = weigh(2.05, years, status > 0, ended_early | graded)
    curves = CumIncidenceRight(years, status)
    for cause, curve in enumerate(curves.cinc, start=1):
        observed = np.average(ended_early & (status == cause), weights=weights)
        assert observed == pytest.approx(curve[curves.times < 2.05][-1])


def test_someone_who_leaves_is_stood_for_by_those_with_their_latest_grade():
    # All three start at grade 0. Two reach grade 1 after a year; of them, one leaves and one dies.
    visits = {"series": [0, 1, 2, 1, 2], "time": [0, 0, 0, 1, 1], "grade": [0, 0, 0, 1, 1]}
    weights = weigh(3, [5, 2.2, 2.5, 1.2, 1.5], [0, 0, 1, 0, 1], **visits)
    # At 1.2 years the visits at risk with grade 1 are all four of theirs, and one is censored: 4/3, and then 2 at 2.2.
    assert weights[2] == pytest.approx(4 / 3 * 2) and weights[4] == pytest.approx(4 / 3)
    assert weights[[1, 3]].tolist() == [0, 0]


def test_without_an_event_labels_weigh_1_and_without_a_survivor_0():
    assert weigh(2, [1, 3, 4], [0, 0, 1], [0, 1, 1]).tolist() == [0, 1, 1]
    assert weigh(2, [1, 1.5], [1, 0]).tolist() == [0, 0]
    assert weigh(2, [1, 1.5], [1, 1]).tolist() == [1, 1]


def test_a_grade_without_a_graded_survivor_does_not_raise_the_risk():
    weights = weigh(2, [1, 3, 3, 3], [1, 0, 0, 0], [1, 0, 1, 0], grade=[1, 1, 0, 0])
    assert weights.tolist() == [1, 0, 3, 0]
