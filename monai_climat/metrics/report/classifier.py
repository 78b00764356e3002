"""Scores of a classifier's probabilities: how well they rank the cases, and whether they can be taken at face value."""

import numpy as np

from monai_climat.metrics.auc import binary_auc
from monai_climat.metrics.resampling import Sample, ratio

SCORES = ("auroc", "brier", "observed_over_expected")
CALIBRATION_BINS = (0, 0.02, 0.05, 0.1, 0.2, 0.5, 1)


def probability_scores(probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each of `SCORES` as [resamples, findings]; NaN where it is undefined.

    Args:
        probabilities: [studies, findings]; NaN where there is none, or where the truth is unknown. Numbers beyond
            0..1, such as logits, get only an AUROC.
        truth: [studies, findings], boolean.
        weights: [resamples, studies].
    """
    scores = {name: np.full((len(weights), truth.shape[1]), np.nan) for name in SCORES}
    for index, column in enumerate(probabilities.T):
        rows = np.isfinite(column)
        if not rows.any():
            continue
        predicted = column[rows]
        observed = truth[rows, index]
        own_weights = weights[:, rows]
        auc = binary_auc(Sample.of(np.arange(len(predicted))), observed, predicted)
        scores["auroc"][:, index] = auc(own_weights.T)["auc"]
        if _are_probabilities(predicted):
            scores["brier"][:, index] = ratio(own_weights @ (predicted - observed) ** 2, own_weights.sum(axis=1))
            scores["observed_over_expected"][:, index] = ratio(own_weights @ observed, own_weights @ predicted)
    return scores


def calibration_table(probabilities: np.ndarray, truth: np.ndarray) -> list[dict[str, float]]:
    """For each range of probabilities, all findings pooled: their number, their mean, and the share that came true."""
    is_scored = np.isfinite(probabilities)
    predicted = probabilities[is_scored]
    observed = truth[is_scored]
    if not _are_probabilities(predicted):
        return []
    bins = np.digitize(predicted, CALIBRATION_BINS[1:-1])
    return [
        {
            "low": CALIBRATION_BINS[index],
            "high": CALIBRATION_BINS[index + 1],
            "count": int((bins == index).sum()),
            "predicted": float(predicted[bins == index].mean()),
            "observed": float(observed[bins == index].mean()),
        }
        for index in np.unique(bins).tolist()
    ]


def _are_probabilities(values: np.ndarray) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())
