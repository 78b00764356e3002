import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, log_loss

from monai_climat import plugins
from monai_climat.baselines.forecast import Baselines
from monai_climat.errors import UserError
from monai_climat.metrics.forecast.scores import score_forecasts
from monai_climat.metrics.forecast.verdict import LogLosses, give_verdict
from tests.metrics.made_up_forecasts import make_baselines, make_predictions

CLASSES = {"kl": ["0", "1", "2"]}
COLUMNS = ["p_0", "p_1", "p_2"]


def score(predictions, baselines=None, classes=CLASSES):
    metrics = score_forecasts(predictions, baselines, classes, resamples=200)
    return json.loads(json.dumps(metrics, allow_nan=False))


def mean_log_loss(rows):
    rows = rows.dropna(subset="observed")
    return np.mean(
        [log_loss(own["observed"], own[COLUMNS], labels=CLASSES["kl"]) for _, own in rows.groupby("horizon")]
    )


@pytest.fixture(scope="module")
def metrics():
    return score(make_predictions(), make_baselines())


def test_each_entry_scores_its_own_rows(metrics):
    table, plain = make_predictions(), make_baselines()
    known, hidden = metrics["targets"]["kl"].values()
    assert (list(known["horizons"]), list(hidden["horizons"])) == (["1", "2"], ["0", "1", "2"])
    for entry, rows in [
        (known["horizons"]["2"], table.query("grade_known and horizon == 2")),
        (known["mean"], table.query("grade_known")),
        (hidden["mean"], table.query("not grade_known and horizon > 0")),
        (known["by_site"]["B"]["mean"], table.query("grade_known and site == 'B'")),
        (hidden["by_sex"]["F"]["horizons"]["0"], table.query("horizon == 0 and sex == 'F'")),
        (known["changed"]["mean"], table.query("grade_known and observed != current")),
        (known["baselines"]["gradient_boosting"]["mean"], plain.query("grade_known and model == 'gradient_boosting'")),
    ]:
        rows = rows.dropna(subset="observed")
        assert (entry["rows"], entry["people"]) == (len(rows), rows["subject"].nunique())
        assert entry["log_loss"]["low"] < entry["log_loss"]["value"] < entry["log_loss"]["high"]
        assert entry["log_loss"]["value"] == pytest.approx(mean_log_loss(rows))
    today = table.query("horizon == 0")
    assert hidden["horizons"]["0"]["accuracy"]["value"] == accuracy_score(today["observed"], today["predicted"])
    assert hidden["horizons"]["0"]["progression_auc"] == {"value": None, "low": None, "high": None}


def test_the_truth_is_better_than_the_best_baseline(metrics):
    verdict = metrics["verdict"]
    plain = {name: mean_log_loss(rows) for name, rows in make_baselines().query("grade_known").groupby("model")}
    ours, best = mean_log_loss(make_predictions().query("grade_known")), min(plain.values())
    assert (verdict["outcome"], verdict["baseline"]) == ("better", min(plain, key=plain.get))
    assert verdict["difference"]["value"] == pytest.approx(ours - best)
    assert verdict["headline"] == f"Better than the best baseline, by {1 - ours / best:.1%}."


def test_the_difference_is_paired():
    predictions = make_predictions()
    verdict = score(predictions, predictions.assign(model="itself"))["verdict"]
    assert (verdict["outcome"], verdict["difference"]) == ("no better", {"value": 0, "low": 0, "high": 0})


def test_a_narrow_lead_is_not_rounded_to_zero():
    losses = LogLosses("grade_known", [1], np.arange(20), np.full(9, 0.9998), {"other": np.ones(9)})
    assert "interval of -0.0002 to -0.0002" in give_verdict({"kl": losses})["text"]


def test_a_noisy_model_is_worse():
    verdict = score(make_predictions(noise=4), make_baselines(noise=0))["verdict"]
    assert verdict["outcome"] == "worse" and verdict["headline"].startswith("Worse than")


@pytest.mark.parametrize("seed", range(3))
def test_with_shuffled_labels_even_the_best_possible_model_is_no_better(seed):
    random = np.random.default_rng(seed)
    shares = [0.5, 0.3, 0.2]
    features, today = random.normal(size=(900, 5)), random.integers(3, size=900)
    labels = random.choice(3, size=(900, 1), p=shares)
    fitted = Baselines.fit(features[:700], [False] * 5, today[:700], labels[:700], 3)
    rows = pd.DataFrame({"subject": range(200), "target": "kl", "horizon": 1, "grade_known": True})
    rows["observed"] = labels[700:, 0].astype(str)
    baselines = [
        rows.assign(model=name, **dict(zip(COLUMNS, p[:, 0].T, strict=True)))
        for name, p in fitted.predict(features[700:], today[700:]).items()
    ]
    verdict = score(rows.assign(**dict(zip(COLUMNS, shares, strict=True))), pd.concat(baselines))["verdict"]
    assert verdict["headline"] == "No better than the best baseline."


def test_a_handful_of_people_prove_nothing():
    verdict = score(make_predictions(people=4), make_baselines(people=4, noise=6))["verdict"]
    assert verdict["difference"]["high"] < 0 and verdict["outcome"] == "no better"


