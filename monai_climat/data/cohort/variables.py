"""A variable of a forecasting model: what kind it is, and how its cells become numbers."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from monai_climat.data.cohort.final_states import is_final
from monai_climat.data.cohort.grades import MAX_CLASSES, order_grades
from monai_climat.data.cohort.ranges import MIN_PEOPLE, NumberRange, missing_value_codes, words_among_numbers
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem, at_rows
from monai_climat.data.tables.cells import each, holds_numbers, label, positions, to_numbers, usual_spellings

MAX_CATEGORIES = 100
OTHER = "other"
# In new data, an unknown category that more than this share of the people have is not a rare one.
RARE_SHARE = 0.1


@dataclass
class Variable:
    """One input token of the network: a number, a vector of numbers or a category.

    Attributes:
        name: the column's name, or the group's.
        columns: the table's columns that hold it.
        kind: "number" or "category".
        categories: the names of a category's values, in the order of their indices.
        imaging: whether it is measured on the image.
        low: for each column, the lower end of its `NumberRange` in training.
        high: likewise, the upper end.
        median: likewise, the median.
        has_rare: whether some categories were too rare to name. Those count as `other`, or as missing without one.
        has_codes: whether training had codes for a missing number, such as -9. Those then count as missing.
        at_entry: whether it was only recorded at first visits. Its value then holds for the later ones.
    """

    name: str
    columns: list[str]
    kind: str = "number"
    categories: list[str] = field(default_factory=list)
    imaging: bool = False
    low: list[float] = field(default_factory=list)
    high: list[float] = field(default_factory=list)
    median: list[float] = field(default_factory=list)
    has_rare: bool = False
    has_codes: bool = False
    at_entry: bool = False

    def values(self, cohort: Cohort) -> np.ndarray:
        """Raw numbers or category indices, [visits, columns]. NaN is missing or unknown."""
        cells = cohort.visits.reindex(columns=self.columns)
        if self.kind == "number":
            values = np.column_stack([self._numbers(cells[column]) for column in self.columns])
        else:
            indices = positions(cells[self.columns[0]], self.categories)
            if self.has_rare:
                indices[(indices < 0) & cells[self.columns[0]].notna()] = positions([OTHER], self.categories)[0]
            values = np.where(indices < 0, np.nan, indices)[:, None]
        return pd.DataFrame(values).groupby(cohort.series_ids).ffill().to_numpy() if self.at_entry else values

    def problems(self, cohort: Cohort, *, strict: bool) -> list[Problem]:
        """What cannot be taken from a cohort's cells. See `Schema.problems`."""
        problems = []
        for column in self.columns:
            if column not in cohort.visits:
                remedy = "Add the column; leave it blank where the value is not known."
                problems.append(Problem(cohort.name, None, column, "", "the model needs this column.", remedy))
            elif self.kind == "category":
                problems += self._unknown_categories(cohort, column, strict)
            else:
                numbers = self._numbers(cohort.visits[column])
                problems += self._unread_cells(cohort, column)
                problems += self._range(column).problems(cohort, column, numbers, fatal=strict)
        return problems

    def _range(self, column: str) -> NumberRange:
        position = self.columns.index(column)
        return NumberRange(self.low[position], self.high[position], self.median[position] if self.median else 0.0)

    def _numbers(self, cells: pd.Series) -> np.ndarray:
        numbers = to_numbers(cells)
        return np.where(self.has_codes & self._range(str(cells.name)).is_code(numbers), np.nan, numbers)

    def _unread_cells(self, cohort: Cohort, column: str) -> list[Problem]:
        """Words among the numbers, which are fatal, and codes for a missing value."""
        cells = cohort.visits[column]
        coded = cohort.visits[np.isnan(self._numbers(cells)) & ~np.isnan(to_numbers(cells))]
        message = "this is a usual code for a missing value, and unlike the other values, so it counts as missing."
        remedy = "Leave the cell blank to silence this notice."
        return words_among_numbers(cohort, column) + at_rows(cohort.name, coded, column, message, remedy, fatal=False)

    def _unknown_categories(self, cohort: Cohort, column: str, strict: bool) -> list[Problem]:
        visits = cohort.visits
        unknown = visits[(positions(visits[column], self.categories) < 0) & visits[column].notna()]
        people = unknown["subject"].groupby(each(unknown[column], label)).transform("nunique")
        rare = (people < max(MIN_PEOPLE, RARE_SHARE * visits["subject"].nunique())) & self.has_rare
        meaning = f"'{OTHER}'" if self.has_rare and OTHER in map(label, self.categories) else "missing"
        listed = f"one of {', '.join(self.categories)}"

        message = f"fewer than {MIN_PEOPLE} people in training have this category, so it counts as {meaning}."
        problems = at_rows(cohort.name, unknown[rare], column, message, f"If misspelt, write {listed}.", fatal=False)
        message = "the model does not know this category" + ("." if strict else f", so it counts as {meaning}.")
        remedy = f"Write {listed}, or leave the cell blank. To train with it, list it in --classes."
        return problems + at_rows(cohort.name, unknown[~rare], column, message, remedy, fatal=strict)


