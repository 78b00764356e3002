import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import mannwhitneyu
from sklearn import metrics
from sklearn.calibration import calibration_curve

from monai_climat.metrics import resampling
from monai_climat.metrics.forecast.labelled_rows import Forecasts
from monai_climat.metrics.resampling import Resamples
from tests.metrics.made_up_forecasts import draw


def make_forecasts(classes, *, rows=150, ties=False, absent=None):
    random = np.random.default_rng(classes)
    logits = random.normal(size=(rows, classes))
    probabilities = softmax(logits[random.integers(7, size=rows)] if ties else logits, axis=1)
    observed, current = draw(probabilities, random), random.integers(-1, classes, size=rows)
    observed[observed == absent] = 0
    progression = np.where(current < 0, np.nan, (probabilities * (np.arange(classes) > current[:, None])).sum(1))
    sets = probabilities > 0.2
    return Forecasts(np.arange(rows) // 3, np.ones(rows), observed, probabilities, current, progression, sets)


def reference_scores(rows):
    observed, p = rows.observed, rows.probabilities
    labels, predicted, confidence = np.arange(p.shape[1]), p.argmax(1), p.max(1)
    right, stated = calibration_curve(predicted == observed, confidence, n_bins=15)
    sizes = np.histogram(confidence, bins=15, range=(0, 1))[0]
    at_risk = (rows.current >= 0) & (rows.current < labels[-1])
    progressed, risk = (observed > rows.current)[at_risk], rows.progression[at_risk]
    with warnings.catch_warnings(action="ignore"):
        return {
            "log_loss": metrics.log_loss(observed, p, labels=labels),
            "ranked_probability_score": np.mean(
                [metrics.brier_score_loss(observed <= cut, p[:, : cut + 1].sum(1)) for cut in labels[:-1]]
            ),
            "accuracy": metrics.accuracy_score(observed, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(observed, predicted),
            "weighted_kappa": metrics.cohen_kappa_score(observed, predicted, labels=labels, weights="quadratic"),
            "auc": metrics.roc_auc_score(observed, p if len(labels) > 2 else p[:, 1], multi_class="ovo", labels=labels),
            "ece": np.average(np.abs(right - stated), weights=sizes[sizes > 0]),
            "progression_auc": mannwhitneyu(risk[progressed], risk[~progressed]).statistic
            / (progressed.sum() * (~progressed).sum()),
            "progression_average_precision": metrics.average_precision_score(progressed, risk),
            "set_coverage": np.mean([members[grade] for members, grade in zip(rows.sets, observed, strict=True)]),
            "set_size": rows.sets.sum() / len(observed),
        }


@pytest.mark.parametrize(
    "options", [{"classes": 2}, {"classes": 5}, {"classes": 3, "ties": True}, {"classes": 4, "absent": 2}], ids=str
)
def test_each_resample_agrees_with_scikit_learn_and_scipy_on_the_repeated_rows(options):
    forecasts = make_forecasts(**options)
    resamples = Resamples(forecasts.person, count=3)
    scores = forecasts.score(resamples)
    for column in range(4):
        rows = np.repeat(np.arange(150), resamples.counts[forecasts.person, column])
        expected = reference_scores(forecasts.select(rows))
        assert {name: score[column] for name, score in scores.items()} == pytest.approx(expected, abs=1e-10)


def test_a_rows_weight_counts_as_so_many_copies_of_it():
    copies = np.random.default_rng(0).integers(1, 4, size=150)
    forecasts = replace(make_forecasts(4), weight=copies.astype(float))
    expected = reference_scores(forecasts.select(np.repeat(np.arange(150), copies)))
    assert {name: score[0] for name, score in forecasts.score().items()} == pytest.approx(expected, abs=1e-10)


def test_the_size_of_a_block_changes_nothing(monkeypatch):
    forecasts = make_forecasts(3)
    resamples = Resamples(forecasts.person, count=40)
    whole = forecasts.score(resamples)
    monkeypatch.setattr(resampling, "BLOCK_NUMBERS", 1)
    for name, score in forecasts.score(resamples).items():
        np.testing.assert_allclose(score, whole[name])


@pytest.mark.filterwarnings("error")
def test_scores_that_need_two_outcomes_are_undefined_with_one():
    same = np.zeros(4, int)
    rows = Forecasts(np.arange(4), same, same, np.tile([0.8, 0.2], (4, 1)), same, np.full(4, 0.2))
    undefined = {name for name, score in rows.score(Resamples(range(4), count=5)).items() if np.isnan(score).all()}
    assert undefined == {
        "auc",
        "balanced_accuracy",
        "weighted_kappa",
        "progression_auc",
        "progression_average_precision",
    }


def test_a_probability_of_zero_has_a_finite_log_loss():
    zero, p = np.zeros(2, int), np.array([[0.0, 1.0], [0.5, 0.5]])
    score = Forecasts(np.arange(2), zero, zero, p, zero, np.zeros(2)).score()["log_loss"]
    assert score == pytest.approx([metrics.log_loss(zero, p, labels=[0, 1])])
