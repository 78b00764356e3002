"""What a model knows about a table's columns: the classes of each target and the kind of each variable."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from monai_climat.data.cohort.columns import (
    Variable,
    choose_variables,
    fit_classes,
    fit_variable,
    name_targets,
    per_column,
)
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem, at_rows, raise_problems
from monai_climat.data.tables.cells import each, label, to_numbers, why_no_number

__all__ = ["Schema", "Variable"]

# Distances outside the training range, in widths of that range.
UNUSUAL, IMPLAUSIBLE = 0.5, 3.0


@dataclass
class Schema:
    """Turns a cohort's text into arrays, in the same way at training and ever after.

    >>> from monai_climat.data.cohort.visits import read_cohort
    >>> cohort = read_cohort([{"dx": "AD", "age": 70}, {"dx": "CN", "age": None}])
    >>> schema = Schema.fit(cohort, targets=["dx"], variables="all")
    >>> schema.classes, schema.grades(cohort).tolist(), schema.values(cohort).tolist()
    ({'dx': ['CN', 'AD']}, [[1], [0]], [[70.0], [nan]])
    """

    targets: list[str]
    classes: dict[str, list[str]]
    variables: list[Variable]
    merge: dict[str, dict[str, str]] = field(default_factory=dict)

    @classmethod
    def fit(cls, cohort: Cohort, *, targets: Sequence[str] | str, **options: Any) -> "Schema":
        """Fit as `inspect` does, print the warnings, and raise one `UserError` for the fatal problems."""
        schema, problems = cls.inspect(cohort, targets=name_targets(cohort, targets), **options)
        raise_problems(problems)
        return schema

    @classmethod
    def inspect(
        cls,
        cohort: Cohort,
        *,
        targets: Sequence[str] | str,
        variables: Sequence[str] | str | None,
        fit_rows: np.ndarray | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
        measurements: Sequence[str] = (),
        classes: Mapping[str, Sequence[Any]] | None = None,
        merge: Mapping[str, Mapping[Any, Any]] | None = None,
    ) -> tuple["Schema", list[Problem]]:
        """The schema of the columns that can be used, and the problems of all the chosen ones.

        Args:
            targets: the columns of ordered grades.
            variables: names of columns or groups, "all" or "none". None is refused if the table has any.
            fit_rows: the visits that decide kinds, classes, categories and ranges. By default, all but the test split.
            groups: numeric columns that make one variable, which is used if `variables` names it or is "all".
            measurements: variables measured on the image, which are used unless `variables` is "none".
            classes: a target's grades from best to worst, or a variable's categories.
            merge: for a target, new names for some grades. Grades with one new name make one class.
        """
        fitted = cohort.select(cohort.visits["split"] != "test" if fit_rows is None else fit_rows)
        names = name_targets(cohort, targets) if targets else []
        given, merged = per_column(cohort, classes, merge, names)
        schema = cls([], {}, [], merged)
        problems: list[Problem] = []
        for target in names:
            found, faults = fit_classes(fitted, target, given.get(target), merged.get(target, {}))
            problems += faults
            if found:
                schema.targets.append(target)
                schema.classes[target] = found
        for chosen in choose_variables(cohort, names, variables, groups or {}, measurements):
            variable, faults = fit_variable(fitted, chosen, given.get(chosen.name), named=variables != "all")
            problems += faults
            schema.variables += [variable] if variable else []
        held_out = cohort.select(~cohort.visits["row"].isin(fitted.visits["row"]))
        return schema, problems + schema.problems(fitted) + schema.problems(held_out, strict=False)

    @property
    def columns(self) -> list[str]:
        """Every column that the model reads: the targets', then the variables'."""
        return [*self.targets, *(column for variable in self.variables for column in variable.columns)]

    def grades(self, cohort: Cohort) -> np.ndarray:
        """Class indices, int64 [visits, targets]; -1 where the grade is missing or unknown."""
        grades = np.empty((len(cohort), len(self.targets)), dtype=np.int64)
        for position, target in enumerate(self.targets):
            grades[:, position] = _indices(cohort, target, self.classes[target], self.merge.get(target, {}))
        return grades

    def values(self, cohort: Cohort) -> np.ndarray:
        """Raw numbers and category indices, float32 [visits, the variables' columns]; NaN where missing or unknown."""
        columns = [(variable, column) for variable in self.variables for column in variable.columns]
        values = np.full((len(cohort), len(columns)), np.nan, dtype=np.float32)
        for position, (variable, column) in enumerate(columns):
            if variable.kind == "category":
                indices = _indices(cohort, column, variable.categories, {})
                values[:, position] = np.where(indices < 0, np.nan, indices)
            elif column in cohort.visits:
                values[:, position] = to_numbers(cohort.visits[column])
        return values

    def problems(self, cohort: Cohort, *, strict: bool = True) -> list[Problem]:
        """What the model cannot take from this cohort, row by row.

        A missing column and a word among numbers are always fatal. An unseen grade or category and an implausible
        number are fatal if `strict`, as they should be for new cases; in held-out data they are part of the test.
        """
        problems = []
        for target in self.targets:
            if target in cohort.visits:
                problems += _unseen(cohort, target, "grade", self.classes[target], self.merge.get(target, {}), strict)
        for variable in self.variables:
            for position, column in enumerate(variable.columns):
                if column not in cohort.visits:
                    remedy = "Add the column; leave it blank where the value is not known."
                    problems.append(Problem(cohort.name, None, column, "", "the model needs this column.", remedy))
                elif variable.kind == "category":
                    problems += _unseen(cohort, column, "category", variable.categories, {}, strict)
                else:
                    problems += _odd_numbers(cohort, column, variable.low[position], variable.high[position], strict)
        return problems

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Schema":
        return cls(**{**saved, "variables": [Variable(**variable) for variable in saved["variables"]]})


def _indices(cohort: Cohort, column: str, names: Iterable[str], merge: Mapping[str, str]) -> np.ndarray:
    if column not in cohort.visits:
        return np.full(len(cohort), -1)
    index = {label(name): position for position, name in enumerate(names)}
    index |= {old: index.get(label(new), -1) for old, new in merge.items()}
    return each(cohort.visits[column], lambda text: index.get(label(text), -1), missing=-1, dtype=np.int64)


def _unseen(
    cohort: Cohort, column: str, what: str, names: list[str], merge: Mapping[str, str], fatal: bool
) -> list[Problem]:
    rows = cohort.visits[(_indices(cohort, column, names, merge) < 0) & cohort.visits[column].notna()]
    message = f"the model does not know this {what}{'' if fatal else ', so it counts as missing'}."
    remedy = f"Write one of {', '.join(names)}, or leave the cell blank. To train with it, list it in --classes."
    return at_rows(cohort.name, rows, column, message, remedy, fatal=fatal)


def _odd_numbers(cohort: Cohort, column: str, low: float, high: float, strict: bool) -> Iterator[Problem]:
    numbers = to_numbers(cohort.visits[column])
    if ((low <= numbers) & (numbers <= high)).sum() == cohort.visits[column].count():
        return
    visits = cohort.visits[["row", column]]
    remedy = "Write a plain number or leave the cell blank. If the column holds categories, list them in --classes."
    for row, cell in visits[np.isnan(numbers) & visits[column].notna()].itertuples(index=False):
        yield Problem(cohort.name, row, column, cell, why_no_number(cell), remedy)
    distance = np.maximum(low - numbers, numbers - high) / (high - low or max(abs(low), 1.0))
    message = f"this is far outside the training range, {low:g} to {high:g}."
    remedy = "Check the value and its unit, or leave the cell blank."
    yield from at_rows(cohort.name, visits[distance > IMPLAUSIBLE], column, message, remedy, fatal=strict)
    unusual = visits[(distance > UNUSUAL) & (distance <= IMPLAUSIBLE)]
    yield from at_rows(cohort.name, unusual, column, message, remedy, fatal=False)
