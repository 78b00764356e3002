"""The time of each visit in years, from a column of times or of dates."""

import re

import numpy as np
import pandas as pd

from monai_climat.data.problems import Problem, at_rows
from monai_climat.data.tables.cells import TEXT, to_numbers, why_no_number

DAYS_A_YEAR = 365.25
PER_YEAR = {"time": 1.0, "time_years": 1.0, "time_months": 12.0, "time_days": DAYS_A_YEAR, "date": DAYS_A_YEAR}
TIME_COLUMNS = tuple(PER_YEAR)
LONGEST_FOLLOW_UP = 90

_CLOCK = re.compile(r"[ T]\d{1,2}:\d\d.*$")
_PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d%b%Y", "%Y %b %d")


def visit_times(table: pd.DataFrame, file: str) -> tuple[np.ndarray, list[Problem]]:
    """Years for each row, NaN where unreadable. Without any column of times or dates every visit is at 0."""
    column = next((name for name in TIME_COLUMNS if name in table and table[name].notna().any()), None)
    if column is None:
        return np.zeros(len(table)), []
    blank = table[column].isna()
    problems = at_rows(file, table[blank], column, "the cell is blank.", "Fill it in, or remove the row.")
    values, unread = read_days(table, file) if column == "date" else _numbers(table, column, file)
    since = values - pd.Series(values).groupby(table["subject"].to_numpy()).transform("min").to_numpy()
    years = (since if column == "date" else values) / PER_YEAR[column]
    message = f"this is more than {LONGEST_FOLLOW_UP} years after the person's first visit."
    remedy = "Check it and the person's other visits. Write a date's year with four digits."
    late = at_rows(file, table[since / PER_YEAR[column] > LONGEST_FOLLOW_UP], column, message, remedy)
    return years, problems + unread + ((column == "time" and _other_unit(table, years, file)) or late)


def _numbers(table: pd.DataFrame, column: str, file: str) -> tuple[np.ndarray, list[Problem]]:
    numbers = to_numbers(table[column])
    words = table.loc[np.isnan(numbers) & table[column].notna(), ["row", column]]
    remedy = "Write the time since the first visit as a plain number. A column of dates must be named 'date'."
    return numbers, [Problem(file, row, column, cell, why_no_number(cell), remedy) for row, cell in words.to_numpy()]


def _other_unit(table: pd.DataFrame, years: np.ndarray, file: str) -> list[Problem]:
    """Refuse a `time` that may be in months or days. An `age` that advances with the visits settles it."""
    age = to_numbers(table["age"]) if "age" in table else np.nan
    visits = pd.DataFrame({"person": pd.factorize(table["subject"])[0], "time": years, "age": age, "row": table["row"]})
    visits = visits.dropna(subset="time").sort_values(["person", "time", "age"]).drop_duplicates(["person", "time"])
    steps = visits.groupby("person")["time"].diff().dropna()
    if steps.empty:
        return []
    since = visits["time"] - visits.groupby("person")["time"].transform("first")
    aged = visits.dropna(subset="age").groupby("person")[["time", "age"]]
    change = aged.last() - aged.first()
    ageing = (change["age"] / change["time"]).dropna()
    pace = ageing.median() if len(ageing) else 0.0
    if pace > 0:
        doubtful, reason = pace < 0.15, f"'age' grows by only {pace:.2g} for each unit of it"
    else:
        scheduled = steps.median() > 5.75 or (steps % 3 == 0).all()
        doubtful = since.max() > 45 or (since.max() >= 12 and scheduled)
        reason = f"visits are typically {steps.median():.3g} apart and span up to {since.max():.4g}"
    if not doubtful:
        return []
    message = f"'time' must be in years but looks like months or days: {reason}."
    remedy = "Rename the column to 'time_months', 'time_days' or, if it is in years, 'time_years'."
    return at_rows(file, table.loc[[since.idxmax()]], "time", message, remedy)


def read_days(table: pd.DataFrame, file: str, column: str = "date") -> tuple[np.ndarray, list[Problem]]:
    """Dates as days since 1970. For dates such as 03/04/2020, the whole column must show which part is the month."""
    codes, distinct = pd.factorize(table[column])
    text = pd.Series(distinct, dtype=TEXT).str.replace(_CLOCK, "", regex=True)
    words = text.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", regex=True)
    words = words.str.replace(r"(?<=\d)(st|nd|rd|th)\b", "", regex=True).str.replace(r"[\s/.,-]+", " ", regex=True)
    serial = pd.to_numeric(text.str.extract(r"^(\d{5})(?:[.,]\d+)?$")[0]) - 25569  # Excel's count of days.
    plain = _parse(words, _PLAIN_DATES).fillna(serial)
    day_first = plain.fillna(_parse(words, ("%d %m %Y", "%d %m %y")))
    month_first = plain.fillna(_parse(words.mask(text.str.contains(".", regex=False)), ("%m %d %Y", "%m %d %y")))
    best = day_first if day_first.count() >= month_first.count() else month_first
    days, by_day, by_month = (np.append(read.to_numpy(float), np.nan)[codes] for read in (best, day_first, month_first))
    remedy = "Write the dates as year-month-day, such as 2020-04-03."
    unread = table[np.isnan(days) & (codes >= 0)]
    problems = at_rows(file, unread, column, "this is no date, or day and month are in another order.", remedy)
    if day_first.count() == month_first.count():
        message = "the dates are ambiguous: nothing in the column shows whether the day or the month comes first."
        problems += at_rows(file, table[np.abs(by_day - by_month) > 0][:1], column, message, remedy)
    year_first = _parse(words.where(text.str.fullmatch(r"\d\d-\d\d-\d\d")), ("%y %m %d",))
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
