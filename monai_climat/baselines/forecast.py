"""The plain models that a forecaster has to beat."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from monai_climat.baselines.boosted_trees import fit_trees, predict_trees
from monai_climat.baselines.logistic import fit_logistic, predict_logistic

FOLDS = 4
MANY_LABELS = 20_000  # beyond this, one boosted model does as well as the mean of four
PSEUDO_COUNT = 0.5
LARGEST_Z = 5
GRID = 32  # steps in a standard deviation, to which the trees' inputs are rounded
FEWEST_PEOPLE = 3  # behind a stored count or mean


@dataclass
class Baselines:
    """A transition table, logistic regression and gradient boosting for one target, held as plain arrays.

    The table is P(grade at horizon | today's grade) = (count + 1/2) / (total + C/2), and the grades' frequencies where
    today's is hidden. The other two also see the features, and choose their penalty or number of rounds on held-out
    people. Boosting takes the horizon as a feature and averages over folds.

    No person's own values are kept: a column or a line of the table that rests on one or two people is left out, and
    the trees split on a regular grid.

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
        categorical: ArrayLike,
        today: np.ndarray,
        labels: np.ndarray,
        num_classes: int,
        *,
        subjects: ArrayLike | None = None,
        seed: int = 0,
    ) -> "Baselines":
        """Fit all three.

        Args:
            features: numbers and category indices [N, F], NaN where missing.
            categorical: for each feature, whether it holds categories.
            today: today's grade [N], -1 where it is missing or hidden.
            labels: the grade at each horizon [N, H], -1 where missing.
            num_classes: the number of grades.
            subjects: each row's person. By default every row is another person's.
            seed: decides which people are held out.
        """
        rows = np.flatnonzero((labels >= 0).any(axis=1))
        features = features[rows].astype(float)
        today = today[rows]
        labels = labels[rows]
        people, person = np.unique(rows if subjects is None else np.asarray(subjects)[rows], return_inverse=True)
        fold = np.random.default_rng(seed).permutation(len(people))[person] % FOLDS

        largest = np.nan_to_num(features, nan=-1).max(axis=0, initial=-1).astype(int)
        categories = np.where(np.asarray(categorical, bool), largest + 1, 0)
        self = cls({"counts": _count_transitions(today, labels, person, num_classes), "categories": categories})
        columns = self._columns(features, today)
        self.arrays |= _describe_columns(columns, person)
        with threadpool_limits(1):
            self.arrays["logistic"] = fit_logistic(self._design(columns), labels, fold, num_classes)

        row, horizon = np.nonzero(labels >= 0)
        on_grid = self.arrays["centre"] + self.arrays["spread"] * np.rint(self._z_scores(columns) * GRID) / GRID
        inputs = np.column_stack([on_grid[row], horizon])
        leaf_rows = max(20, np.bincount(person[row]).max(initial=0) + 1)
        held_folds = range(FOLDS if len(row) < MANY_LABELS else 1) if len(people) >= FOLDS else ()
        trees = [
            fit_trees(inputs, labels[row, horizon], fold[row] == held, num_classes, leaf_rows=leaf_rows)
            for held in held_folds
        ]
        self.arrays["trees"] = np.array(trees, dtype=bytes)
        return self

    def predict(self, features: np.ndarray, today: np.ndarray) -> dict[str, np.ndarray]:
        """Each baseline's probabilities [N, H, C], by its name."""
        counts = self.arrays["counts"]
        horizons, _, classes = counts.shape
        lines = np.where(counts.any(axis=-1, keepdims=True), counts, counts[:, -1:]) + PSEUDO_COUNT
        table = (lines / lines.sum(axis=-1, keepdims=True))[:, today].swapaxes(0, 1)

        columns = self._columns(features.astype(float), today)
        design = self._design(columns)
        logistic = np.stack([predict_logistic(weights, design) for weights in self.arrays["logistic"]], axis=1)
        inputs = np.column_stack([columns.repeat(horizons, axis=0), np.tile(np.arange(horizons), len(today))])
        folds = [predict_trees(model.decode(), inputs) for model in self.arrays["trees"] if len(inputs)]
        boosting = np.mean(folds, axis=0).reshape(table.shape) if folds else table

        # As in the table, half a count for each grade keeps one that was never seen from being impossible.
        seen = counts[:, -1].sum(axis=-1, keepdims=True)
        total = seen + classes * PSEUDO_COUNT
        return {
            "transition_table": table,
            "logistic_regression": (logistic * seen + PSEUDO_COUNT) / total,
            "gradient_boosting": (boosting * seen + PSEUDO_COUNT) / total,
        }

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Counts, weights and trees, which `numpy.savez` stores without pickle."""
        return dict(self.arrays)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Baselines":
        """The inverse of `to_arrays`."""
        return cls(dict(arrays))

    def _columns(self, features: np.ndarray, today: np.ndarray) -> np.ndarray:
        """Numbers as they are, categories one-hot, and today's grade both ways."""
        categories = self.arrays["categories"]
        one_hot = [features[:, [index]] == np.arange(count) for index, count in enumerate(categories)]
        grade = [np.where(today >= 0, today, np.nan), today[:, None] == np.arange(self.arrays["counts"].shape[-1])]
        return np.column_stack([features[:, categories == 0], *one_hot, *grade])

    def _z_scores(self, columns: np.ndarray) -> np.ndarray:
        spread = np.where(self.arrays["spread"] > 0, self.arrays["spread"], np.inf)
        return ((columns - self.arrays["centre"]) / spread).clip(-LARGEST_Z, LARGEST_Z)

    def _design(self, columns: np.ndarray) -> np.ndarray:
        """The columns that vary, standardised, with the mean for a missing value and a flag that it was missing."""
        varies = self.arrays["spread"] > 1e-9 * np.abs(self.arrays["centre"])
        z_scores = np.nan_to_num(self._z_scores(columns)[:, varies])
        return np.column_stack([z_scores, np.isnan(columns[:, self.arrays["gaps"]])])


def _count_transitions(today: np.ndarray, labels: np.ndarray, person: np.ndarray, num_classes: int) -> np.ndarray:
    """Counts [horizon, today's grade, later grade]. The last line, for today = -1, counts everybody."""
    counts = np.zeros((labels.shape[1], num_classes + 1, num_classes))
    for horizon, line in np.ndindex(*counts.shape[:2]):
        rows = (labels[:, horizon] >= 0) & ((today == line) | (line == num_classes))
        if len(np.unique(person[rows])) >= FEWEST_PEOPLE:
            counts[horizon, line] = np.bincount(labels[rows, horizon], minlength=num_classes)
    return counts


def _describe_columns(columns: np.ndarray, person: np.ndarray) -> dict[str, np.ndarray]:
    """Each column's mean and standard deviation, and whether it has gaps. Both are 0 if it varies in too few people."""
    centre = np.zeros(columns.shape[1])
    spread = np.zeros(columns.shape[1])
    for index, column in enumerate(columns.T):
        known = ~np.isnan(column)
        if known.any() and len(np.unique(person[known & (column != np.median(column[known]))])) >= FEWEST_PEOPLE:
            centre[index] = column[known].mean()
            spread[index] = column[known].std()
    return {"centre": centre, "spread": spread, "gaps": np.isnan(columns).any(axis=0)}