def fit_variable(
    cohort: Cohort, variable: Variable, listed: list[str] | None, *, named: bool
) -> tuple[Variable | None, list[Problem]]:
    """A variable with its kind and its ranges or categories, and its problems. It is None if it cannot be used.

    Args:
        cohort: the visits to learn from.
        variable: the variable's name and columns.
        listed: its categories, if the user has listed them.
        named: whether the user asked for it by name.
    """

    def unused(reason: str, remedy: str, *, fatal: bool = False) -> tuple[None, list[Problem]]:
        return None, [Problem(cohort.name, None, variable.name, "", f"{reason}, so it is not used.", remedy, fatal)]

    visits = cohort.visits
    people = {column: visits["subject"][visits[column].notna()].nunique() for column in variable.columns}
    columns = [column for column, count in people.items() if count >= MIN_PEOPLE]
    if not columns:
        return unused(f"fewer than {MIN_PEOPLE} people have a value to learn from", "Fill it in to use it.")
    later = visits.loc[pd.Series(cohort.series_ids).duplicated(), columns]
    variable = replace(variable, columns=columns, at_entry=len(later) >= MIN_PEOPLE and not later.count().any())

    cells = visits[columns[0]]
    if len(people) > 1 or (listed is None and holds_numbers(cells) and not _is_scale_with_final_state(cells)):
        return _fit_numbers(cohort, variable)
    if listed is None:
        owners = visits["subject"].groupby(each(cells, label)).nunique()
        if len(owners) > min(MAX_CATEGORIES, max(5, people[columns[0]] / 2)):
            reason = f"with {len(owners):,} different texts it looks like an id, a date or a note"
            return unused(reason, "Leave it out of --variables, or list its categories in --classes.", fatal=named)
        spellings = usual_spellings(cells)
        listed = [spellings[name] for name in owners.index[owners >= MIN_PEOPLE]]
        if not listed:
            return unused(f"no category is shared by {MIN_PEOPLE} people", "List its categories in --classes.")
        rare = visits["subject"][(positions(cells, listed) < 0) & cells.notna()]
        if rare.nunique() >= MIN_PEOPLE and OTHER not in map(label, listed):
            listed.append(OTHER)
        variable = replace(variable, has_rare=len(rare) > 0)
    variable = replace(variable, kind="category", categories=listed, low=[0.0], high=[len(listed) - 1.0])
    return variable, variable.problems(cohort, strict=True)


def _fit_numbers(cohort: Cohort, variable: Variable) -> tuple[Variable, list[Problem]]:
    spans = []
    has_codes = False
    for column in variable.columns:
        numbers = to_numbers(cohort.visits[column])
        coded = missing_value_codes(numbers)
        has_codes |= bool(coded.any())
        spans.append(NumberRange.fit(pd.Series(numbers).mask(coded), cohort.visits["subject"]))
    low = [span.low for span in spans]
    high = [span.high for span in spans]
    variable = replace(variable, low=low, high=high, median=[span.median for span in spans], has_codes=has_codes)
    return variable, [problem for column in variable.columns for problem in variable._unread_cells(cohort, column)]


def _is_scale_with_final_state(cells: pd.Series) -> bool:
    """Whether the column is a scale such as 0 to 4 and then TKR."""
    labels = usual_spellings(cells) if cells.nunique() <= MAX_CLASSES else {}
    return any(map(is_final, labels)) and order_grades(labels) is not None
