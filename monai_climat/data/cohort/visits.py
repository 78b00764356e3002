"""The cohort table: one row for each visit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from monai_climat.data.cohort.follow_up import END_TIME_COLUMNS, STATUS, end_rows
from monai_climat.data.cohort.identifiers import SIDES, SPLITS, one_spelling, read_choice, read_subjects
from monai_climat.data.cohort.repeats import VISIT, merge_repeats
from monai_climat.data.cohort.times import TIME_COLUMNS, visit_times
from monai_climat.data.problems import Problem, at_rows, raise_problems
from monai_climat.data.tables.cells import TEXT, plain_numbers, without_missing_codes
from monai_climat.data.tables.table import UNNAMED, as_table, read_table, resolve_paths
from monai_climat.errors import UserError

__all__ = ["FIXED", "VISIT", "Cohort", "Source", "inspect_cohort", "read_cohort"]

FIXED = [*VISIT, "image", "site", "split", "row"]

Source: TypeAlias = str | Path | pd.DataFrame | Mapping[str, object] | Sequence[Mapping[str, object]]


@dataclass(frozen=True, eq=False)
class Cohort:
    """Visits sorted by subject, side and time.

    Attributes:
        name: the table's name in messages.
        visits: the columns subject, side ("L", "R" or ""), time (years), image (an absolute path or ""), site, split
            ("train", "val", "test" or "") and row (as the user sees it), then the other `columns` as text or NaN.
            A row that was added for the end of follow-up has an `end_status`.
        problems: those met while reading.
    """

    name: str
    visits: pd.DataFrame
    problems: list[Problem] = field(default_factory=list, repr=False)

    @classmethod
    def of_rows(cls, name: str, rows: pd.DataFrame) -> "Cohort":
        """Rows that are already checked, such as a report table's studies, in their own order and all at time 0."""
        defaults = {"side": "", "time": 0.0, "image": "", "site": "", "split": "", "row": np.arange(len(rows)) + 1}
        absent = {column: value for column, value in defaults.items() if column not in rows}
        return cls(name, rows.reset_index(drop=True).assign(**absent))

    def __len__(self) -> int:
        return len(self.visits)

    @property
    def columns(self) -> list[str]:
        """The columns that can be targets or variables."""
        return [column for column in self.visits if column not in (*FIXED, STATUS)]

    @property
    def is_visit(self) -> np.ndarray:
        """False for each row that was added for the end of follow-up. Nothing is forecast from such a row."""
        return self.visits.reindex(columns=[STATUS])[STATUS].isna().to_numpy()

    @property
    def series_ids(self) -> np.ndarray:
        """For each visit, the number of the knee, eye or person that it follows. A series' visits are adjacent."""
        return self.visits.groupby(["subject", "side"], sort=False).ngroup().to_numpy()

    def select(self, mask: ArrayLike) -> "Cohort":
        """The visits where a boolean mask is true."""
        return replace(self, visits=self.visits.loc[np.asarray(mask, dtype=bool)].reset_index(drop=True))


def read_cohort(source: Source) -> Cohort:
    """Read a cohort from a file, a frame, or one or several cases. Raise one `UserError` if it has fatal problems.

    Args:
        source: a CSV or Excel file, a data frame, a mapping from column names to values, or a list of such mappings.
            Cases in memory need no subject or time: each is then another person's only visit.

    Example:
        >>> read_cohort({"Side": "left", "age": 61}).visits.loc[0, ["subject", "side", "time", "age"]].tolist()
        ['case-1', 'L', np.float64(0.0), '61']
    """
    cohort = inspect_cohort(source)
    raise_problems(cohort.problems)
    return replace(cohort, problems=[])


def inspect_cohort(source: Source) -> Cohort:
    """Read as much as can be read. The rows that cannot be placed are left out and named in `problems`."""
    if isinstance(source, str | Path):
        name = str(source)
        folder = Path(source).parent
        table = read_table(source, expected=["subject"])
    else:
        name = "the input"
        folder = Path()
        table = _with_subjects(as_table(source, name=name))
    if not len(table):
        raise UserError(f"{name} has no rows. Give one row for each visit.")
    table = table.rename(columns={"row": "row_"})
    unnamed = [column for column in table if column.startswith(UNNAMED)]
    times = [column for column in table if column in (*TIME_COLUMNS, *END_TIME_COLUMNS)]
    others = [column for column in table if column not in (*FIXED, STATUS, *times, *unnamed)]
    for column in others:
        table[column] = without_missing_codes(table[column])
    numeric = [*others, *(column for column in times if not column.endswith("date"))]
    table = plain_numbers(table, numeric).assign(row=table.index)

    subject, subject_problems = read_subjects(table, name)
    table["subject"] = subject
    side, side_problems = read_choice(table, "side", SIDES, name)
    split, split_problems = read_choice(table, "split", SPLITS, name)
    time, time_problems = visit_times(table, name)
    blank = pd.Series(index=table.index, dtype=TEXT)
    image = resolve_paths(table.get("image", blank), folder)
    site = one_spelling(without_missing_codes(table.get("site", blank))).fillna("")
    # A split is a fact about the person, which a form may record at one visit only.
    split = split.mask(split == "", split.mask(split == "").groupby(subject).transform("first").fillna(""))
    visits = table.assign(side=side, time=time.round(9), image=image, site=site, split=split)[[*FIXED, *others]]

    visits = visits.dropna(subset=VISIT)
    ends, end_problems = end_rows(table, visits, name)
    visits, repeats = merge_repeats(visits, name)
    problems = [*subject_problems, *side_problems, *split_problems, *time_problems, *end_problems, *repeats]
    problems += _sideless(visits, name)
    if len(ends):
        visits = pd.concat([visits, ends])
    if unnamed:
        message = f"{len(unnamed)} column(s) without a name are not used."
        problems.append(Problem(name, message=message, remedy="Name them in the header to use them.", fatal=False))
    return Cohort(name, visits.sort_values(VISIT, ignore_index=True), problems)


def _with_subjects(table: pd.DataFrame) -> pd.DataFrame:
    filled = table.dropna(axis="columns", how="all")
    if "subject" in filled:
        return table
    if len(table) > 1 and any(column in filled for column in TIME_COLUMNS):
        raise UserError("The cases have times but no 'subject'. Add it, to show which are visits of one person.")
    digits = len(str(len(table)))
    return table.assign(subject=pd.Series([f"case-{row:0{digits}}" for row in table.index], table.index, TEXT))


def _sideless(visits: pd.DataFrame, name: str) -> list[Problem]:
    blank = visits["side"] == ""
    unclear = visits[blank & visits["subject"].isin(visits["subject"][~blank])]
    remedy = "Write L or R. A value that holds for both sides goes in both rows."
    return at_rows(name, unclear, "side", "the side is blank, but other rows of this person have one.", remedy)
