"""Gradient boosting with LightGBM. A model is LightGBM's own text, so a trained bundle needs no pickle."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm

ROUNDS = 200
PATIENCE = 8
LEAF_ROWS = 20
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


def fit_trees(
    inputs: np.ndarray,
    labels: np.ndarray,
    person: np.ndarray,
    held_out: np.ndarray,
    objective: Mapping[str, str | float],
    offset: np.ndarray | None = None,
) -> bytes:
    """Boost on the rows that are not held out, and keep the rounds up to the best loss on those that are.

    Args:
        inputs: [N, F], with NaN for a missing value.
        labels: class indices or counts [N].
        person: each row's person, as a number. Leaves are made larger than any one person's rows.
        held_out: [N], true for some rows and false for others.
        objective: LightGBM's settings for the loss.
        offset: a raw score [N] that the trees add to.
    """
    import lightgbm

    def dataset(rows: np.ndarray) -> lightgbm.Dataset:
        return lightgbm.Dataset(inputs[rows], labels[rows], init_score=None if offset is None else offset[rows])

    booster = lightgbm.train(
        {**SETTINGS, **objective, "min_data_in_leaf": max(LEAF_ROWS, np.bincount(person).max() + 1)},
        dataset(~held_out),
        ROUNDS,
        valid_sets=[dataset(held_out)],
        callbacks=[lightgbm.early_stopping(PATIENCE, min_delta=1e-4, verbose=False)],
    )
    # The text lists each feature's lowest and highest value. These are single people's, and prediction needs neither.
    blank = "feature_infos=" + " none" * inputs.shape[1]
    return re.sub(r"(?m)^feature_infos=.*$", blank, booster.model_to_string()).encode()


def predict_trees(model: bytes, inputs: np.ndarray) -> np.ndarray:
    """Probabilities [N, C] from a classifier, or rate ratios [N] from a Poisson model."""
    return np.asarray(_booster(bytes(model)).predict(inputs, num_threads=1))


@lru_cache(maxsize=128)
def _booster(model: bytes) -> "lightgbm.Booster":
    import lightgbm

    return lightgbm.Booster(model_str=model.decode())
