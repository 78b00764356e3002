"""Adjusting a grader's probabilities to the patients and readers of another site."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

# Prior standard deviations: of the scale's logarithm, of a shift along the grades, and of each grade's own bias.
SCALE_SPREAD = 0.4
SHIFT_SPREAD = 0.5
BIAS_SPREAD = 0.7
FOLDS = 10


@dataclass(frozen=True)
class SiteAdjustment:
    """New probabilities `softmax(scale * log p + bias)`.

    The fit is the mode of a posterior whose prior favours no change, so a few labels move the model little. The bias is
    a shift along the order of the grades, for readers who grade higher or lower, plus a term for each grade.

    Example:
        >>> log_probs = np.log([[0.6, 0.3, 0.1]] * 40)
        >>> adjustment = SiteAdjustment.fit(log_probs, np.ones(40, int))
        >>> int(adjustment.apply(log_probs)[0].argmax())
        1
    """

    scale: float
    bias: np.ndarray

    @classmethod
    def fit(cls, log_probs: np.ndarray, labels: np.ndarray) -> "SiteAdjustment":
        """Fit to log probabilities [N, grades] and each row's true class."""
        num_grades = log_probs.shape[1]
        order = np.arange(num_grades) - (num_grades - 1) / 2

        def adjustment(values: np.ndarray) -> SiteAdjustment:
            bias = SHIFT_SPREAD * values[1] * order + BIAS_SPREAD * values[2:]
            return cls(math.exp(SCALE_SPREAD * values[0]), bias)

        def cost(values: np.ndarray) -> float:
            adjusted = adjustment(values).apply(log_probs)
            return float(-adjusted[np.arange(len(labels)), labels].sum() + (values**2).sum() / 2)

        start = np.zeros(2 + num_grades)
        return adjustment(minimize(cost, start, method="L-BFGS-B", bounds=[(-10, 10)] * len(start)).x)

    def apply(self, log_probs: np.ndarray) -> np.ndarray:
        """The adjusted log probabilities [N, grades]."""
        return log_softmax(self.scale * log_probs + self.bias, axis=1)


def cross_validated(log_probs: np.ndarray, labels: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Each row's log probabilities, adjusted by a fit that saw no row of that person."""
    fold = np.unique(subjects, return_inverse=True)[1] % FOLDS
    adjusted = np.empty_like(log_probs)
    for index in np.unique(fold):
        held_out = fold == index
        adjusted[held_out] = SiteAdjustment.fit(log_probs[~held_out], labels[~held_out]).apply(log_probs[held_out])
    return adjusted
