"""Plain models of the grade at each horizon, among the people who are free of a final state."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from monai_climat.baselines.boosted_trees import fit_trees, predict_trees
from monai_climat.baselines.encoding import Encoding
from monai_climat.baselines.logistic import choose_penalty, fit_logistic, predict_logistic
from monai_climat.baselines.people import FEWEST_PEOPLE, FOLDS

TABLE = "transition_table"
LOGISTIC = "logistic_regression"
BOOSTING = "gradient_boosting"
PSEUDO_COUNT = 0.5


@dataclass
class Baselines:
    """A transition table, logistic regression and gradient boosting for one target, held as plain arrays.

    The table is P(grade at horizon | today's grade) = (count + 1/2) / (total + C/2), and the grades' frequencies where
    today's is hidden. A line that rests on one or two people is replaced by those frequencies. The other two models
    also see the features, choose their penalty or number of rounds on held-out people, and are means over folds.
    Boosting takes the horizon as a feature.

    Attributes:
        arrays: counts, weights and trees, which `numpy.savez` stores without pickle.
        folds: after `fit`, the models that never saw each fold. They are not stored.

    Example:
        >>> features, today, labels = np.random.randn(90, 2), np.random.randint(3, size=90), np.ones((90, 4), int)
        >>> baselines = Baselines.fit(features, [False, False], today, labels, 3)
        >>> baselines.predict(features, today)["transition_table"].shape
        (90, 4, 3)
    """

    arrays: dict[str, np.ndarray]
    folds: list["Baselines"] = field(default_factory=list)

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
        fold: np.ndarray | None = None,
        boost: bool = True,
    ) -> "Baselines":
        """Fit all three.

        Args:
            features: numbers and category indices [N, F], NaN where missing.
            categorical: for each feature, whether it holds categories.
            today: today's grade [N], -1 where it is missing or hidden.
            labels: the grade at each horizon [N, H], -1 where missing.
            num_classes: the number of grades.
            subjects: each row's person. By default every row is another person's.
            fold: the fold that holds each row out, or -1 if none does. By default people are dealt into four.
            boost: whether to fit the trees. Without them, boosting gives the table.
        """
        person = np.arange(len(labels)) if subjects is None else np.unique(subjects, return_inverse=True)[1]
        fold = person % FOLDS if fold is None else fold
        used = (labels >= 0).any(axis=1)
        grade = _grade_columns(today, num_classes)
        encoding = Encoding.fit(features[used], categorical, person[used], grade[used])
        columns = encoding.columns(features, grade)
        design = encoding.design(columns)
        penalty = choose_penalty(design[used], labels[used], person[used], num_classes)
        row, horizon = np.nonzero(labels >= 0)
        inputs = np.column_stack([encoding.on_grid(columns)[row], horizon])
        objective: dict[str, str | float] = {"objective": "multiclass", "num_class": num_classes}

        folds = []
        for index in range(fold.max(initial=0) + 1):
            kept = np.where(fold[:, None] == index, -1, labels)
            held_out = fold[row] == index
            trees = []
            if boost and num_classes > 1 and held_out.any() and not held_out.all():
                trees.append(fit_trees(inputs, labels[row, horizon], person[row], held_out, objective))
            fitted = {
                "counts": _count_transitions(today, kept, person, num_classes),
                "logistic": np.stack([fit_logistic(design, column, num_classes, penalty) for column in kept.T]),
                "trees": np.array(trees, dtype=bytes),
            }
            folds.append(cls(vars(encoding) | fitted))
        merged = {
            "counts": _count_transitions(today, labels, person, num_classes),
            "logistic": np.mean([model.arrays["logistic"] for model in folds], axis=0),
            "trees": np.concatenate([model.arrays["trees"] for model in folds]),
        }
        return cls(vars(encoding) | merged, folds)

    def predict(
        self, features: np.ndarray, today: np.ndarray, names: Collection[str] = (TABLE, LOGISTIC, BOOSTING)
    ) -> dict[str, np.ndarray]:
        """Probabilities [N, H, C] from those of the three models that are among `names`."""
        counts = self.arrays["counts"]
        horizons, _, classes = counts.shape
        lines = np.where(counts.any(axis=-1, keepdims=True), counts, counts[:, -1:]) + PSEUDO_COUNT
        table = (lines / lines.sum(axis=-1, keepdims=True))[:, today].swapaxes(0, 1)
        encoding = Encoding.from_arrays(self.arrays)
        columns = encoding.columns(features, _grade_columns(today, classes))

        fitted = {}
        if LOGISTIC in names:
            design = encoding.design(columns)
            fitted[LOGISTIC] = np.stack([predict_logistic(weights, design) for weights in self.arrays["logistic"]], 1)
        if BOOSTING in names:
            inputs = np.column_stack([columns.repeat(horizons, axis=0), np.tile(np.arange(horizons), len(today))])
            by_fold = [predict_trees(model, inputs) for model in self.arrays["trees"] if len(inputs)]
            fitted[BOOSTING] = np.mean(by_fold, axis=0).reshape(table.shape) if by_fold else table
        # As in the table, half a count for each grade keeps one that was never seen from being impossible.
        seen = counts[:, -1].sum(axis=-1, keepdims=True)
        smoothed = {name: (p * seen + PSEUDO_COUNT) / (seen + classes * PSEUDO_COUNT) for name, p in fitted.items()}
        return {TABLE: table, **smoothed} if TABLE in names else smoothed

    def to_arrays(self) -> dict[str, np.ndarray]:
        """What a bundle stores."""
        return dict(self.arrays)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Baselines":
        """The inverse of `to_arrays`."""
        return cls(dict(arrays))


def _grade_columns(today: np.ndarray, num_classes: int) -> np.ndarray:
    """Today's grade as a number and one-hot."""
    return np.column_stack([np.where(today >= 0, today, np.nan), today[:, None] == np.arange(num_classes)])


def _count_transitions(today: np.ndarray, labels: np.ndarray, person: np.ndarray, num_classes: int) -> np.ndarray:
    """Counts [horizon, today's grade, later grade]. The last line, for today = -1, counts everybody."""
    counts = np.zeros((labels.shape[1], num_classes + 1, num_classes))
    for horizon, line in np.ndindex(*counts.shape[:2]):
        rows = (labels[:, horizon] >= 0) & ((today == line) | (line == num_classes))
        if len(np.unique(person[rows])) >= FEWEST_PEOPLE:
            counts[horizon, line] = np.bincount(labels[rows, horizon], minlength=num_classes)
    return counts
