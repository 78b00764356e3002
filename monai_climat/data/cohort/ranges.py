"""The range of a numeric column in training, and the values in new data that are too far from it."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context

import numpy as np
import pandas as pd

from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem, at_rows
from monai_climat.data.tables.cells import to_numbers, why_no_number

# A schema is shared with its model, so whatever it holds must be true of at least this many people.
MIN_PEOPLE = 3
# A whole column is in another unit if its median is this many times too large or small, and this share of its values
# lies beyond the training range. It takes a few people to tell.
UNIT_RATIO = 2.0
UNIT_SHARE = 0.25
UNIT_PEOPLE = 5
# However narrow the range, one skewed value must be this many times below it to be refused.
MIN_RATIO = 4.0
# The numbers that studies customarily write for a missing value, with either sign.
CODES = (7, 8, 9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 8888, 9999, 99999)


@dataclass(frozen=True)
class NumberRange:
    """Where a column's training values lie, to two significant digits.

    Attributes:
        low: a value that three people reach or fall below. The minimum would be one person's own value.
        high: a value that three people reach or exceed.
        median: the median; 0 where it is not known.
    """

    low: float
    high: float
    median: float = 0.0

    @classmethod
    def fit(cls, numbers: pd.Series, subjects: pd.Series) -> "NumberRange":
        """The range of some numbers, of which NaN is missing. Each belongs to the subject with the same index."""
        numbers = numbers.dropna()
        people = numbers.groupby(subjects)
        if people.ngroups < 2:
            return cls(0.0, 0.0)
        if people.ngroups >= 4 * MIN_PEOPLE:
            low = people.min().nsmallest(MIN_PEOPLE).iloc[-1]
            high = people.max().nlargest(MIN_PEOPLE).iloc[-1]
        else:  # Too few people to leave any out.
            low = max(numbers.mean() - 2 * numbers.std(), 0.0 if numbers.min() >= 0 else -np.inf)
            high = numbers.mean() + 2 * numbers.std()
        return cls(_round(low, ROUND_FLOOR), _round(high, ROUND_CEILING), _round(numbers.median(), ROUND_HALF_EVEN))

    def excludes(self, numbers: np.ndarray, *, widths: float, ratios: float) -> np.ndarray:
        """Which numbers lie further outside the range than so many of its widths.

        A skewed, positive quantity, such as a lab value, is judged on a log scale too. It is too small below
        `low * (low / median) ** ratios`, and it may reach `high * (high / median) ** ratios`.
        """
        margin = widths * (self.high - self.low or max(abs(self.low), 1.0))
        too_small = numbers < self.low - margin
        too_large = numbers > self.high + margin
        if self.median > 0 and self.low >= 0 and self.high - self.median > 2 * (self.median - self.low):
            too_large &= numbers > self.high * (self.high / self.median) ** ratios
            if self.low > 0:
                too_small |= numbers < self.low / max(self.median / self.low, MIN_RATIO) ** ratios
        return too_small | too_large

    def is_code(self, numbers: np.ndarray) -> np.ndarray:
        """Which numbers are customary codes for a missing value, and either far away or the only negative ones."""
        distant = np.maximum(self.low - numbers, numbers - self.high) > 3 * (self.high - self.low)
        return np.isin(np.abs(numbers), CODES) & (distant | ((numbers < 0) & (self.low >= 0)))

    def problems(self, cohort: Cohort, column: str, numbers: np.ndarray, *, fatal: bool) -> list[Problem]:
        """The implausible numbers, which are `fatal`, and the unusual ones. Another unit is one problem for all."""
        known = ~np.isnan(numbers)
        span = f"{self.low:g} to {self.high:g}"
        if cohort.visits["subject"][known].nunique() >= UNIT_PEOPLE and self._is_other_unit(numbers[known]):
            message = (
                f"this column seems to be in another unit: its median is {np.median(numbers[known]):.3g}, but in "
                f"training it was {self.median:g}, in a range of {span}."
            )
            remedy = "Convert it to the unit of the training data, or leave its cells blank."
            return [Problem(cohort.name, column=column, message=message, remedy=remedy, fatal=fatal)]
        implausible = self.excludes(numbers, widths=3.0, ratios=1.0)
        if 0 < self.low < self.high - self.low:  # A 0 near the range may be a value below the detection limit.
            implausible &= numbers != 0
        unusual = self.excludes(numbers, widths=0.5, ratios=0.5) & ~implausible
        message = f"this is far outside the training range, {span}."
        remedy = "Check the value and its unit, or leave the cell blank."
        return [
            *at_rows(cohort.name, cohort.visits[implausible], column, message, remedy, fatal=fatal),
            *at_rows(cohort.name, cohort.visits[unusual], column, message, remedy, fatal=False),
        ]

    def _is_other_unit(self, numbers: np.ndarray) -> bool:
        """Sicker or healthier people move the median, but only another unit also takes many values out of range."""
        if self.median <= 0 or self.low < 0:
            return False
        ratio = np.median(numbers) / self.median
        smaller = ratio <= 1 / UNIT_RATIO and np.mean(numbers < self.low) >= UNIT_SHARE
        larger = ratio >= UNIT_RATIO and np.mean(numbers > self.high) >= UNIT_SHARE
        return bool(smaller or larger)


def words_among_numbers(cohort: Cohort, column: str) -> list[Problem]:
    """A problem for each cell of a numeric column that holds something else."""
    cells = cohort.visits[["row", column]].dropna()
    words = cells[np.isnan(to_numbers(cells[column]))]
    remedy = "Write a plain number or leave the cell blank. If the column holds categories, list them in --classes."
    return [Problem(cohort.name, row, column, cell, why_no_number(cell), remedy) for row, cell in words.to_numpy()]


def missing_value_codes(numbers: np.ndarray) -> np.ndarray:
    """Which of a column's training values are codes for a missing value, such as -9 or 999."""
    others = numbers[~np.isin(np.abs(numbers), CODES) & ~np.isnan(numbers)]
    if len(np.unique(others)) < 2:
        return np.zeros(len(numbers), dtype=bool)
    return NumberRange(others.min(), others.max()).is_code(numbers)


def _round(number: float, rounding: str) -> float:
    return float(Context(prec=2, rounding=rounding).create_decimal(f"{number:.12g}"))
