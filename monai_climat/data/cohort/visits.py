"""The cohort table: one row for each visit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from monai_climat.data.cohort.identifiers import SIDES, SPLITS, one_spelling, read_choice, read_subjects
from monai_climat.data.cohort.times import TIME_COLUMNS, visit_times
from monai_climat.data.problems import Problem, at_rows, raise_problems
from monai_climat.data.tables.cells import TEXT, each, label, plain_numbers
from monai_climat.data.tables.table import UNNAMED, as_table, read_table, resolve_paths
from monai_climat.errors import UserError

VISIT = ["subject", "side", "time"]
FIXED = [*VISIT, "image", "site", "split", "row"]

Source: TypeAlias = str | Path | pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class Cohort:
    """Visits sorted by subject, side and time.

    `visits` has the columns subject, side ("L", "R" or ""), time (years), image (absolute path or ""), site, split
    ("train", "val", "test" or "") and row (as the user sees it), then the table's other `columns` as text or NaN.
    `problems` are those met while reading.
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
        return [column for column in self.visits if column not in FIXED]

    @property
    def tracks(self) -> np.ndarray:
        """For each visit, the number of the knee, eye or person that it follows. A track's visits are adjacent."""
        subject, side = (self.visits[column].to_numpy(object) for column in ("subject", "side"))
        starts = (subject[1:] != subject[:-1]) | (side[1:] != side[:-1])
        return np.concatenate([[0], np.cumsum(starts)])[: len(self)]

    def select(self, mask: Any) -> "Cohort":
        """The visits where a boolean mask is true."""
        return replace(self, visits=self.visits.loc[np.asarray(mask, dtype=bool)].reset_index(drop=True))


def read_cohort(source: Source) -> Cohort:
    """Read a cohort from a file, a frame, or one or several cases. Raise one `UserError` if it has fatal problems.

    Cases in memory need no subject or time: each is then another person's only visit.

    >>> read_cohort({"Side": "left", "age": 61}).visits.loc[0, ["subject", "side", "time", "age"]].tolist()
    ['case-1', 'L', np.float64(0.0), '61']
    """
    cohort = inspect_cohort(source)
    raise_problems(cohort.problems)
    return replace(cohort, problems=[])


def inspect_cohort(source: Source) -> Cohort:
    """Read as much as can be read. The rows that cannot be placed are left out and named in `problems`."""
    if isinstance(source, str | Path):
        name, folder, table = str(source), Path(source).parent, read_table(source, expected=["subject"])
    else:
        name, folder = "the input", Path()
        table = _with_subjects(as_table(source, name=name))
    if not len(table):
        raise UserError(f"{name} has no rows. Give one row for each visit.")
    table = table.rename(columns={"row": "row_"})
    unnamed = [column for column in table if column.startswith(UNNAMED)]
    others = [column for column in table if column not in (*FIXED, *TIME_COLUMNS, *unnamed)]
    times = [column for column in TIME_COLUMNS if column in table and column != "date"]
    table = plain_numbers(table, [*others, *times]).assign(row=table.index)

    subject, subject_problems = read_subjects(table, name)
    table["subject"] = subject
    side, side_problems = read_choice(table, "side", SIDES, name)
    split, split_problems = read_choice(table, "split", SPLITS, name)
    time, time_problems = visit_times(table, name)
    blank = pd.Series(index=table.index, dtype=TEXT)
    image, site = resolve_paths(table.get("image", blank), folder), one_spelling(table.get("site", blank)).fillna("")
    visits = table.assign(side=side, time=time.round(9), image=image, site=site, split=split)[[*FIXED, *others]]

    visits, repeats = _merge_repeats(visits.dropna(subset=VISIT), name)
    problems = [*subject_problems, *side_problems, *split_problems, *time_problems, *repeats, *_sideless(visits, name)]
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


def _merge_repeats(visits: pd.DataFrame, name: str) -> tuple[pd.DataFrame, list[Problem]]:
    """Keep one row for each visit. Exact repeats earn a notice; rows that disagree are fatal."""
    repeats = visits[visits.duplicated(VISIT, keep=False)]
    if repeats.empty:
        return visits, []
    columns = [column for column in visits if column not in (*VISIT, "row")]
    cells = np.stack([each(repeats[column], str if column == "image" else label) for column in columns], axis=1)
    rows = repeats["row"].to_numpy()
    first = repeats.assign(row=np.arange(len(rows))).groupby(VISIT)["row"].transform("first").to_numpy()
    differs = cells != cells[first]
    subjects = repeats["subject"].tolist()
    problems = []
    for index in np.flatnonzero(first != np.arange(len(rows))):
        message = f"this is a duplicate of the visit in row {rows[first[index]]} (same subject, side and time)"
        if fatal := bool(differs[index].any()):
            message += f" but disagrees with it on {columns[differs[index].argmax()]!r}."
            remedy = "Keep one row, or tell them apart with a column 'time', 'date' or 'side'."
        else:
            message += " and is counted once."
            remedy = "Remove it to silence this notice."
        problems.append(Problem(name, int(rows[index]), "subject", subjects[index], message, remedy, fatal))
    return visits.drop_duplicates(VISIT), problems


def _sideless(visits: pd.DataFrame, name: str) -> list[Problem]:
    blank = visits["side"] == ""
    unclear = visits[blank & visits["subject"].isin(visits["subject"][~blank])]
    remedy = "Write L or R. A value that holds for both sides goes in both rows."
    return at_rows(name, unclear, "side", "the side is blank, but other rows of this person have one.", remedy)
