"""AUC and average precision under many weightings of people at once."""

import numpy as np

from monai_climat.metrics.resampling import Sample, Scorer, Scores, ratio

MOST_THRESHOLDS = 100


def binary_auc(sample: Sample, positive: np.ndarray, probability: np.ndarray, *, prefix: str = "") -> Scorer:
    """The scores `auc` and `average_precision`, over the rows whose probability is not NaN. Both need both outcomes."""
    names = (f"{prefix}auc", f"{prefix}average_precision")
    rows = np.isfinite(probability)
    if len(np.unique(positive[rows])) < 2:
        return lambda weights: dict.fromkeys(names, np.full(weights.shape[1], np.nan))
    ranking = Ranking(sample.select(rows), probability[rows], positive[rows].astype(int), positive=1)

    def score(weights: np.ndarray) -> Scores:
        return dict(zip(names, ranking.auc_and_average_precision(weights), strict=True))

    return score


class Ranking:
    """How well a score ranks the rows of one group above those of the others.

    The AUC and average precision of the sample itself are exact. Where the positive rows have more than 100 distinct
    scores, the change from one resample to the next is measured at 100 thresholds only, which is several times quicker.

    Args:
        sample: each row's person and weight.
        score: higher for a row that is more likely to be positive.
        group: each row's group, numbered from 0.
        positive: the group that should rank highest. It must have a row.

    Example:
        >>> sample = Sample.of(np.arange(4))
        >>> ranking = Ranking(sample, np.array([0.1, 0.4, 0.35, 0.8]), np.array([0, 0, 1, 1]), positive=1)
        >>> ranking.auc(np.ones((4, 1)))[0].tolist()
        [0.75]
    """

    def __init__(self, sample: Sample, score: np.ndarray, group: np.ndarray, positive: int) -> None:
        self.positive = positive
        self.groups = group.max() + 1
        distinct, rank = np.unique(-score, return_inverse=True)
        levels = np.flatnonzero(np.bincount(rank[group == positive]))
        thresholds = levels
        if len(levels) > MOST_THRESHOLDS:
            # They lie closest among the highest scores, on which average precision depends most.
            places = np.linspace(0, 1, MOST_THRESHOLDS) ** 2 * (len(levels) - 1)
            thresholds = levels[np.unique(places.astype(int))]

        def slots(cuts: np.ndarray) -> tuple[np.ndarray, int]:
            """From the highest score down, a bin for each gap between the cuts and one for each cut, in each group."""
            bins = 2 * len(cuts) + 1
            is_cut = np.bincount(cuts, minlength=len(distinct))
            bin_of_rank = 2 * is_cut.cumsum() - is_cut
            return group * bins + bin_of_rank[rank], self.groups * bins

        def histogram(slot: np.ndarray, count: int) -> np.ndarray:
            return np.bincount(slot, sample.weight, count).reshape(self.groups, -1, 1)

        coarse_slots = slots(thresholds)
        self.tally = sample.tally(*coarse_slots)
        self.auc_shift: np.ndarray | float = 0.0
        self.precision_shift: np.ndarray | float = 0.0
        if len(thresholds) < len(levels):
            exact = histogram(*slots(levels))
            coarse = histogram(*coarse_slots)
            self.auc_shift = self._auc(exact) - self._auc(coarse)
            self.precision_shift = self._average_precision(exact) - self._average_precision(coarse)

    def auc(self, weights: np.ndarray) -> np.ndarray:
        """The chance that a positive row outranks a row of each group, with a tie as half: [groups, resamples]."""
        return (self._auc(self._histogram(weights)) + self.auc_shift).clip(0, 1)

    def auc_and_average_precision(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both scores [resamples] where there are two groups. Both are NaN in a resample that lacks one."""
        histogram = self._histogram(weights)
        auc = (self._auc(histogram) + self.auc_shift)[1 - self.positive].clip(0, 1)
        precision = (self._average_precision(histogram) + self.precision_shift).clip(0, 1)
        return auc, np.where(np.isnan(auc), np.nan, precision)

    def _histogram(self, weights: np.ndarray) -> np.ndarray:
        """[groups, bins, resamples]."""
        return (self.tally @ weights).reshape(self.groups, -1, weights.shape[1])

    def _auc(self, histogram: np.ndarray) -> np.ndarray:
        positives = histogram[self.positive]
        ahead = positives.cumsum(axis=0) - positives / 2
        sizes = histogram.sum(axis=1)
        return ratio(np.einsum("glb,lb->gb", histogram, ahead), sizes * sizes[self.positive])

    def _average_precision(self, histogram: np.ndarray) -> np.ndarray:
        positives = histogram[self.positive]
        precision = positives.cumsum(axis=0) / histogram.sum(axis=0).cumsum(axis=0).clip(1e-12)
        return ratio((positives * precision).sum(axis=0), positives.sum(axis=0))
