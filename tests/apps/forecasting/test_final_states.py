"""Risks of final states under dropout, at any horizon, against made-up cohorts whose true risks are known."""

import json

import numpy as np
import pandas as pd
import pytest

import monai_climat
from benchmarks import final_states
from benchmarks.known_rates import KnownRates
from monai_climat.errors import UserError
from tests.apps.forecasting.runs import predictions, saved, train, use

SCENARIO = final_states.SCENARIOS["death and transplant"]
CLASSES = [f"p_{name}" for name in SCENARIO.disease.classes]
CASE = {"grade": 1, "smoker": 0, "weight": 70}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("known")


@pytest.fixture(scope="module")
def measured(folder):
    return final_states.measure(SCENARIO, 4000, folder, folds=1, max_epochs=1)


@pytest.fixture(scope="module")
def forecaster(folder, measured):
    return monai_climat.load(folder / "run/bundle")


def test_each_grades_competing_risks_are_right_at_and_between_the_trained_horizons(measured):
    assert measured["largest error, trained horizons"] < 0.03
    assert measured["largest error, between"] < 0.04


def test_the_true_probabilities_are_scored_as_calibrated(measured):
    # A few hundred people reach each final state, so a ratio has a standard error of 3 to 5%.
    assert measured["lowest O/E of the truth"] > 0.9 and measured["highest O/E of the truth"] < 1.1


def test_the_whole_curve_follows_the_truth_sums_to_one_and_its_risks_never_fall(forecaster):
    times = np.linspace(0.1, 5, 50)
    table = forecaster.predict(CASE, horizons=times)
    np.testing.assert_allclose(table[CLASSES].sum(axis=1), 1)
    for _, rows in table.groupby("grade_known"):
        assert (rows[["p_dead", "p_transplant"]].diff().dropna() >= 0).all(axis=None)
    truth = np.vstack([SCENARIO.disease.true_probabilities([1], [0], years) for years in times])
    np.testing.assert_allclose(table.query("grade_known")[CLASSES], truth, atol=0.05)


def test_a_trained_horizon_has_one_answer_however_it_is_asked(forecaster):
    usual = forecaster.predict(CASE).query("horizon == 3")
    example = forecaster.explain(CASE, horizons=[1.5, 3])
    for table in (example.forecast, example.curve):
        np.testing.assert_allclose(table.query("horizon == 3")[CLASSES], usual[CLASSES], atol=1e-6)
    assert example.forecast["horizon"].unique().tolist() == [0, 1.5, 3]
    assert example.curve["horizon"].nunique() > 20


@pytest.mark.parametrize("horizons", [[5.5], [-1], [float("nan")], "soon"])
def test_a_horizon_beyond_the_longest_is_refused(forecaster, horizons):
    with pytest.raises(UserError, match="0 to 5 years|must be years"):
        forecaster.predict(CASE, horizons=horizons)


def test_a_grade_that_was_recorded_long_ago_may_have_moved(forecaster):
    visits = [CASE | {"subject": "a", "time": 0, "grade": 0}, CASE | {"subject": "a", "time": 4, "grade": None}]
    forecast = forecaster.predict(visits, horizons=1).query("grade_known and time == 4")
    alive = SCENARIO.disease.true_probabilities([0], [0], 4)[0, :3]
    truth = alive / alive.sum() @ SCENARIO.disease.true_probabilities([0, 1, 2], [0, 0, 0], 1)
    np.testing.assert_allclose(forecast[CLASSES].iloc[0], truth, atol=0.06)


def test_the_table_has_follow_up_and_the_page_says_what_was_blended(folder, measured):
    table = predictions(folder / "run")
    ended = table["outcome"].notna() & (table["follow_up"] <= table["horizon"])
    assert ended.any() and (table["observed"][ended] == table["outcome"][ended]).all()
    assert not table["observed"][~ended].isin(["dead", "transplant"]).any()
    assert table.query("grade_known")["current"].isin([0, 1, 2]).all()  # no carried grade is scored as known
    assert "Blend for risks of final states" in (folder / "run/summary.html").read_text()
    effects = pd.read_csv(folder / "run/tables/effects.csv").set_index(["outcome", "variable"])
    assert 1 < effects.loc[("dead", "smoker"), "low"] < 1.5 < effects.loc[("dead", "smoker"), "high"]


