"""The plain models that a forecaster has to beat."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from monai_climat.baselines.boosted_trees import NODE_FIELDS, fit_trees, predict_trees
from monai_climat.baselines.logistic import fit_logistic, predict_logistic
from monai_climat.metrics.resampling import defined_mean
from monai_climat.metrics.wording import BASELINE_NAMES

FOLDS = 4
LARGE = 20_000  # labels; beyond this, one boosted model does as well as the mean of four
PSEUDO_COUNT = 0.5
LARGEST_Z = 5


@dataclass
class Baselines:
    """A transition table, logistic regression and gradient boosting for one target, held as plain arrays.

    The table is P(grade at horizon | today's grade) = (count + 1/2) / (total + C/2), and the grades' frequencies where
    today's is hidden. The other two also see the features, and choose their penalty or number of rounds on held-out
    people. Boosting takes the horizon as a feature and averages over folds.

    Example:
        >>> features, today, labels = np.random.randn(90, 2), np.random.randint(3, size=90), np.ones((90, 4), int)
        >>> baselines = Baselines.fit(features, [False, False], today, labels, 3)
        >>> baselines.predict(features, today)["transition_table"].shape
        (90, 4, 3)
    """

    arrays: dict[str, np.ndarray]

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        categorical: Any,
        today: np.ndarray,
        labels: np.ndarray,
        num_classes: int,
        *,
        subjects: Any = None,
        seed: int = 0,
    ) -> "Baselines":
        """Fit to features [N, F] (NaN missing; categories by index), today [N] and labels [N, H] (both -1 missing)."""
        from threadpoolctl import threadpool_limits

        rows = (np.asarray(labels) >= 0).any(axis=1)
        features, today, labels = np.asarray(features, float)[rows], np.asarray(today)[rows], np.asarray(labels)[rows]
        people, person = np.unique(
            np.flatnonzero(rows) if subjects is None else np.asarray(subjects)[rows], False, True
        )
        fold = np.random.default_rng(seed).permutation(len(people))[person] % FOLDS
        row, horizon = np.nonzero(labels >= 0)
        counts = np.zeros((labels.shape[1], num_classes + 1, num_classes))
        np.add.at(counts, (horizon, today[row], labels[row, horizon]), 1)
        counts[:, -1] = counts.sum(axis=1)  # the line for today = -1
        largest = np.nan_to_num(features, nan=-1).max(axis=0, initial=-1).astype(int)
        self = cls({"counts": counts, "categories": np.where(np.asarray(categorical, bool), largest + 1, 0)})

        columns = self._columns(features, today)
        centre = np.nan_to_num(defined_mean(columns))
        spread = np.sqrt(np.nan_to_num(defined_mean((columns - centre) ** 2)))
        self.arrays |= {"centre": centre, "spread": spread, "gaps": np.isnan(columns).any(axis=0)}
        import sklearn.ensemble  # noqa: F401  (loads the thread pools that are limited below)

        # Threads make these small fits slower, and far slower on a shared machine.
        with threadpool_limits(1):
            self.arrays["logistic"] = fit_logistic(self._design(columns), labels, fold, num_classes)
            inputs = np.column_stack([columns[row], horizon])
            for held in range(FOLDS if len(row) < LARGE else 1):
                trees = fit_trees(inputs, labels[row, horizon], fold[row] == held, num_classes, seed=seed)
                self.arrays |= {f"trees{held}_{name}": array for name, array in trees.items()}
        return self

    def predict(self, features: np.ndarray, today: np.ndarray) -> dict[str, np.ndarray]:
        """Each baseline's probabilities [N, H, C], by its name."""
        counts, today = self.arrays["counts"], np.asarray(today)
        horizons, _, classes = counts.shape
        if not len(today):
            return {name: np.zeros((0, horizons, classes)) for name in BASELINE_NAMES}
        table = np.where(counts.any(axis=-1, keepdims=True), counts, counts[:, -1:]) + PSEUDO_COUNT
        table /= table.sum(axis=-1, keepdims=True)
        columns = self._columns(np.asarray(features, float), today)
        design = self._design(columns)
        logistic = [predict_logistic(weights, design) for weights in self.arrays["logistic"]]
        forests = [
            {name: self.arrays[f"trees{held}_{name}"] for name in (*NODE_FIELDS, "tree_class", "bias")}
            for held in range(FOLDS)
            if f"trees{held}_bias" in self.arrays
        ]
        stacked = (np.column_stack([columns, np.full(len(today), horizon)]) for horizon in range(horizons))
        boosting = [np.mean([predict_trees(trees, inputs) for trees in forests], axis=0) for inputs in stacked]
        # As in the table, half a count for each grade keeps one that was never seen from being impossible.
        seen = counts[:, -1].sum(axis=-1, keepdims=True)
        fitted = [
            (np.stack(p, 1) * seen + PSEUDO_COUNT) / (seen + classes * PSEUDO_COUNT) for p in (logistic, boosting)
        ]
        return dict(zip(BASELINE_NAMES, [table[:, today].swapaxes(0, 1), *fitted], strict=True))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Counts, weights and trees: no rows."""
        return dict(self.arrays)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Baselines":
        return cls(dict(arrays))

    def _columns(self, features: np.ndarray, today: np.ndarray) -> np.ndarray:
        """Numbers as they are, categories one-hot, and today's grade both ways."""
        categories, classes = self.arrays["categories"], self.arrays["counts"].shape[-1]
        one_hot = [features[:, [index]] == np.arange(count) for index, count in enumerate(categories)]
        grade = [np.where(today >= 0, today, np.nan), today[:, None] == np.arange(classes)]
        return np.column_stack([features[:, categories == 0], *one_hot, *grade])

    def _design(self, columns: np.ndarray) -> np.ndarray:
        """The columns that vary, standardised, with the mean for a missing value and a flag that it was missing."""
        centre, spread = self.arrays["centre"], self.arrays["spread"]
        varies = spread > 1e-9 * np.abs(centre)
        z = np.nan_to_num((columns - centre)[:, varies] / spread[varies]).clip(-LARGEST_Z, LARGEST_Z)
        return np.column_stack([z, np.isnan(columns[:, self.arrays["gaps"]])])
