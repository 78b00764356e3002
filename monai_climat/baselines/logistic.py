"""Multinomial logistic regression for each horizon. A model is its array of weights."""

import warnings

import numpy as np
from scipy.special import log_softmax, softmax

INVERSE_PENALTIES = (0.001, 0.03, 0.2, 1.0, 5.0)
TUNING_ROWS = 3000


def fit_logistic(design: np.ndarray, labels: np.ndarray, fold: np.ndarray, num_classes: int) -> np.ndarray:
    """Weights [horizons, 1 + columns, C], intercept first, under the L2 penalty that does best across the folds."""
    # The penalty stands for a prior on the weights, so a sample of a large cohort is enough to choose it.
    sample = slice(None, None, 1 + len(design) // TUNING_ROWS)
    losses = [_held_out_loss(design[sample], labels[sample], fold[sample], num_classes, c) for c in INVERSE_PENALTIES]
    best = INVERSE_PENALTIES[np.argmin(losses)]
    return np.stack([_fit(design, column, num_classes, best) for column in labels.T])


def predict_logistic(weights: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Probabilities [N, C] from one horizon's weights."""
    return softmax(design @ weights[1:] + weights[0], axis=-1)


def _held_out_loss(design: np.ndarray, labels: np.ndarray, fold: np.ndarray, classes: int, penalty: float) -> float:
    total = 0.0
    folds = np.unique(fold)
    for horizon, column in enumerate(labels.T):
        # Each horizon holds out another fold, which costs one fit a horizon. A lone horizon goes through them all.
        for held in folds[horizon % max(len(folds), 1) :: labels.shape[1]]:
            weights = _fit(design, np.where(fold == held, -1, column), classes, penalty)
            rows = np.flatnonzero((fold == held) & (column >= 0))
            log_probs = log_softmax(design @ weights[1:] + weights[0], axis=-1)
            total -= log_probs[rows, column[rows]].clip(min=-20).sum()
    return total


def _fit(design: np.ndarray, labels: np.ndarray, num_classes: int, inverse_penalty: float) -> np.ndarray:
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
    weights[0, counts == 0] = -np.inf
    # With two classes, only the second has weights.
    weights[:, model.classes_[-len(model.coef_) :]] = np.vstack([model.intercept_, model.coef_.T])
    return weights