@pytest.mark.parametrize(("query", "horizons"), [("not grade_known", [1, 2]), ("horizon == 0", [0])])
def test_without_todays_grade_the_verdict_uses_what_there_is(query, horizons):
    verdict = score(make_predictions().query(query), make_baselines().query(query))["verdict"]["targets"]["kl"]
    assert (verdict["mode"], verdict["horizons"]) == ("grade_hidden", horizons)


def test_several_targets_have_their_own_verdicts_and_a_joint_one():
    options = {"classes": CLASSES | {"stage": ["CN", "AD"]}, "horizons": (1,)}
    verdict = score(make_predictions(**options), make_baselines(**options), options["classes"])["verdict"]
    own = [target["difference"]["value"] for target in verdict["targets"].values()]
    assert len(own) == 2 and verdict["difference"]["value"] == pytest.approx(np.mean(own))


def test_the_order_of_rows_does_not_matter(metrics):
    again = score(make_predictions().sample(frac=1, random_state=0), make_baselines())
    assert again["verdict"]["difference"] == pytest.approx(metrics["verdict"]["difference"])


def test_a_blank_site_is_a_group_of_its_own():
    known = score(make_predictions().replace({"site": {"C": ""}}).assign(sex=None))["targets"]["kl"]["grade_known"]
    assert (list(known["by_site"]), known["by_sex"]) == (["(not recorded)", "A", "B"], {})


def test_notes_go_into_the_verdict_even_where_there_is_none():
    metrics = score_forecasts(make_predictions(people=2), None, CLASSES, notes=["One image was refused."], resamples=0)
    assert metrics["verdict"]["notes"] == ["One image was refused."]


def test_any_column_forms_subgroups_and_a_measurement_is_cut_in_thirds():
    table = make_predictions(horizons=(1,))
    table["age"] = (table["subject"].astype(int) + 40).astype(str)
    metrics = score_forecasts(table, None, CLASSES, subgroups=["age"], resamples=0)
    groups = metrics["targets"]["kl"]["grade_known"]["by_age"]
    assert list(groups) == ["up to 59.67", "over 59.67, up to 79.33", "over 79.33"]
    expected = mean_log_loss(table.query("grade_known and subject >= '040'"))
    assert groups["over 79.33"]["mean"]["log_loss"]["value"] == pytest.approx(expected)
    with pytest.raises(UserError, match="Did you mean 'age'"):
        score_forecasts(table, None, CLASSES, subgroups=["ages"])


def test_a_score_from_few_events_is_marked_and_stays_out_of_the_mean():
    table = make_predictions(people=100).query("grade_known")
    steady = (table["horizon"] == 2) & (table["subject"] >= "006")
    table["observed"] = table["observed"].mask(steady, table["current"])
    known = score(table)["targets"]["kl"]["grade_known"]
    sound, few = (known["horizons"][horizon]["progression_auc"] for horizon in "12")
    assert few == {"value": few["value"], "low": None, "high": None, "few_events": True} and few["value"] > 0
    assert known["mean"]["progression_auc"] == sound and "few_events" not in sound
    twice = pd.concat([table.query("horizon == 2").assign(horizon=horizon) for horizon in (1, 2)])
    assert score(twice)["targets"]["kl"]["grade_known"]["mean"]["progression_auc"]["value"] is None


def test_a_horizon_with_a_handful_of_people_stays_out_of_the_verdict():
    query = "horizon < 2 or subject < '005'"
    verdict = score(make_predictions().query(query), make_baselines().query(query))["verdict"]
    assert verdict["targets"]["kl"]["horizons"] == [1]
    assert verdict["log_loss"] == pytest.approx(mean_log_loss(make_predictions().query("grade_known and horizon == 1")))


def test_no_labels_give_no_verdict():
    assert score(make_predictions().assign(observed=None))["verdict"]["outcome"] == "undefined"


def test_tables_that_do_not_fit_are_refused():
    with pytest.raises(UserError, match="other labelled rows"):
        score(make_predictions(), make_baselines().query("subject != '003'"))
    with pytest.raises(UserError, match="grade '7'"):
        score(make_predictions().assign(observed="7"))
    with pytest.raises(UserError, match="not numbers"):
        score(make_predictions().assign(p_0=np.nan))


def test_no_change_scores_todays_grade_as_the_forecast(metrics):
    cells = make_predictions().query("grade_known").dropna(subset="observed").groupby("horizon")
    expected = {
        name: np.mean([function(rows["observed"], rows["current"]) for _, rows in cells])
        for name, function in {"kl accuracy": accuracy_score, "kl balanced accuracy": balanced_accuracy_score}.items()
    }
    assert metrics["plugins"]["no_change"] == pytest.approx(expected)


def test_plugin_metrics_are_added_and_a_broken_one_is_named(monkeypatch):
    offers = {"size": lambda rows: {"rows": len(rows), "odd": np.nan}, "none": lambda _: {}, "broken": lambda _: 1 / 0}
    monkeypatch.setitem(plugins.registry().offers, "metric", {name: ("test", f) for name, f in offers.items()})
    with pytest.warns(UserWarning, match="'broken' failed"):
        assert score(make_predictions(people=2))["plugins"] == {"size": {"rows": 20, "odd": None}}
