"""Choosing a cohort's targets and variables, and working out what each of them holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from monai_climat.data.cohort.grades import ACRONYM, FINAL, order_grades
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem, as_argument, at_rows
from monai_climat.data.tables.cells import NUMBER, as_text, each, label, to_numbers, usual_spellings, why_no_number
from monai_climat.data.tables.files import column_name
from monai_climat.errors import UserError, suggest

MAX_CLASSES = 32
MAX_CATEGORIES = 100


@dataclass
class Variable:
    """One token of the network: a number, a vector of numbers or a category. `low` and `high` are per column."""

    name: str
    columns: list[str]
    kind: str = "number"
    categories: list[str] = field(default_factory=list)
    imaging: bool = False
    low: list[float] = field(default_factory=list)
    high: list[float] = field(default_factory=list)


def name_targets(cohort: Cohort, targets: Sequence[str] | str) -> list[str]:
    """The targets as column names, all of which the cohort has."""
    names = _names(targets or [])
    if not names:
        raise UserError(f"Name the column of grades with --targets. {cohort.name} has: {', '.join(cohort.columns)}.")
    _require(cohort, names, "--targets", cohort.columns)
    return names


def per_column(
    cohort: Cohort,
    classes: Mapping[str, Sequence[Any]] | None,
    merge: Mapping[str, Mapping[Any, Any]] | None,
    targets: list[str],
) -> tuple[dict[str, list[str]], dict[str, dict[str, str]]]:
    """The settings `classes` and `merge` as text, under the columns' own names."""
    classes = classes or {}
    if not isinstance(classes, Mapping) or not all(isinstance(names, list | tuple) for names in classes.values()):
        raise UserError(f"--classes must give a list for each column, as in {as_argument({'grade': ['low', 'high']})}.")
    given = {column_name(column): [as_text(name).strip() for name in names] for column, names in classes.items()}
    _require(cohort, list(given), "--classes", cohort.columns)
    for column, names in given.items():
        if len({label(name) for name in names if name}) != len(names) or len(names) < 2:
            raise UserError(f"--classes gives {names} for '{column}'. List two or more names, each of them once.")
    merged = {
        column_name(column): {label(as_text(old)): as_text(new) for old, new in names.items()}
        for column, names in (merge or {}).items()
    }
    return given, {target: merged[target] for target in targets if target in merged}


def choose_variables(
    cohort: Cohort,
    targets: list[str],
    variables: Sequence[str] | str | None,
    groups: Mapping[str, Sequence[str]],
    measurements: Sequence[str],
) -> list[Variable]:
    """The variables that the settings ask for, not yet fitted. "all" sorts them, so column order does not matter."""
    if variables == "none":
        return []
    imaging = _names(measurements)
    members = {column_name(name): _names(columns) for name, columns in groups.items()}
    free = [column for column in cohort.columns if column not in targets]
    if variables is None and (available := [column for column in free if column not in imaging]):
        raise UserError(
            f"{cohort.name} has columns that could be variables: {', '.join(available)}. Name those that are known at "
            f"the time of a visit, as in --variables {as_argument(available[:2])}, or give --variables all or none."
        )
    if variables == "all":
        members = {name: held for name, columns in members.items() if (held := [c for c in columns if c in free])}
        grouped = {column for columns in members.values() for column in columns}
        names = sorted({*members, *(column for column in free if column not in grouped)})
    else:
        names = _names([*_names(variables or []), *imaging])
    chosen = [Variable(name, members.get(name, [name]), imaging=name in imaging) for name in names]
    columns = [column for variable in chosen for column in variable.columns]
    if clash := [column for column in columns if column in targets]:
        raise UserError(f"'{clash[0]}' is a target, so the model already uses it. Leave it out of --variables.")
    _require(cohort, columns, "--variables", [*free, *members])
    return chosen


def fit_classes(
    cohort: Cohort, target: str, given: list[str] | None, merge: Mapping[str, str]
) -> tuple[list[str], list[Problem]]:
    """A target's classes from best to worst; none, with the reason, if the column cannot be a target."""
    cells = cohort.visits[target]
    spellings = {
        name: name.upper() if ACRONYM.fullmatch(name) else text for name, text in usual_spellings(cells).items()
    }
    order = order_grades(spellings)
    if order is None and _mostly_numbers(cells):  # The stray words are then reported row by row, as unknown grades.
        order = order_grades([name for name in spellings if NUMBER.fullmatch(name) or name in FINAL]) or None
    names = given or [spellings[name] for name in order or []]
    classes = list(dict.fromkeys(merge.get(label(name), name) for name in names))
    if given is None and len(spellings) > MAX_CLASSES:
        message = f"with {len(spellings):,} different values this is no column of grades."
        remedy = "Cut it into a few ordered grades, or list them all in --classes."
    elif given is None and order is None:
        message = f"the order of the grades {', '.join(sorted(spellings.values()))} is not known."
        listed = as_argument({target: sorted(spellings.values())})
        remedy = f"Correct any misspelt one, or put them in order from best to worst in --classes {listed}."
    elif len(classes) < 2 or not spellings:
        message = f"outside the test split there is {f'only the grade {classes[0]}' if spellings else 'no grade'}."
        remedy = "A model needs two or more grades to learn from."
    else:
        return classes, [] if given else _stray_codes(cohort, target)
    return [], [Problem(cohort.name, None, target, "", message, remedy)]


