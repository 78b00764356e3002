"""How much of a network's correction to its transition model the validation data support."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax

SCALES = np.linspace(0, 1, 11)
STANDARD_ERRORS = 0.5  # the checkpoints were chosen on these same labels, which flatters the correction


def fit_residual_scale(
    start: np.ndarray, corrected: np.ndarray, labels: np.ndarray, subjects: np.ndarray, num_classes: Sequence[int]
) -> np.ndarray:
    """The least scale s for which `start + s * (corrected - start)` has a log loss close to the best scale's.

    Args:
        start: the transition model's logits [N, grade hidden or known, targets, 1 + horizons, C].
        corrected: the same logits with the network's correction.
        labels: class indices [N, grade hidden or known, targets, 1 + horizons], -1 where missing.
        subjects: each row's person.
        num_classes: each target's number of grades.

    Returns:
        Scales shaped like one row of `labels`. Today has its own and the later horizons share one. Without labels, 1.
    """
    person = np.unique(subjects, return_inverse=True)[1]
    scales = np.ones(labels.shape[1:], dtype=np.float32)
    for grade_known, target in np.ndindex(*labels.shape[1:3]):
        for horizons in (slice(1), slice(1, None)):
            cell = np.s_[:, grade_known, target, horizons]
            labelled = labels[cell] >= 0
            if not labelled.any():
                continue
            base = start[cell][labelled][:, : num_classes[target]]
            correction = corrected[cell][labelled][:, : num_classes[target]] - base
            truth = (np.arange(len(base)), labels[cell][labelled])
            losses = [-log_softmax(base + scale * correction, axis=1)[truth] for scale in SCALES]
            by_person = np.stack([np.bincount(person[labelled.nonzero()[0]], loss) for loss in losses])
            excess = by_person - by_person[by_person.sum(axis=1).argmin()]
            close = excess.sum(axis=1) <= STANDARD_ERRORS * np.linalg.norm(excess, axis=1)
            scales[grade_known, target, horizons] = SCALES[close.argmax()]
    return scales
