"""The scores of graded forecasts, under many weightings of people at once.

Each builder takes a `Sample`, does its sorting once, and returns a function from the people's weights
[people, resamples] to scores [resamples]. A score is NaN where it is undefined.
"""

import numpy as np

from monai_climat.metrics.auc import Ranking
from monai_climat.metrics.resampling import Sample, Scorer, Scores, defined_mean, ratio

ECE_BINS = 15


def log_losses(observed: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """-ln p(observed grade), for each row."""
    return -np.log(probabilities[np.arange(len(observed)), observed].clip(np.finfo(float).eps))


def ranked_probability_scores(observed: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The mean over the C - 1 cuts k of (P(grade <= k) - [observed <= k])^2, for each row."""
    cuts = probabilities.shape[1] - 1
    errors = probabilities.cumsum(axis=1)[:, :cuts] - (observed[:, None] <= np.arange(cuts))
    return (errors**2).sum(axis=1) / max(cuts, 1)


def confidence_bins(confidence: np.ndarray, bins: int = ECE_BINS) -> np.ndarray:
    """Which of the equal bins (low, high] each confidence falls in."""
    return np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], confidence)


def means(sample: Sample, values: dict[str, np.ndarray]) -> Scorer:
    """The weighted mean of each value that is given for every row."""
    sums = sample.sums(1.0, *values.values())

    def score(weights: np.ndarray) -> Scores:
        totals = sums @ weights
        return dict(zip(values, ratio(totals[1:], totals[0]), strict=True))

    return score


def agreement(sample: Sample, observed: np.ndarray, probabilities: np.ndarray) -> Scorer:
    """Accuracy, balanced accuracy (the mean recall of two or more observed grades) and quadratic weighted kappa."""
    classes = probabilities.shape[1]
    cells = sample.tally(observed * classes + probabilities.argmax(axis=1), classes**2)
    distance = np.subtract.outer(np.arange(classes), np.arange(classes)) ** 2.0

    def score(weights: np.ndarray) -> Scores:
        confusion = (cells @ weights).reshape(classes, classes, -1)
        truths = confusion.sum(axis=1)
        guesses = confusion.sum(axis=0)
        hits = np.einsum("ccb->cb", confusion)
        total = truths.sum(axis=0)
        by_chance = (truths * (distance @ guesses)).sum(axis=0)
        return {
            "accuracy": ratio(hits.sum(axis=0), total),
            "balanced_accuracy": np.where((truths > 0).sum(axis=0) > 1, defined_mean(ratio(hits, truths)), np.nan),
            "weighted_kappa": 1 - ratio(np.einsum("op,opb->b", distance, confusion) * total, by_chance),
        }

    return score


def calibration_error(sample: Sample, observed: np.ndarray, probabilities: np.ndarray) -> Scorer:
    """ECE: the sum over bins of top-label confidence of |hits - confidence|, divided by the number of rows."""
    confidence = probabilities.max(axis=1)
    gaps = (probabilities.argmax(axis=1) == observed) - confidence
    binned = sample.tally(confidence_bins(confidence), ECE_BINS, gaps)
    (rows,) = sample.sums(1.0)
    return lambda weights: {"ece": ratio(np.abs(binned @ weights).sum(axis=0), rows @ weights)}


def one_vs_one_auc(sample: Sample, observed: np.ndarray, probabilities: np.ndarray) -> Scorer:
    """Hand and Till's AUC: the mean over ordered pairs (a, b) of observed grades of the AUC of p_a for a against b."""
    grades, group = np.unique(observed, return_inverse=True)
    rankings = [Ranking(sample, probabilities[:, grade], group, index) for index, grade in enumerate(grades)]
    others = ~np.eye(len(grades), dtype=bool)

    def score(weights: np.ndarray) -> Scores:
        return {"auc": defined_mean(np.stack([ranking.auc(weights) for ranking in rankings])[others])}

    return score