def fit_variable(
    cohort: Cohort, variable: Variable, given: list[str] | None, *, named: bool
) -> tuple[Variable | None, list[Problem]]:
    """A variable with its kind and its range or categories; None, with the reason, if it cannot be used."""

    def unusable(message: str, remedy: str, fatal: bool) -> tuple[None, list[Problem]]:
        return None, [Problem(cohort.name, None, variable.name, "", message, remedy, fatal)]

    columns = [column for column in variable.columns if cohort.visits[column].notna().any()]
    if not columns:
        return unusable("there are no values to learn from, so it is not used.", "Fill it in to use it.", False)
    cells = cohort.visits[columns[0]]
    if len(variable.columns) > 1 or (given is None and _mostly_numbers(cells) and not _ends_in_final_state(cells)):
        numbers = pd.DataFrame({column: to_numbers(cohort.visits[column]) for column in columns})
        low, high = numbers.min().fillna(0.0).tolist(), numbers.max().fillna(0.0).tolist()
        codes = [problem for column in columns for problem in _nines(cohort, column, numbers[column])]
        return replace(variable, columns=columns, low=low, high=high), codes
    spellings = usual_spellings(cells)
    if given is None and _names_cases(cohort, columns[0], len(spellings)):
        message = f"with {len(spellings):,} different texts it looks like an id, a date or a note, and is not used."
        return unusable(message, "Leave it out of --variables, or list its categories in --classes.", named)
    categories = given or [spellings[name] for name in sorted(spellings)]
    return replace(variable, kind="category", categories=categories, low=[0.0], high=[len(categories) - 1.0]), []


def _names(setting: Sequence[str] | str) -> list[str]:
    return list(dict.fromkeys(column_name(name) for name in ([setting] if isinstance(setting, str) else setting)))


def _require(cohort: Cohort, names: list[str], setting: str, choices: list[str]) -> None:
    for name in names:
        if name not in cohort.columns:
            hint = suggest(name, choices) if choices else "Add it to the table."
            raise UserError(f"{cohort.name} has no column '{name}' that {setting} can name. {hint}")


def _mostly_numbers(cells: pd.Series) -> bool:
    """Whether any words in the column are more likely mistakes than categories."""
    filled = cells.dropna()
    numeric = each(filled, lambda text: NUMBER.fullmatch(text) or "ambiguous" in why_no_number(text), dtype=bool)
    return bool(2 * numeric.sum() >= len(filled) or filled[numeric].nunique() > 10)


def _ends_in_final_state(cells: pd.Series) -> bool:
    """Whether the column is a scale such as 0 to 4 and then TKR."""
    labels = usual_spellings(cells) if cells.nunique() <= MAX_CLASSES else {}
    return not FINAL.isdisjoint(labels) and order_grades(labels) is not None


def _names_cases(cohort: Cohort, column: str, count: int) -> bool:
    """Whether a text column tells people apart. Its categories would carry ids or notes into the trained bundle."""
    people = cohort.visits["subject"][cohort.visits[column].notna()].nunique()
    return count > MAX_CATEGORIES or (count > 5 and count > people / 2)


def _nines(cohort: Cohort, column: str, numbers: pd.Series) -> list[Problem]:
    """Values such as -99 or 9999 far from all others, which statistics programs write for "missing"."""
    coded = numbers.abs().isin([99, 999, 9999, 99999]) | (numbers == -9)
    low, high = numbers[~coded].min(), numbers[~coded].max()
    rows = cohort.visits[coded & (np.maximum(low - numbers, numbers - high) > 3 * (high - low))]
    message = f"this looks like a code for a missing value, since the others lie from {low:g} to {high:g}."
    return at_rows(cohort.name, rows, column, message, "If it is one, leave the cell blank.", fatal=False)


def _stray_codes(cohort: Cohort, target: str) -> list[Problem]:
    """Grades such as 9 or -99 beside a run such as 0 to 4: codes for "missing", or slips of the keyboard."""
    numbers = to_numbers(cohort.visits[target])
    steps = np.unique(numbers[~np.isnan(numbers)])
    runs = np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)
    scale = max(runs, key=len)
    if len(scale) < 3 or len(steps) - len(scale) > 2:
        return []
    rows = cohort.visits[(numbers < scale[0] - 3) | (numbers > scale[-1] + 3)]
    message = f"this lies far from the other grades, {scale[0]:g} to {scale[-1]:g}."
    remedy = "If it stands for a missing grade, leave the cell blank. If it is a grade, list them all in --classes."
    return at_rows(cohort.name, rows, target, message, remedy)
