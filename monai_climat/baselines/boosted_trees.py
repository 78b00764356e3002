"""scikit-learn's gradient boosting, kept as plain arrays so that a trained bundle needs no pickle."""

from typing import Any

import numpy as np
from scipy.special import softmax

DEPTH = 3
PATIENCE = 8
NODE_FIELDS = ("value", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right")
BLOCK_NUMBERS = 200_000


def fit_trees(
    inputs: np.ndarray, labels: np.ndarray, held_out: np.ndarray, num_classes: int, *, seed: int
) -> dict[str, np.ndarray]:
    """Boost on the rows that are not held out, and keep the rounds up to the best log loss on those that are."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    counts = np.bincount(labels[~held_out], minlength=num_classes)
    checked = held_out & (counts[labels] > 0)
    if np.count_nonzero(counts) < 2 or not checked.any():
        return to_arrays([], np.arange(0), np.log(np.bincount(labels, minlength=num_classes) + 0.5))
    inputs = np.where(np.isnan(inputs[~held_out]).all(axis=0), 0, inputs)
    model = HistGradientBoostingClassifier(
        learning_rate=0.15,
        max_iter=200,
        max_depth=DEPTH,
        min_samples_leaf=20,
        l2_regularization=10,
        max_bins=63,
        early_stopping=True,
        n_iter_no_change=PATIENCE,
        tol=1e-4,
        random_state=seed,
    ).fit(inputs[~held_out], labels[~held_out], X_val=inputs[checked], y_val=labels[checked])
    boosted = model.classes_[-model.n_trees_per_iteration_ :]  # with two classes, only the second has trees
    bias = np.where(counts > 0, 0.0, -np.inf)
    bias[boosted] = model._baseline_prediction.ravel()
    return to_arrays(model._predictors[: model.validation_score_.argmax()], boosted, bias)


def to_arrays(rounds: list[list[Any]], boosted: np.ndarray, bias: np.ndarray) -> dict[str, np.ndarray]:
    """Each node field as [trees, nodes], with every leaf pointing at itself."""
    trees = [tree.nodes for one_round in rounds for tree in one_round]
    size = 2 ** (DEPTH + 1) - 1
    arrays = {
        name: np.zeros((len(trees), size), float if name in ("value", "num_threshold") else np.int32)
        for name in NODE_FIELDS
    }
    for index, nodes in enumerate(trees):
        for name in NODE_FIELDS:
            own = (
                np.where(nodes["is_leaf"], range(len(nodes)), nodes[name]) if name in ("left", "right") else nodes[name]
            )
            arrays[name][index, : len(nodes)] = own
    return arrays | {"tree_class": np.tile(boosted, len(rounds)), "bias": bias}


def predict_trees(arrays: dict[str, np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """Probabilities [N, C]."""
    trees, size = arrays["value"].shape
    roots = np.arange(trees) * size
    value, feature, threshold, missing_left, left, right = (arrays[name].ravel() for name in NODE_FIELDS)
    to_class = np.eye(len(arrays["bias"]))[arrays["tree_class"]]
    logits = np.tile(arrays["bias"], (len(inputs), 1))
    step = max(1, BLOCK_NUMBERS // max(trees, 1))
    for start in range(0, len(inputs), step):
        block = inputs[start : start + step]
        node = np.broadcast_to(roots, (len(block), trees))
        for _ in range(DEPTH):
            seen = np.take_along_axis(block, feature[node], axis=1)
            goes_left = np.where(np.isnan(seen), missing_left[node] > 0, seen <= threshold[node])
            node = roots + np.where(goes_left, left[node], right[node])
        logits[start : start + step] += value[node] @ to_class
    return softmax(logits, axis=-1)
