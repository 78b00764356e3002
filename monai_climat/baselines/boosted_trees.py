"""Gradient boosting with LightGBM. A model is LightGBM's own text, so a trained bundle needs no pickle."""

import re

import numpy as np

ROUNDS = 200
PATIENCE = 8
SETTINGS = {
    "learning_rate": 0.15,
    "max_depth": 3,
    "num_leaves": 8,
    "lambda_l2": 10,
    "max_bin": 63,
    "num_threads": 1,  # threads make these small fits slower, and far slower on a shared machine
    "force_col_wise": True,
    "deterministic": True,
    "verbosity": -1,
}


def fit_trees(inputs: np.ndarray, labels: np.ndarray, held_out: np.ndarray, num_classes: int, *, leaf_rows: int) -> str:
    """Boost on the rows that are not held out, and keep the rounds up to the best log loss on those that are.

    Args:
        inputs: [N, F], with NaN for a missing value.
        labels: class indices [N].
        held_out: [N], true for some rows and false for others.
        num_classes: how many classes there are, at least two.
        leaf_rows: the least number of rows in a leaf.
    """
    import lightgbm

    train = lightgbm.Dataset(inputs[~held_out], labels[~held_out])
    booster = lightgbm.train(
        SETTINGS | {"objective": "multiclass", "num_class": num_classes, "min_data_in_leaf": leaf_rows},
        train,
        ROUNDS,
        valid_sets=[train.create_valid(inputs[held_out], labels[held_out])],
        callbacks=[lightgbm.early_stopping(PATIENCE, min_delta=1e-4, verbose=False)],
    )
    # The text lists each feature's lowest and highest value. These are single people's, and prediction needs neither.
    return re.sub(r"(?m)^feature_infos=.*$", "feature_infos=" + " none" * inputs.shape[1], booster.model_to_string())


def predict_trees(model: str, inputs: np.ndarray) -> np.ndarray:
    """Probabilities [N, C]."""
    import lightgbm

    return np.asarray(lightgbm.Booster(model_str=model).predict(inputs, num_threads=1))
