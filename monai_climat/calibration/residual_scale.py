"""How much of a network's correction to its starting model the validation data support."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax

SHARES = np.linspace(0, 1, 11)
STANDARD_ERRORS = 0.5  # the checkpoints were chosen on these same labels, which flatters the correction


def fit_trust(
    start: np.ndarray, corrected: np.ndarray, labels: np.ndarray, subjects: np.ndarray, num_classes: Sequence[int]
) -> np.ndarray:
    """The least share s for which `start + s * (corrected - start)` has a log loss close to the best share's.

    Logits are `N x modes x targets x (T+1) x classes` and labels -1 where missing. The result is
    `modes x targets x (T+1)`, with one share for today and one for all later horizons; 1 where there are no labels.
    """
    person = np.unique(subjects, return_inverse=True)[1]
    trust = np.ones(labels.shape[1:], dtype=np.float32)
    for mode, target in np.ndindex(*labels.shape[1:3]):
        for horizons in (slice(1), slice(1, None)):
            cell = np.s_[:, mode, target, horizons]
            rows, columns = np.nonzero(labels[cell] >= 0)
            if not len(rows):
                continue
            low, high = (logits[cell][rows, columns, : num_classes[target]] for logits in (start, corrected))
            truth = np.arange(len(rows)), labels[cell][rows, columns]
            losses = [-log_softmax(low + share * (high - low), axis=1)[truth] for share in SHARES]
            by_person = np.stack([np.bincount(person[rows], loss) for loss in losses])
            excess = by_person - by_person[by_person.sum(axis=1).argmin()]
            close = excess.sum(axis=1) <= STANDARD_ERRORS * np.sqrt((excess**2).sum(axis=1))
            trust[mode, target, horizons] = SHARES[close.argmax()]
    return trust
