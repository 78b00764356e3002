"""Reading a column of dates, however a spreadsheet or a statistics program wrote them."""

import re

import numpy as np
import pandas as pd

from monai_climat.data.problems import Problem, at_rows
from monai_climat.data.tables.cells import TEXT

_CLOCK = re.compile(r"[ T:]\d{1,2}:\d\d.*$")
_UNAMBIGUOUS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d%b%Y", "%d%b%y", "%Y %b %d")
_EXCEL_1970 = 25569  # Excel's number for 1 January 1970.


def read_days(table: pd.DataFrame, file: str, column: str = "date") -> tuple[np.ndarray, list[Problem]]:
    """Dates as days since 1970, NaN where blank or unreadable, and the problems.

    For dates such as 03/04/2020, the whole column must show which part is the month.
    """
    codes, distinct = pd.factorize(table[column])
    text = pd.Series(distinct, dtype=TEXT).str.replace(_CLOCK, "", regex=True)
    words = text.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", regex=True)
    words = words.str.replace(r"(?<=\d)(st|nd|rd|th)\b", "", regex=True).str.replace(r"[\s/.,-]+", " ", regex=True)
    serial = pd.to_numeric(text.str.extract(r"^(\d{5})(?:[.,]\d+)?$")[0]) - _EXCEL_1970
    plain = _parse(words, _UNAMBIGUOUS).fillna(serial)
    day_first = plain.fillna(_parse(words, ("%d %m %Y", "%d %m %y")))
    dotted = text.str.contains(".", regex=False)  # Dates with dots always have the day first.
    month_first = plain.fillna(_parse(words.mask(dotted), ("%m %d %Y", "%m %d %y")))
    year_first = _parse(words.where(text.str.fullmatch(r"\d\d-\d\d-\d\d")), ("%y %m %d",))

    def by_row(reading: pd.Series) -> np.ndarray:
        return np.append(reading.to_numpy(float), np.nan)[codes]

    days = by_row(day_first if day_first.count() >= month_first.count() else month_first)
    remedy = "Write the dates as year-month-day, such as 2020-04-03."
    unread = table[np.isnan(days) & (codes >= 0)]
    problems = at_rows(file, unread, column, "this is no date, or day and month are in another order.", remedy)
    if day_first.count() == month_first.count():
        message = "the dates are ambiguous: nothing in the column shows whether the day or the month comes first."
        problems += at_rows(file, table[np.abs(by_row(day_first - month_first)) > 0][:1], column, message, remedy)
    if not problems and year_first.count() == len(text):
        message = "the dates are ambiguous: nothing in the column shows whether the year comes first or last."
        problems += at_rows(file, table[codes >= 0][:1], column, message, remedy)
    return days, problems


def _parse(words: pd.Series, formats: tuple[str, ...]) -> pd.Series:
    days = pd.Series(np.nan, index=words.index)
    for form in formats:
        dates = pd.to_datetime(words[days.isna()], format=form, errors="coerce").dt.as_unit("s")
        days = days.fillna((dates - pd.Timestamp(0).as_unit("s")).dt.days)
    return days
