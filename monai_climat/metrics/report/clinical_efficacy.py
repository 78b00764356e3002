"""Precision, recall and F1 of the findings that generated reports state.

`stated` and `truth` are boolean studies x findings; `weights` is resamples x studies. A score is NaN where its
denominator is zero.
"""

import numpy as np

from monai_climat.metrics.resampling import ratio

SCORES = ("precision", "recall", "f1")


def _scores(counts: np.ndarray) -> np.ndarray:
    """Precision, recall and F1 from the numbers of agreed, stated and true findings, along the first axis."""
    agreed, stated, true = counts
    return np.stack([ratio(agreed, stated), ratio(agreed, true), ratio(2 * agreed, stated + true)])


def _counts(stated: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.stack([stated & truth, stated, truth]).astype(np.float64)


def scores_by_finding(stated: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each score as resamples x findings."""
    return dict(zip(SCORES, _scores(weights @ _counts(stated, truth)), strict=True))


def clinical_efficacy(stated: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """`clinical_{precision,recall,f1}_{micro,macro,example}` for each resample.

    Micro pools all counts. Macro averages over findings and example over studies, in both cases those for which
    either side states something; there, a precision or recall with nothing to divide by counts as zero.
    """
    counts = _counts(stated, truth)
    totals = weights @ counts
    by_finding = _scores(totals)
    by_study = _scores(counts.sum(axis=2))
    averages = {
        "micro": _scores(totals.sum(axis=2)),
        "macro": ratio(np.nansum(by_finding, axis=2), np.isfinite(by_finding[2]).sum(axis=1)),
        "example": ratio(np.nan_to_num(by_study) @ weights.T, weights @ np.isfinite(by_study[2])),
    }
    return {
        f"clinical_{score}_{average}": values[index]
        for average, values in averages.items()
        for index, score in enumerate(SCORES)
    }
