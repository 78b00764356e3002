"""Multinomial logistic regression for each horizon. A model is its array of weights."""

import warnings

import numpy as np
from scipy.special import softmax

from monai_climat.baselines.people import FOLDS

INVERSE_PENALTIES = (0.001, 0.03, 0.2, 1.0, 5.0)
TUNING_ROWS = 3000
ABSENT = -8.0  # the intercept of a class that no row has


def fit_logistic(design: np.ndarray, labels: np.ndarray, num_classes: int, inverse_penalty: float) -> np.ndarray:
    """Weights [1 + columns, C], intercept first, for one horizon's labels [N], which are -1 where missing."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    rows = labels >= 0
    counts = np.bincount(labels[rows], minlength=num_classes)
    weights = np.zeros((1 + design.shape[1], num_classes))
    if np.count_nonzero(counts) < 2 or not design.shape[1]:
        weights[0] = np.log(counts + 0.5)
        return weights
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=inverse_penalty, max_iter=200, tol=1e-3).fit(design[rows], labels[rows])
    weights[0, counts == 0] = ABSENT
    # With two classes, only the second has weights.
    weights[:, model.classes_[-len(model.coef_) :]] = np.vstack([model.intercept_, model.coef_.T])
    return weights


def predict_logistic(weights: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Probabilities [N, C] from one horizon's weights."""
    return softmax(design @ weights[1:] + weights[0], axis=-1)


def choose_penalty(design: np.ndarray, labels: np.ndarray, person: np.ndarray, num_classes: int) -> float:
    """The inverse L2 penalty with the least log loss on held-out people, over the horizons of labels [N, H]."""
    # The penalty stands for a prior on the weights, so a sample of a large cohort is enough to choose it.
    sample = slice(None, None, 1 + len(design) // TUNING_ROWS)
    design = design[sample]
    fold = person[sample] % FOLDS
    losses = np.zeros(len(INVERSE_PENALTIES))
    for horizon, column in enumerate(labels[sample].T):
        # Each horizon holds out another fold, which costs one fit a horizon. A lone horizon goes through them all.
        for held in range(horizon % FOLDS, FOLDS, labels.shape[1]):
            rows = np.flatnonzero((fold == held) & (column >= 0))
            for index, penalty in enumerate(INVERSE_PENALTIES if len(rows) else ()):
                weights = fit_logistic(design, np.where(fold == held, -1, column), num_classes, penalty)
                losses[index] -= np.log(predict_logistic(weights, design)[rows, column[rows]] + 1e-9).sum()
    return INVERSE_PENALTIES[losses.argmin()]
