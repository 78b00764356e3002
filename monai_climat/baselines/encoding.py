"""How the plain models see a table: categories one-hot, numbers standardised, and gaps flagged."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from monai_climat.baselines.people import FEWEST_PEOPLE

LARGEST_Z = 5
GRID = 32  # steps in a standard deviation
SKEWED = 1.5


@dataclass
class Encoding:
    """Turns features [N, F] into columns for trees and a design matrix for linear models.

    Features are numbers or category indices, with NaN for a missing value.
    A column that varies in only one or two people is not used, so that no person's own value is stored.

    Attributes:
        categories: each feature's number of categories, 0 for a number.
        logged: which features are positive and skewed, and therefore taken as logarithms.
        centre: each column's mean.
        spread: each column's standard deviation, 0 if the column is not used.
        gaps: which columns get a flag for a missing value.
    """

    categories: np.ndarray
    logged: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    gaps: np.ndarray

    @classmethod
    def fit(
        cls, features: np.ndarray, categorical: ArrayLike, person: np.ndarray, extra: np.ndarray | None = None
    ) -> "Encoding":
        """Measure the columns of training rows. `person` numbers each row's person, and `extra` is as in `columns`."""
        is_category = np.asarray(categorical, bool)
        largest = np.nan_to_num(features, nan=-1).max(axis=0, initial=-1)
        categories = np.where(is_category, largest + 1, 0).astype(int)
        logged = ~is_category & np.array([_is_skewed(column) for column in features.T], bool)
        columns = _columns(features, categories, logged, extra)
        centre = np.zeros(columns.shape[1])
        spread = np.zeros(columns.shape[1])
        for index, column in enumerate(columns.T):
            known = ~np.isnan(column)
            if known.any() and len(np.unique(person[known & (column != np.median(column[known]))])) >= FEWEST_PEOPLE:
                centre[index] = column[known].mean()
                spread[index] = column[known].std()
        missing = np.isnan(columns)
        return cls(categories, logged, centre, spread, missing.any(axis=0) & ~missing.all(axis=0))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Encoding":
        """Take the fields from among a model's arrays."""
        return cls(*(arrays[field.name] for field in fields(cls)))

    def columns(self, features: np.ndarray, extra: np.ndarray | None = None) -> np.ndarray:
        """The numbers, the categories one-hot, and then any `extra` columns as they are."""
        return _columns(features, self.categories, self.logged, extra)

    def on_grid(self, columns: np.ndarray) -> np.ndarray:
        """Columns rounded to a regular grid, so that a tree never splits at one person's value."""
        return self.centre + self.spread * np.rint(self._z_scores(columns) * GRID) / GRID

    def design(self, columns: np.ndarray) -> np.ndarray:
        """The columns that vary, standardised, with the mean for a missing value and a flag that it was missing."""
        varies = self.spread > 1e-9 * np.abs(self.centre)
        z_scores = np.nan_to_num(self._z_scores(columns)[:, varies])
        return np.column_stack([z_scores, np.isnan(columns[:, self.gaps])])

    def _z_scores(self, columns: np.ndarray) -> np.ndarray:
        return ((columns - self.centre) / np.where(self.spread > 0, self.spread, np.inf)).clip(-LARGEST_Z, LARGEST_Z)


def _columns(features: np.ndarray, categories: np.ndarray, logged: np.ndarray, extra: np.ndarray | None) -> np.ndarray:
    features = features.astype(float)
    features[:, logged] = np.log(features[:, logged].clip(min=1e-30))
    one_hot = [features[:, [index]] == np.arange(count) for index, count in enumerate(categories)]
    columns = np.hstack([features[:, categories == 0], *one_hot])
    return columns if extra is None else np.hstack([columns, extra])


def _is_skewed(column: np.ndarray) -> bool:
    values = column[~np.isnan(column)].astype(float)
    if not len(values) or values.min() <= 0:
        return False
    return bool(((values - values.mean()) ** 3).mean() > SKEWED * values.std() ** 3 > 0)
