"""What a model knows about a table's columns: the classes of each target and the kind of each variable."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from monai_climat.data.cohort.columns import (
    FinalGrades,
    Grade,
    Names,
    choose_variables,
    listed_classes,
    merged_grades,
    name_targets,
    named_final_grades,
    wide_layout,
)
from monai_climat.data.cohort.final_states import carry_forward, is_final, merged_synonyms, suggest_final_states
from monai_climat.data.cohort.follow_up import CENSORED, STATUS
from monai_climat.data.cohort.grades import fit_classes, target_cells
from monai_climat.data.cohort.variables import Variable, fit_variable
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem, at_rows, raise_problems
from monai_climat.data.tables.cells import each, label, positions

__all__ = ["Schema", "Variable"]


@dataclass
class Schema:
    """Turns a cohort's text into arrays, in the same way at training and ever after.

    A schema is stored in the trained bundle, so it names no rare category and no person's extreme value.

    Attributes:
        targets: the columns of ordered grades.
        classes: each target's classes, from best to worst.
        variables: the model's other inputs.
        merge: for a target, the class of each grade that was renamed.
        final_states: those of each target's classes, such as `dead`, that last for good. They are its last classes.

    Example:
        >>> from monai_climat.data.cohort import read_cohort
        >>> cohort = read_cohort([{"dx": "AD", "age": 70}, {"dx": "CN", "age": 65}, {"dx": None, "age": 81}])
        >>> schema = Schema.fit(cohort, targets=["dx"], variables="all")
        >>> schema.classes, schema.grades(cohort).tolist(), schema.values(cohort).tolist()
        ({'dx': ['CN', 'AD']}, [[1], [0], [-1]], [[70.0], [65.0], [81.0]])
    """

    targets: list[str]
    classes: dict[str, list[str]]
    variables: list[Variable]
    merge: dict[str, dict[str, str]] = field(default_factory=dict)
    final_states: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.final_states = {target: self.final_states.get(target, []) for target in self.targets}

    @classmethod
    def fit(cls, cohort: Cohort, *, targets: Names, **options: Any) -> "Schema":
        """Fit with the arguments of `inspect`, print the warnings, and raise one `UserError` for the fatal problems."""
        schema, problems = cls.inspect(cohort, targets=name_targets(cohort, targets), **options)
        raise_problems(problems)
        return schema

    @classmethod
    def inspect(
        cls,
        cohort: Cohort,
        *,
        targets: Names,
        variables: Names | None,
        fit_rows: np.ndarray | None = None,
        groups: Mapping[str, Names] | None = None,
        measurements: Names = (),
        classes: Mapping[str, Sequence[Grade]] | None = None,
        merge: Mapping[str, Mapping[Grade, Grade]] | None = None,
        final_grades: FinalGrades = None,
    ) -> tuple["Schema", list[Problem]]:
        """The schema of the columns that can be used, and the problems of all the chosen ones.

        Args:
            cohort: the whole table, with its test split.
            targets: the columns of ordered grades.
            variables: names of columns or groups, "all" or "none". None is refused if the table has any.
            fit_rows: the visits that decide kinds, classes, categories and ranges. By default, all but the test split.
            groups: numeric columns that make one variable, which is used if `variables` names it or is "all".
            measurements: variables measured on the image, which are used unless `variables` is "none".
            classes: a target's grades from best to worst, or a variable's categories.
            merge: for a target, new names for some grades. Grades with one new name make one class.
            final_grades: final states besides those that are recognised by name, for all targets or by target.
        """
        is_fitted = np.asarray(cohort.visits["split"] != "test" if fit_rows is None else fit_rows, dtype=bool)
        fitted = cohort.select(is_fitted)
        names = name_targets(cohort, targets) if targets else []
        listed = listed_classes(cohort, classes or {})
        schema = cls([], {}, [], merged_grades(merge or {}, names))
        problems = wide_layout(cohort, fatal=not names)
        for target, named in named_final_grades(cohort, final_grades, names).items():
            problems += schema._add_target(fitted, target, listed.get(target), named)
        problems += schema._grade_problems(fitted, strict=True)
        for chosen in choose_variables(cohort, names, variables, groups or {}, measurements):
            variable, faults = fit_variable(fitted, chosen, listed.get(chosen.name), named=variables != "all")
            problems += faults
            if variable:
                schema.variables.append(variable)
        return schema, problems + schema.problems(cohort.select(~is_fitted), strict=False)

    @property
    def columns(self) -> list[str]:
        """Every column that the model reads: the targets', then the variables'."""
        return [*self.targets, *(column for variable in self.variables for column in variable.columns)]

    def grades(self, cohort: Cohort) -> np.ndarray:
        """Class indices, int64 [visits, targets]. A grade that is missing or unknown is -1.

        The first final state of a person and side holds for all their later rows.
        """
        grades = np.empty((len(cohort), len(self.targets)), dtype=np.int64)
        for position, target in enumerate(self.targets):
            indices = self._class_indices(cohort, target)
            grades[:, position] = carry_forward(indices, cohort.series_ids, self._first_final(target))
        return grades

    def values(self, cohort: Cohort) -> np.ndarray:
        """Raw numbers and category indices, float32 [visits, the variables' columns]. NaN is missing or unknown."""
        parts = [variable.values(cohort) for variable in self.variables]
        return np.hstack([np.empty((len(cohort), 0)), *parts], dtype=np.float32)

    def problems(self, cohort: Cohort, *, strict: bool = True) -> list[Problem]:
        """What the model cannot take from a cohort. A problem of a whole column has no row.

        Args:
            cohort: the new visits.
            strict: whether an unknown grade or category, a grade after a final state, an implausible number and a
                column in another unit are fatal. A missing column and a word among numbers always are.
        """
        problems = self._grade_problems(cohort, strict=strict)
        for variable in self.variables:
            problems += variable.problems(cohort, strict=strict)
        return problems

    def to_dict(self) -> dict[str, Any]:
        """The schema as plain values, for JSON."""
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Schema":
        """The schema that `to_dict` described."""
        return cls(**{**saved, "variables": [Variable(**variable) for variable in saved["variables"]]})

    def _add_target(self, cohort: Cohort, target: str, listed: list[str] | None, named: list[str]) -> list[Problem]:
        merge = merged_synonyms(target_cells(cohort, target, named)) | self.merge.get(target, {})
        classes, problems = fit_classes(cohort, target, listed, merge, named)
        if merge:
            self.merge[target] = merge
        if classes:
            self.targets.append(target)
            self.classes[target] = classes
            self.final_states[target] = [name for name in classes if is_final(label(name), named)]
        return problems + suggest_final_states(cohort, target, named)

    def _first_final(self, target: str) -> int:
        return len(self.classes[target]) - len(self.final_states[target])

    def _class_indices(self, cohort: Cohort, target: str) -> np.ndarray:
        renamed = self.merge.get(target, {})
        cells = target_cells(cohort, target, [label(name) for name in self.final_states[target]])
        return positions(each(cells, lambda text: renamed.get(label(text), text)), self.classes[target])

    def _grade_problems(self, cohort: Cohort, *, strict: bool) -> list[Problem]:
        visits = cohort.visits
        problems = []
        for target in self.targets:
            indices = self._class_indices(cohort, target)
            if STATUS in visits:
                unknown = (indices < 0) & visits[STATUS].notna() & (visits[STATUS] != CENSORED)
                message = f"this is no final state of '{target}'" + ("." if strict else ", so it counts as censored.")
                remedy = f"Write '{CENSORED}' if the person was last seen then. Name a final state in --final_grades."
                problems += at_rows(cohort.name, visits[unknown], STATUS, message, remedy, fatal=strict)
            if target not in visits:
                continue
            unknown = (indices < 0) & visits[target].notna()
            message = "the model does not know this grade" + ("." if strict else ", so it counts as missing.")
            remedy = (
                f"Write one of {', '.join(self.classes[target])}, or leave the cell blank. To train with it, list it "
                "in --classes or, if it is a final state, in --final_grades."
            )
            problems += at_rows(cohort.name, visits[unknown], target, message, remedy, fatal=strict)

            first_final = self._first_final(target)
            ended = carry_forward(indices, cohort.series_ids, first_final) >= first_final
            revived = ended & (indices >= 0) & (indices < first_final)
            message = "this grade comes after a final state, which lasts for good" + (
                "." if strict else "; it is not used."
            )
            remedy = "Correct the times, or leave the grades after a final state blank."
            problems += at_rows(cohort.name, visits[revived], target, message, remedy, fatal=strict)
        return problems
