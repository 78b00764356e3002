"""A fault found in a table, and how a list of them reaches the user."""

import json
import keyword
import shlex
import sys
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from monai_climat.errors import UserError


@dataclass(frozen=True, slots=True)
class Problem:
    """What is wrong, where, and what to do.

    Attributes:
        file: the table's name.
        row: the row as a spreadsheet numbers it, or None for a problem of a whole column or table.
        column: the column's name, if one applies.
        value: the cell's text, if one applies.
        message: what is wrong, as a sentence that follows the place.
        remedy: what to do about it.
        fatal: False for a warning.

    Example:
        >>> print(Problem("visits.csv", 3, "age", "610", "this is too old.", "Correct it."))
        visits.csv, row 3, column 'age', value '610': this is too old. Correct it.
    """

    file: str
    row: int | None = None
    column: str = ""
    value: str = ""
    message: str = ""
    remedy: str = ""
    fatal: bool = True

    @property
    def place(self) -> list[str]:
        """The row, column and value, as far as they apply."""
        parts = []
        if self.row is not None:
            parts.append(f"row {self.row}")
        if self.column:
            parts.append(f"column {self.column!r}")
        if self.value not in ("", None):
            parts.append(f"value {str(self.value)[:200]!r}")
        return parts

    def __str__(self) -> str:
        return f"{', '.join([self.file, *self.place])}: {self.message} {self.remedy}".strip()


class ProblemsError(UserError):
    """The error that `raise_problems` raises. `problems` lists the fatal ones."""

    def __init__(self, message: str, problems: Iterable[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems)


def at_rows(
    file: str, rows: pd.DataFrame, column: str, message: str, remedy: str, *, fatal: bool = True
) -> list[Problem]:
    """The same problem for each of these rows, which have a column `row`, quoting their cell in `column`."""
    cells = zip(rows["row"].tolist(), rows[column].fillna("").tolist(), strict=True)
    return [Problem(file, row, column, str(cell), message, remedy, fatal) for row, cell in sorted(cells)]


def as_argument(value: list[str] | dict[str, list[str]]) -> str:
    """A setting as it is typed after its `--name`, safe to paste into a shell whatever the names hold."""
    plain = isinstance(value, list) and all(name.isidentifier() and not keyword.iskeyword(name) for name in value)
    return shlex.quote(f"[{','.join(value)}]" if plain else json.dumps(value, ensure_ascii=False))


def by_kind(problems: Iterable[Problem]) -> list[list[Problem]]:
    """Group the problems that one remedy in one column puts right, the fatal ones first."""
    kinds: dict[tuple[bool, str, str, str], list[Problem]] = {}
    for problem in sorted(problems, key=lambda problem: not problem.fatal):
        kinds.setdefault((problem.fatal, problem.file, problem.column, problem.remedy), []).append(problem)
    return list(kinds.values())


def raise_problems(problems: Iterable[Problem]) -> None:
    """Print the warnings, one line for each kind, and raise one `UserError` if any problem is fatal."""
    kinds = by_kind(problems)
    for kind in kinds:
        if not kind[0].fatal:
            print(f"Warning: {_summary(kind)}", file=sys.stderr)
    if fatal := [kind for kind in kinds if kind[0].fatal]:
        message = " Also: ".join(map(_summary, fatal[:3]))
        if len(fatal) > 3:
            message += f" There are more problems; `monai-climat check {shlex.quote(fatal[0][0].file)}` lists them."
        raise ProblemsError(message, (problem for kind in fatal for problem in kind))


def _summary(kind: list[Problem]) -> str:
    first, *others = kind
    rows = ", ".join(str(problem.row) for problem in others[:5] if problem.row is not None)
    where = f": row {rows}{', ...' if len(others) > 5 else ''}" if rows else ""
    return f"{first} ({len(others):,} more like it{where}.)" if others else str(first)
