import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.calibration import calibration_curve as reference_curve
from statsmodels.stats.proportion import proportion_confint

from monai_climat.errors import UserError
from monai_climat.metrics.forecast.curves import calibration_curve, decision_curve
from monai_climat.metrics.forecast.risks import Risks
from monai_climat.metrics.forecast.scores import score_forecasts
from monai_climat.metrics.resampling import Resamples, estimate
from tests.metrics.made_up_follow_up import COMPETING, DEATH, classes_of, true_predictions


def make_risks(rows=900, *, visits=3, weighted=True):
    random = np.random.default_rng(0)
    person = np.arange(rows) // visits
    logits = random.normal(-1, 1.5, rows)
    happened = random.random(rows) < expit(0.6 * logits + random.normal(size=rows)[person])
    weight = random.uniform(1, 3, rows) * (happened | (random.random(rows) < 0.8)) if weighted else np.ones(rows)
    return Risks(person, expit(logits), happened, weight)


def regression(risks, **options):
    return sm.GLM(risks.happened, sm.add_constant(logit(risks.risk)), sm.families.Binomial(), **options)


def test_the_scores_agree_with_scikit_learn_and_statsmodels():
    risks = make_risks()
    observed = np.average(risks.happened, weights=risks.weight)
    expected = {
        "observed": observed,
        "expected": risks.risk.mean(),
        "observed_over_expected": observed / risks.risk.mean(),
        "calibration_slope": regression(risks, var_weights=risks.weight).fit().params[1],
        "brier": metrics.brier_score_loss(risks.happened, risks.risk, sample_weight=risks.weight),
        "auc": metrics.roc_auc_score(risks.happened, risks.risk, sample_weight=risks.weight),
    }
    scores = risks.score(Resamples(risks.person, count=0))
    assert {name: score[0] for name, score in scores.items()} == pytest.approx(expected)


def test_the_slopes_interval_is_statsmodels_cluster_robust_one():
    risks = make_risks(weighted=False)
    ours = estimate(risks.score(Resamples(risks.person, count=2000))["calibration_slope"])
    theirs = regression(risks).fit(cov_type="cluster", cov_kwds={"groups": risks.person}).conf_int()[1]
    assert [ours["low"], ours["high"]] == pytest.approx(theirs, abs=0.01)


@pytest.mark.parametrize("risk", [[0.3, 0.3, 0.3, 0.3], [0.1, 0.2, 0.7, 0.8]])
def test_equal_or_separating_risks_have_no_slope(risk):
    risks = Risks(np.arange(4), np.array(risk), np.arange(4) > 1, np.ones(4))
    assert np.isnan(risks.score(Resamples(range(4), count=3))["calibration_slope"]).all()


def test_the_calibration_curve_agrees_with_scikit_learn_and_wilsons_interval():
    risks = make_risks(visits=1, weighted=False)
    curve = calibration_curve(risks)
    observed, expected = reference_curve(risks.happened, risks.risk, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(curve[["observed", "expected"]].T, [observed, expected])
    np.testing.assert_allclose(curve[["low", "high"]].T, proportion_confint(observed * 90, 90, method="wilson"), 1e-3)
    repeated = calibration_curve(Risks(*(np.tile(column, 4) for column in vars(risks).values())))
    np.testing.assert_allclose(repeated["high"], curve["high"], atol=0.005)


def test_net_benefit_follows_from_scikit_learns_confusion_matrix():
    risks = make_risks()
    point = decision_curve(risks).set_index("threshold").loc[0.2]
    matrix = metrics.confusion_matrix(risks.happened, risks.risk >= 0.2, sample_weight=risks.weight, normalize="all")
    (true_negatives, false_positives), (missed, found) = matrix
    assert point["net_benefit"] == pytest.approx(found - false_positives / 4)
    assert point["net_benefit_all"] == pytest.approx(found + missed - (true_negatives + false_positives) / 4)
    assert point["sensitivity"] == pytest.approx(found / (found + missed))


@pytest.mark.parametrize(("final_rates", "dropout"), [(DEATH, (0.1, 0.1, 0.1)), (COMPETING, (0.05, 0.12, 0.3))])
def test_the_true_probabilities_are_found_to_be_calibrated(final_rates, dropout):
    table = true_predictions(20_000, final_rates, dropout=dropout)
    scored = score_forecasts(table, None, {"grade": classes_of(final_rates)}, subgroups=[], resamples=0)
    block = scored["targets"]["grade"]["grade_known"]
    assert list(block["final_states"]) == list(final_rates)
    for event in (block["progression"], *block["final_states"].values()):
        ratios = [entry["observed_over_expected"]["value"] for entry in event["horizons"].values()]
        assert ratios == pytest.approx([1, 1, 1], abs=0.05)
    assert block["mean"]["ece"]["value"] < 0.02
    labelled = table.dropna(subset="observed")
    assert (labelled["observed"] == "dead").mean() > 1.25 * labelled["p_dead"].mean()


def test_a_model_that_learned_the_labels_bias_loses_to_the_truth():
    truth = true_predictions(1500)
    columns = [f"p_{name}" for name in classes_of(DEATH)]
    biased = truth.assign(p_dead=truth["p_dead"] * 2)
    biased[columns] = biased[columns].div(biased[columns].sum(axis=1), axis=0)
    baseline = truth.dropna(subset="observed").assign(model="truth").sample(frac=1, random_state=0)

    def outcome(table):
        scored = score_forecasts(table, baseline, {"grade": classes_of(DEATH)}, subgroups=[], resamples=100)
        return scored["verdict"]["outcome"]

    assert outcome(biased) == "worse"
    assert outcome(biased.drop(columns=["follow_up", "outcome"])) == "better"


def test_a_cohort_without_later_grades_is_judged_by_its_final_states():
    table = true_predictions(400, dropout=(0, 0, 0), horizons=(3,)).query("time == 0")
    table = table.assign(observed=table["observed"].where(table["observed"] == "dead"))
    scored = score_forecasts(table, table.assign(model="even", p_dead=0.5), {"grade": classes_of(DEATH)}, resamples=50)
    died = table["observed"].notna()
    assert scored["verdict"]["log_loss"] == pytest.approx(metrics.log_loss(died, table["p_dead"]))
    assert scored["verdict"]["outcome"] == "better" and "No later grade" in scored["verdict"]["notes"][0]
    entry = scored["targets"]["grade"]["grade_known"]["final_states"]["dead"]["horizons"]["3"]
    assert entry["observed"]["value"] == pytest.approx(died.mean())


def test_final_states_need_the_follow_up():
    table = true_predictions(20).drop(columns="follow_up")
    with pytest.raises(UserError, match="`follow_up` is absent"):
        score_forecasts(table, None, {"grade": classes_of(DEATH)})