def test_inference_answers_at_18_months_and_ranks_only_the_living(folder, measured, tmp_path):
    rows = [("low", 0, 0), ("high", 0, 2), ("gone", 0, 2), ("gone", 1, "dead")]
    cohort = saved(
        pd.DataFrame(rows, columns=["subject", "time", "grade"]).assign(smoker=0, weight=70), tmp_path / "new.csv"
    )
    table = use(folder / "run/bundle", "inference", cohort, tmp_path / "out", horizons=[1.5], pages=True)
    assert set(table["horizon"]) == {0, 1.5} and (table.query("time == 1")["p_dead"] == 1).all()
    ranking = pd.read_csv(tmp_path / "out/ranking.csv").dropna(subset="rank")
    assert ranking["subject"].tolist() == ["high", "low"]
    assert all((tmp_path / "out" / page).is_file() for page in ranking["page"])


def test_fine_tuning_on_todays_grades_keeps_the_risks(folder, forecaster, tmp_path):
    table = SCENARIO.disease.make_cohort(40, seed=1).query("time == 0").assign(subject=[f"new-{n}" for n in range(40)])
    run = train(
        saved(table, tmp_path / "new.csv"), tmp_path / "run", start_from=str(folder / "run/bundle"), horizons=[1, 3, 5]
    )
    before, after = (
        model.predict(CASE).query("grade_known")["p_dead"] for model in (forecaster, monai_climat.load(run))
    )
    np.testing.assert_allclose(after, before)


@pytest.mark.parametrize("grades", [1, 2])
def test_one_row_a_person_with_the_end_of_follow_up_and_a_named_final_state(grades, tmp_path):
    random = np.random.default_rng(0)
    grade = random.integers(grades, size=1500)
    event = random.exponential(1 / np.array([0.1, 0.4])[grade])
    end = np.minimum(event, random.exponential(5, 1500)) + 0.001
    table = pd.DataFrame({"subject": range(1500), "time": 0, "grade": grade, "age": random.normal(60, 9, 1500).round()})
    table = table.assign(end_time=end, end_status=np.where(end > event, "dialysis", "censored"))
    settings = {"final_grades": "dialysis", "subgroups": "age", "max_epochs": 1}
    run = train(saved(table, tmp_path / "visits.csv"), tmp_path / "run", **settings)
    rows = predictions(run).query("grade_known and horizon == 2")
    assert (rows["time"] == 0).all()
    np.testing.assert_allclose(
        rows.groupby("current")["p_dialysis"].mean(), 1 - np.exp([-0.2, -0.8])[:grades], atol=0.04
    )
    scores = json.loads((run / "metrics.json").read_text())["targets"]["grade"]["grade_known"]
    assert "dialysis" in scores["final_states"] and len(scores["by_age"]) == 3


def test_the_paper_preset_keeps_its_labels_is_not_blended_and_says_what_they_bias(tmp_path):
    cohort = saved(KnownRates().make_cohort(80), tmp_path / "visits.csv")
    sizes = {"network_def#depths": [1, 1, 1], "context_width": 8, "max_epochs": 1, "test_fraction": 0.2}
    run = train(cohort, tmp_path / "run", preset="paper", **sizes)
    forecaster = monai_climat.load(run)
    with forecaster.prepared(CASE) as dataset:
        np.testing.assert_allclose(forecaster.probabilities(dataset), forecaster.network_probabilities(dataset))
    assert "learned dead as one more grade" in json.loads((run / "metrics.json").read_text())["verdict"]["notes"][0]
