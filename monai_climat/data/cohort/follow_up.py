"""The end of each person's follow-up, where a table gives it in columns rather than as a row."""

import re

import numpy as np
import pandas as pd

from monai_climat.data.cohort.times import DAYS_A_YEAR, LONGEST_FOLLOW_UP, PER_YEAR, read_years
from monai_climat.data.problems import Problem, at_rows
from monai_climat.data.tables.cells import NUMBER, each, label, without_missing_codes

STATUS = "end_status"
END_TIME_COLUMNS = tuple(f"end_{name}" for name in PER_YEAR)
CENSORED = "censored"
# By so many years an end may lie before the last visit, since either time may have been rounded.
ROUNDING = 0.05

_STILL_FREE = re.compile(r"0|no|none|alive|living|censor(ed)?|lost( to follow.?up)?|ltfu|withdrawn|drop(ped)?.?out")


def end_rows(table: pd.DataFrame, visits: pd.DataFrame, file: str) -> tuple[pd.DataFrame, list[Problem]]:
    """A row for the end of each series' follow-up, and the problems.

    Args:
        table: the table as it was read, with the columns `end_status` and one of `END_TIME_COLUMNS`.
        visits: its rows with their subject, side and time worked out, under the same index.
        file: the table's name.

    Returns:
        Rows without grades or variables, whose `end_status` is "censored" or the name of a final state.
    """
    table = table.loc[visits.index]
    statuses, problems = _read_statuses(table, file)
    column = next((name for name in END_TIME_COLUMNS if name in table and table[name].notna().any()), None)
    if column is None or (column == "end_date" and "date" not in table):
        if column is None and (statuses.dropna() == CENSORED).all():
            return visits[:0], problems
        message = "nothing says when follow-up ended, counted from the visits."
        remedy = "Give 'end_time' in years since the first visit, or 'end_date' together with each visit's 'date'."
        return visits[:0], [Problem(file, None, column or STATUS, "", message, remedy)]
    years, unread = read_years(table, file, column, PER_YEAR[column.removeprefix("end_")])
    if column == "end_date":
        years += visits["time"].to_numpy() - read_years(table, file, "date", DAYS_A_YEAR)[0]
    problems += unread

    rows = visits[["subject", "side", "time", "site", "split", "row"]].assign(end=years, status=statuses)
    series = rows.groupby(["subject", "side"])
    end = series["end"].transform("first")
    status = series["status"].transform("first").fillna(CENSORED)
    last_visit = series["time"].transform("max")
    is_last = rows["time"] == last_visit

    def refuse(faulty: pd.Series, name: str, message: str, remedy: str) -> None:
        problems.extend(at_rows(file, table[faulty], name, message, remedy) if faulty.any() else [])

    message = "this differs from an earlier row of the same person and side."
    remedy = "Write the same end of follow-up in each of their rows, or in only one."
    refuse((rows["end"] - end).abs() > ROUNDING, column, message, remedy)
    refuse(statuses.notna() & (each(statuses, label) != each(status, label)), STATUS, message, remedy)
    refuse(is_last & end.isna() & (status != CENSORED), column, "this final state has no time.", "Fill it in.")
    remedy = "Correct it. It counts from the first visit, as 'time' does."
    refuse(is_last & (end < last_visit - ROUNDING), column, "follow-up ends before this visit.", remedy)
    too_late = end - series["time"].transform("min") > LONGEST_FOLLOW_UP
    if column == "end_time" and end.median() > 5 * last_visit.max() > 0:
        too_late = end == end.max()
    remedy = "Check it. For another unit, name the column 'end_time_months' or 'end_time_days'; else 'end_time_years'."
    refuse(is_last & too_late, column, "this is so long after the visits that it may not be in years.", remedy)

    # A final state on the day of a visit comes after it. Censoring on that day adds nothing.
    time = np.maximum(end, last_visit + 1 / DAYS_A_YEAR)
    needed = is_last & end.notna() & ((status != CENSORED) | (end >= time))
    ends = rows.assign(time=time.round(9), image="", **{STATUS: status})[needed]
    return ends.drop(columns=["end", "status"]).drop_duplicates(["subject", "side"]), problems


def _read_statuses(table: pd.DataFrame, file: str) -> tuple[pd.Series, list[Problem]]:
    """Each row's status: `CENSORED`, the name of a state, or NaN."""
    if STATUS not in table:
        return pd.Series(np.nan, table.index, object), []
    cells = without_missing_codes(table[STATUS])
    is_free = each(cells, lambda text: bool(_STILL_FREE.fullmatch(label(text))), missing=False, dtype=bool)
    is_code = each(cells, lambda text: bool(NUMBER.fullmatch(text)), missing=False, dtype=bool) & ~is_free
    remedy = "Write 'censored', or the name of the final state, such as 'dead'."
    problems = at_rows(file, table[is_code], STATUS, "a code does not say how follow-up ended.", remedy)
    return cells.mask(is_free, CENSORED).mask(is_code), problems
