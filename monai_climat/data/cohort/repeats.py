"""Several rows for one visit: merging those that agree, and explaining those that do not."""

import re

import numpy as np
import pandas as pd

from monai_climat.data.problems import Problem
from monai_climat.data.tables.cells import each, label

VISIT = ["subject", "side", "time"]

_TIME_NAME = re.compile(r"date|time|year|month|week|day|event|visit|wave|exam|dt$")
_SIDE_NAME = re.compile(r"side|eye|knee|hip|lateral")


def merge_repeats(visits: pd.DataFrame, file: str) -> tuple[pd.DataFrame, list[Problem]]:
    """Keep one row for each subject, side and time.

    Rows that repeat each other, or fill each other's blanks as REDCap's forms do, are merged with a notice. Rows that
    disagree are fatal.
    """
    repeats = visits[visits.duplicated(VISIT, keep=False)]
    if repeats.empty:
        return visits, []
    columns = [column for column in visits if column not in (*VISIT, "row")]
    visit_ids = repeats.groupby(VISIT).ngroup()
    cells = repeats[columns].mask(repeats[columns] == "")
    labels = cells.apply(lambda column: each(column, str if column.name == "image" else label))
    differs = labels.notna() & (labels != labels.groupby(visit_ids).transform("first"))
    conflicts = differs.any(axis="columns")

    merged = visits.drop_duplicates(VISIT)
    merged.update(cells.groupby(visit_ids).transform("first"))
    if conflicts.sum() > max(3, 0.2 * len(merged)):
        return merged, [_missing_column(visits, file, int(conflicts.sum()))]

    first_rows = repeats["row"].groupby(visit_ids).transform("first")
    disputed = differs.idxmax(axis="columns").where(conflicts, "")
    report = np.column_stack([repeats["row"], repeats["subject"], first_rows, disputed])[visit_ids.duplicated()]
    problems = []
    for row, subject, first_row, column in report:
        message = f"this is a duplicate of the visit in row {first_row} (same subject, side and time)"
        if column:
            message += f" but disagrees with it on {column!r}."
            remedy = "Keep one row, or tell them apart with a column 'time', 'date' or 'side'."
        else:
            message += " and is merged with it."
            remedy = "Give each visit one row to silence this notice."
        problems.append(Problem(file, int(row), "subject", subject, message, remedy, fatal=bool(column)))
    return merged, problems


def _missing_column(visits: pd.DataFrame, file: str, count: int) -> Problem:
    """So many rows disagree that the column which tells them apart must be absent, or have another name."""

    def candidates(name: re.Pattern[str]) -> list[str]:
        visit_count = len(visits.drop_duplicates(VISIT))
        named = [column for column in visits if column not in VISIT and name.search(column)]
        return [column for column in named if len(visits.drop_duplicates([*VISIT, column])) > visit_count]

    if visits["time"].nunique() == 1:
        message = "people have several rows, but no column 'time' or 'date' says when each visit was."
    else:
        message = f"{count:,} rows disagree with another that has the same subject, side and time."
    remedy = "Add a column 'time' (years since the first visit), 'date' or 'side', or keep one row for each visit."
    if found := candidates(_SIDE_NAME):
        remedy = f"If {found[0]!r} holds the side, rename it to 'side'."
    if visits["time"].nunique() == 1 and (found := candidates(_TIME_NAME)):
        remedy = f"If {found[0]!r} holds dates, rename it to 'date'. Otherwise work out from it a 'time' in years."
    return Problem(file, message=message, remedy=remedy)
