"""From the settings `targets`, `variables`, `classes`, `merge` and `final_grades` to the columns of a cohort."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from monai_climat.data.cohort.final_states import is_final, names_of
from monai_climat.data.cohort.follow_up import STATUS
from monai_climat.data.cohort.variables import Variable
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem, as_argument
from monai_climat.data.tables.cells import as_text, label, usual_spellings
from monai_climat.data.tables.files import column_name
from monai_climat.errors import UserError, suggest

USUAL_TARGETS = ("grade", "kl", "diagnosis", "dx", "stage")

Names: TypeAlias = Sequence[str] | str
Grade: TypeAlias = str | int | float
FinalGrades: TypeAlias = Grade | Sequence[Grade] | Mapping[str, Grade | Sequence[Grade]] | None

# How a table with a row for each person marks the visit in a column's name: grade_0, grade.m12, v01_grade.
_VISIT_MARK = r"(?:(?:v|t|m|y|w|visit|month|year|wave|fu)?[ _.]?\d+(?:m|y)?|bl|baseline)"


def name_targets(cohort: Cohort, targets: Names) -> list[str]:
    """The targets as column names. Raise `UserError` unless the cohort has them all."""
    names = _column_names(targets or [])
    if not names:
        raise UserError(f"Name the column of grades with --targets. {cohort.name} has: {', '.join(cohort.columns)}.")
    _require(cohort, names, "--targets", cohort.columns)
    return names


def listed_classes(cohort: Cohort, classes: Mapping[str, Sequence[Grade]]) -> dict[str, list[str]]:
    """The setting `classes` as text, by column name."""
    if not isinstance(classes, Mapping) or not all(isinstance(names, list | tuple) for names in classes.values()):
        raise UserError(f"--classes must give a list for each column, as in {as_argument({'grade': ['low', 'high']})}.")
    listed = {column_name(column): [as_text(name).strip() for name in names] for column, names in classes.items()}
    _require(cohort, list(listed), "--classes", cohort.columns)
    for column, names in listed.items():
        if len({label(name) for name in names if name}) != len(names) or len(names) < 2:
            raise UserError(f"--classes gives {names} for '{column}'. List two or more names, each of them once.")
    return listed


def merged_grades(merge: Mapping[str, Mapping[Grade, Grade]], targets: list[str]) -> dict[str, dict[str, str]]:
    """The setting `merge` as text, for these targets."""
    return {
        column_name(column): {label(as_text(old)): as_text(new) for old, new in names.items()}
        for column, names in merge.items()
        if column_name(column) in targets
    }


def named_final_grades(cohort: Cohort, final_grades: FinalGrades, targets: list[str]) -> dict[str, list[str]]:
    """The setting `final_grades` as labels, for each target. A name that the table never uses is refused."""
    if isinstance(final_grades, Mapping):
        given = {column_name(column): names for column, names in final_grades.items()}
        _require(cohort, list(given), "--final_grades", targets)
    else:
        given = dict.fromkeys(targets, [] if final_grades is None else final_grades)
    named = {}
    for target in targets:
        names = given.get(target, [])
        named[target] = [label(as_text(name)) for name in (names if isinstance(names, list | tuple) else [names])]

    used = usual_spellings(cohort.visits.filter([*targets, STATUS]).melt(value_name=" cell")[" cell"])
    for name in sorted(set().union(*named.values())):
        if not is_final(name) and not any(name in names_of(grade) for grade in used):
            raise UserError(f"No row of {cohort.name} has the grade '{name}' of --final_grades. {suggest(name, used)}")
    return named


def choose_variables(
    cohort: Cohort, targets: list[str], variables: Names | None, groups: Mapping[str, Names], measurements: Names
) -> list[Variable]:
    """The variables that the settings ask for, not yet fitted. See `Schema.inspect` for the arguments."""
    if variables == "none":
        return []
    imaging = _column_names(measurements)
    members = {column_name(name): _column_names(columns) for name, columns in groups.items()}
    free = [column for column in cohort.columns if column not in targets]
    available = [column for column in free if column not in imaging]
    if variables is None and available:
        raise UserError(
            f"{cohort.name} has columns that could be variables: {', '.join(available)}. Name those that are known at "
            f"the time of a visit, as in --variables {as_argument(available[:2])}, or give --variables all or none."
        )
    if variables == "all":
        members = {name: [column for column in columns if column in free] for name, columns in members.items()}
        members = {name: columns for name, columns in members.items() if columns}
        ungrouped = set(free).difference(*members.values())
        names = sorted({*members, *ungrouped})  # Sorted, so that the order of the table's columns does not matter.
    else:
        names = _column_names([*_column_names(variables or []), *imaging])
    chosen = [Variable(name, members.get(name, [name]), imaging=name in imaging) for name in names]
    columns = [column for variable in chosen for column in variable.columns]
    if clash := [column for column in columns if column in targets]:
        raise UserError(f"'{clash[0]}' is a target, so the model already uses it. Leave it out of --variables.")
    _require(cohort, columns, "--variables", [*free, *members])
    return chosen


def wide_layout(cohort: Cohort, names: Sequence[str] = USUAL_TARGETS, *, fatal: bool = True) -> list[Problem]:
    """A problem if the table spreads one of these quantities over a column for each visit."""
    if cohort.visits["time"].nunique() > 1:
        return []
    for name in names:
        pattern = re.compile(rf"{re.escape(name)}[ _.]*{_VISIT_MARK}|{_VISIT_MARK}[ _.]*{re.escape(name)}")
        columns = list(filter(pattern.fullmatch, cohort.columns))
        if len(columns) > 1:
            message = f"this is a wide table, with a column for each visit ({', '.join(columns[:4])})."
            remedy = f"Reshape it to the long form: one row for each visit, with the columns subject, time and {name}."
            return [Problem(cohort.name, message=message, remedy=remedy, fatal=fatal)]
    return []


def _column_names(setting: Names) -> list[str]:
    names = [setting] if isinstance(setting, str) else setting
    return list(dict.fromkeys(map(column_name, names)))


def _require(cohort: Cohort, names: list[str], setting: str, choices: list[str]) -> None:
    for name in names:
        if name in cohort.columns:
            continue
        if wide := wide_layout(cohort, [name]):
            raise UserError(str(wide[0]))
        hint = suggest(name, choices) if choices else "Add it to the table."
        raise UserError(f"{cohort.name} has no column '{name}' that {setting} can name. {hint}")
