"""The scores of graded forecasts, under many weightings of people at once.

Each builder takes `person`, the number from 0 of each row's person, does its sorting once, and returns a function from
weights [people, B] to scores [B]. A score is NaN where it is undefined.
"""

import numpy as np
from scipy import sparse

from monai_climat.metrics.resampling import Scorer, Scores, defined_mean, ratio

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


def means(person: np.ndarray, values: dict[str, np.ndarray]) -> Scorer:
    """The mean of each value that is given for every row."""
    sums = np.stack([np.bincount(person), *(np.bincount(person, column) for column in values.values())])

    def score(weights: np.ndarray) -> Scores:
        totals = sums @ weights
        return dict(zip(values, ratio(totals[1:], totals[0]), strict=True))

    return score


def agreement(person: np.ndarray, observed: np.ndarray, probabilities: np.ndarray) -> Scorer:
    """Accuracy, balanced accuracy (the mean recall of two or more observed grades) and quadratic weighted kappa."""
    classes = probabilities.shape[1]
    cells = _tally(observed * classes + probabilities.argmax(axis=1), person, classes**2)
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


def calibration_error(person: np.ndarray, observed: np.ndarray, probabilities: np.ndarray) -> Scorer:
    """ECE: the sum over bins of top-label confidence of |hits - confidence|, divided by the number of rows."""
    confidence = probabilities.max(axis=1)
    gaps = (probabilities.argmax(axis=1) == observed) - confidence
    binned = _tally(confidence_bins(confidence), person, ECE_BINS, gaps)
    rows = np.bincount(person)
    return lambda weights: {"ece": ratio(np.abs(binned @ weights).sum(axis=0), rows @ weights)}


def one_vs_one_auc(person: np.ndarray, observed: np.ndarray, probabilities: np.ndarray) -> Scorer:
    """Hand and Till's AUC: the mean over ordered pairs (a, b) of observed grades of the AUC of p_a for a against b."""
    grades = np.unique(observed)
    group = np.searchsorted(grades, observed)
    rankings = [_Ranking(person, probabilities[:, grade], group, index) for index, grade in enumerate(grades)]
    others = ~np.eye(len(grades), dtype=bool)
    return lambda weights: {"auc": defined_mean(np.stack([ranking.auc(weights) for ranking in rankings])[others])}


def progression(person: np.ndarray, progressed: np.ndarray, probability: np.ndarray) -> Scorer:
    """AUC and average precision of a probability, over the rows where it is not NaN. Both need both outcomes."""
    people = person.max() + 1
    rows = np.isfinite(probability)
    if len(np.unique(progressed[rows])) < 2:
        names = ("progression_auc", "progression_average_precision")
        return lambda weights: dict.fromkeys(names, np.full(weights.shape[1], np.nan))
    ranking = _Ranking(person[rows], probability[rows], progressed[rows].astype(int), 1, people)
    flagged = _tally(ranking.above, person[rows], ranking.levels + 1, people=people)

    def score(weights: np.ndarray) -> Scores:
        auc = ranking.auc(weights)[0]
        positives = ranking.positives @ weights
        precision = positives.cumsum(axis=0) / (flagged @ weights)[:-1].cumsum(axis=0).clip(1e-12)
        average = ratio((positives * precision).sum(axis=0), positives.sum(axis=0))
        return {"progression_auc": auc, "progression_average_precision": np.where(np.isnan(auc), np.nan, average)}

    return score


class _Ranking:
    """Where every row's score falls among the distinct scores, highest first, of the rows in the positive group."""

    def __init__(
        self, person: np.ndarray, score: np.ndarray, group: np.ndarray, positive: int, people: int | None = None
    ) -> None:
        people = people or person.max() + 1
        chosen = group == positive
        levels = np.unique(-score[chosen])
        self.levels = len(levels)
        self.groups = group.max() + 1
        self.above = np.searchsorted(levels, -score, side="left")
        above_or_tied = np.searchsorted(levels, -score, side="right")
        self.positives = _tally(self.above[chosen], person[chosen], self.levels, people=people)
        # Half of each row goes on either side of the positives that it ties with.
        slots = np.tile(group * (self.levels + 1), 2) + np.concatenate([self.above, above_or_tied])
        self.rows = _tally(slots, np.tile(person, 2), self.groups * (self.levels + 1), 0.5, people=people)
        self.sizes = _tally(group, person, self.groups, people=people)

    def auc(self, weights: np.ndarray) -> np.ndarray:
        """The chance that a positive row outranks a row of each group: [groups, B]."""
        ahead = (self.positives @ weights).cumsum(axis=0)
        rows = (self.rows @ weights).reshape(self.groups, self.levels + 1, -1)
        return ratio(np.einsum("glb,lb->gb", rows[:, 1:], ahead), (self.sizes @ weights) * ahead[-1])


def _tally(
    slot: np.ndarray, person: np.ndarray, slots: int, values: np.ndarray | float = 1.0, *, people: int | None = None
) -> sparse.csr_array:
    """A sparse [slots, people] matrix of sums. Its product with the weights is each slot's weighted total."""
    entries = np.broadcast_to(values, slot.shape)
    return sparse.csr_array((entries, (slot, person)), shape=(slots, people or person.max() + 1))
