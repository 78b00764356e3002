"""The time of each visit in years, from a column of times or of dates."""

import numpy as np
import pandas as pd

from monai_climat.data.cohort.dates import read_days
from monai_climat.data.problems import Problem, at_rows
from monai_climat.data.tables.cells import to_numbers, why_no_number

DAYS_A_YEAR = 365.25
PER_YEAR = {"time": 1.0, "time_years": 1.0, "time_months": 12.0, "time_days": DAYS_A_YEAR, "date": DAYS_A_YEAR}
TIME_COLUMNS = tuple(PER_YEAR)
LONGEST_FOLLOW_UP = 90


def visit_times(table: pd.DataFrame, file: str) -> tuple[np.ndarray, list[Problem]]:
    """Years for each row, NaN where unreadable, and the problems.

    The first of `TIME_COLUMNS` that the table fills is used, and any others must agree with it. Without one, every
    visit is at time 0.
    """
    filled = [name for name in TIME_COLUMNS if name in table and table[name].notna().any()]
    if not filled:
        return np.zeros(len(table)), []
    column, *others = filled
    years, problems = read_years(table, file, column, PER_YEAR[column])
    problems += at_rows(
        file, table[table[column].isna()], column, "the cell is blank.", "Fill it in, or remove the row."
    )
    elapsed = _since_first(years, table)

    doubts = [problem for other in others for problem in _disagreement(table, file, years, column, other)]
    if column == "time" and not doubts:
        doubts = _other_unit(table, file, years)
    if not any(problem.fatal for problem in doubts):
        message = f"this is more than {LONGEST_FOLLOW_UP} years after the person's first visit."
        remedy = "Check it and the person's other visits. Write a date's year with four digits."
        doubts += at_rows(file, table[elapsed > LONGEST_FOLLOW_UP], column, message, remedy)
    return (elapsed if column == "date" else years), problems + doubts


def read_years(table: pd.DataFrame, file: str, column: str, per_year: float) -> tuple[np.ndarray, list[Problem]]:
    """A column of times in years, and its problems. Dates count from 1970."""
    if column.endswith("date"):
        days, problems = read_days(table, file, column)
        return days / per_year, problems
    numbers = to_numbers(table[column])
    words = table.loc[np.isnan(numbers) & table[column].notna(), ["row", column]]
    remedy = "Write the time since the first visit as a plain number. A column of dates must be named 'date'."
    problems = [Problem(file, row, column, cell, why_no_number(cell), remedy) for row, cell in words.to_numpy()]
    return numbers / per_year, problems


def _since_first(years: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    return years - pd.Series(years).groupby(table["subject"].to_numpy()).transform("min").to_numpy()


def _disagreement(table: pd.DataFrame, file: str, years: np.ndarray, column: str, other: str) -> list[Problem]:
    """Compare two columns of times. One may hold the scheduled time, so they need only agree roughly."""
    other_years, _ = read_years(table, file, other, PER_YEAR[other])
    known = ~np.isnan(years + other_years)
    rows = table[known]
    elapsed = _since_first(years[known], rows)
    other_elapsed = _since_first(other_years[known], rows)
    gaps = np.abs(elapsed - other_elapsed)
    disagrees = gaps > 0.25 + 0.1 * elapsed
    if disagrees.sum() <= 0.1 * np.count_nonzero(elapsed + other_elapsed):
        message = f"this disagrees with '{other}', which is not used."
        return at_rows(file, rows[disagrees], column, message, "Check both cells.", fatal=False)
    worst = int(gaps.argmax())
    message = (
        f"'{column}' and '{other}' disagree at {disagrees.sum():,} visits: this one is {elapsed[worst]:.3g} years "
        f"after the first by '{column}', but {other_elapsed[worst]:.3g} by '{other}'."
    )
    remedy = f"Remove the column that is wrong. If '{column}' holds visit numbers, that is the one."
    return at_rows(file, rows.iloc[[worst]], column, message, remedy)


def _other_unit(table: pd.DataFrame, file: str, years: np.ndarray) -> list[Problem]:
    """Refuse a `time` that may be in months, days or visit numbers. An `age` that advances with it settles the unit."""
    age = to_numbers(table["age"]) if "age" in table else np.nan
    visits = pd.DataFrame({"person": pd.factorize(table["subject"])[0], "time": years, "age": age}, table.index)
    visits = visits.dropna(subset="time").sort_values(["person", "time", "age"]).drop_duplicates(["person", "time"])
    steps = visits.groupby("person")[["time", "age"]].diff().dropna(subset="time")
    if steps.empty:
        return []
    elapsed = visits["time"] - visits.groupby("person")["time"].transform("first")
    aged = visits.dropna(subset="age").groupby("person")[["time", "age"]]
    change = aged.last() - aged.first()
    ageing = (change["age"] / change["time"]).dropna()
    if len(ageing) and ageing.median() > 0:
        counts_visits = len(ageing) >= 10 and (steps["time"] % 1 == 0).all() and not (steps["age"] < 0).any()
        doubtful = ageing.median() < 0.15 or (counts_visits and not 0.7 < ageing.mean() < 1.4)
        reason = f"'age' grows by {ageing.mean():.2g} for each unit of it"
    else:
        scheduled = steps["time"].median() > 5.75 or (steps["time"] % 3 == 0).all()
        doubtful = elapsed.max() > 45 or (elapsed.max() >= 12 and scheduled)
        reason = f"visits are typically {steps['time'].median():.3g} apart and span up to {elapsed.max():.4g}"
    if not doubtful:
        return []
    message = f"'time' must be in years but looks like months, days or visit numbers: {reason}."
    remedy = "Rename the column to 'time_months', 'time_days' or, if it is in years, 'time_years'; or give a 'date'."
    return at_rows(file, table.loc[[elapsed.idxmax()]], "time", message, remedy)
