"""Finding variables that give the future, or today's grade, away."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from monai_climat.data.cohort.labels import match_labels
from monai_climat.data.cohort.schema import Schema
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem

MAX_SERIES = 3000
FOLDS = 10
FEWEST_SURPRISES = 10
# The share of the errors that is left once the variable is known.
CERTAIN = 0.05
SUSPECT = 0.25
REMEDY = "Use only what is known at the time of a visit: name the other variables in --variables."


class Outcome(NamedTuple):
    """Something about the future: its name, the visits for which it is known, and its value at those."""

    name: str
    rows: np.ndarray
    values: np.ndarray
    is_grade: bool


class Leak(NamedTuple):
    """How well a variable tells an outcome. Worse leaks compare greater."""

    is_copy: bool
    errors_removed: float
    outcome: str


def find_leaks(
    cohort: Cohort, schema: Schema, *, horizons: Sequence[float] = (1, 2, 3, 4, 5), tolerance: float = 0.5
) -> list[Problem]:
    """Flag each variable that on its own foretells what today's grade cannot.

    The future is the next, last and worst later grade, the grade at each horizon, and whether each is worse than
    today's. Look-up tables are cross-validated by person. A variable is suspect if adding it to today's grade removes
    75% of the errors. It is fatal if it removes 95% of them without today's grade, for then it is a copy of a later
    grade. A variable that mirrors today's grade removes none, however strong a predictor it is. It
    earns a warning of its own, since it gives a hidden grade away.

    Args:
        cohort: the visits to search, without the test split.
        schema: the targets and variables.
        horizons: the years ahead at which grades are compared.
        tolerance: how many years a visit may lie from a horizon.
    """
    series_ids = cohort.series_ids
    cohort = cohort.select(series_ids % (series_ids.max(initial=0) // MAX_SERIES + 1) == 0)
    grades = schema.grades(cohort)
    values = pd.DataFrame(schema.values(cohort), columns=schema.columns[len(schema.targets) :])
    labels = match_labels(cohort, grades, horizons, tolerance)
    folds = pd.factorize(cohort.visits["subject"])[0] % FOLDS
    bins = {column: _bins(values[column].to_numpy()) for column in values}

    worst: dict[str, Leak] = {}
    for position, target in enumerate(schema.targets):
        for outcome in _outcomes(target, cohort.series_ids, labels[:, position], horizons):
            for column, leak in _leaks(outcome, grades[:, position], bins, folds):
                worst[column] = max(leak, worst.get(column, leak))

    problems = []
    for column, leak in worst.items():
        message = (
            f"this variable {'gives' if leak.is_copy else 'may give'} the future away: it tells {leak.outcome}, "
            f"removing {leak.errors_removed:.0%} of the errors made from today's grade."
        )
        problems.append(Problem(cohort.name, None, column, "", message, REMEDY, fatal=leak.is_copy))
    for column in _follow_up_lengths(cohort, values):
        message = "this variable may give the future away: it tells how long the person will be followed."
        remedy = f"{REMEDY} If it is the end of follow-up, name the column 'end_time'."
        problems.append(Problem(cohort.name, None, column, "", message, remedy, fatal=False))
    for target, today in zip(schema.targets, grades.T, strict=True):
        graded = (today >= 0) & (today < len(schema.classes[target]) - len(schema.final_states[target]))
        for column in values:
            known = graded & values[column].notna().to_numpy()
            if _defines(values[column].to_numpy()[known], today[known], folds[known]):
                message = f"this variable defines today's {target}, so the grade is never really hidden from the model."
                remedy = "Keep it for forecasting. Leave it out to learn how well the other inputs tell the grade."
                problems.append(Problem(cohort.name, None, column, "", message, remedy, fatal=False))
    return problems


def _defines(values: np.ndarray, grades: np.ndarray, folds: np.ndarray) -> bool:
    """Whether the grades are, all but a few, the values cut at thresholds or under other names."""
    surprises = len(grades) - np.bincount(grades, minlength=1).max()
    if surprises < FEWEST_SURPRISES:
        return False
    errors = [np.count_nonzero(_look_up(_bins(values), grades, folds, unseen=0) != grades)]
    for direction in (1, -1):
        order = np.lexsort([-grades, direction * values])  # Ties are put in the wrong order, so that they never help.
        errors.append(np.count_nonzero(grades[order] != np.sort(grades)))
    return bool(min(errors) <= CERTAIN * surprises)


def _outcomes(target: str, series_ids: np.ndarray, labels: np.ndarray, horizons: Sequence[float]) -> Iterator[Outcome]:
    graded = np.flatnonzero(labels[:, 0] >= 0)
    today = pd.Series(labels[graded, 0])
    series = pd.Series(series_ids[graded])
    following = today.groupby(series).shift(-1)
    later = {
        f"the next visit's {target}": following,
        f"the last visit's {target}": today.groupby(series).transform("last").where(following.notna()),
        f"the worst later {target}": following[::-1].groupby(series).cummax()[::-1],
    }
    for slot, years in enumerate(horizons, start=1):
        later[f"the {target} after {years:g} year(s)"] = pd.Series(labels[graded, slot])
    is_first = ~series.duplicated().to_numpy()
    for name, grades in later.items():
        future = grades.fillna(-1).to_numpy(np.int64)
        worse = (future > labels[graded, 0]).astype(np.int64)
        # A column such as "progressor" is about the first visit only.
        for known in (future >= 0, (future >= 0) & is_first):
            if known.any():
                yield Outcome(name, graded[known], future[known], is_grade=True)
                yield Outcome(f"whether {name} is worse", graded[known], worse[known], is_grade=False)


def _leaks(
    outcome: Outcome, grades: np.ndarray, bins: dict[str, np.ndarray], folds: np.ndarray
) -> Iterator[tuple[str, Leak]]:
    """The columns that remove most of the errors which are made in guessing an outcome from today's grade."""
    today = grades[outcome.rows]
    folds = folds[outcome.rows]
    guess = _look_up(today, outcome.values, folds, unseen=today if outcome.is_grade else 0)
    errors = np.count_nonzero(guess != outcome.values)
    if errors < max(FEWEST_SURPRISES, 0.02 * len(today)):
        return

    def share_left(cells: np.ndarray) -> float:
        return float(np.count_nonzero(_look_up(cells, outcome.values, folds, guess) != outcome.values) / errors)

    for column, binned in bins.items():
        cells = binned[outcome.rows]
        alone = share_left(cells) if outcome.is_grade else 1.0
        left = min(alone, share_left(cells * (today.max() + 1) + today))
        if left + 2 / errors <= SUSPECT:  # Two errors more, so that a few lucky guesses do not count.
            yield column, Leak(alone <= CERTAIN, 1 - left, outcome.name)


def _bins(values: np.ndarray) -> np.ndarray:
    """A small whole number for each value; 0 for a missing one, since a blank can tell as much as a value."""
    known = ~np.isnan(values)
    edges = np.unique(values[known])
    count = int(np.clip(np.sqrt(len(values)), 8, 24))
    if len(edges) > count:
        edges = np.unique(np.quantile(values[known], np.arange(1, count + 1) / count))
    return np.where(known, np.searchsorted(edges, values) + 1, 0)


def _look_up(cell: np.ndarray, outcome: np.ndarray, fold: np.ndarray, unseen: np.ndarray | int) -> np.ndarray:
    """For each row, the most frequent outcome in its cell among the other folds' rows."""
    shape = (FOLDS, cell.max() + 1, outcome.max() + 1)
    counts = np.bincount(np.ravel_multi_index((fold, cell, outcome), shape), minlength=np.prod(shape)).reshape(shape)
    others = counts.sum(axis=0) - counts
    return np.where(others.any(axis=2)[fold, cell], others.argmax(axis=2)[fold, cell], unseen)


def _follow_up_lengths(cohort: Cohort, values: pd.DataFrame) -> list[str]:
    """The variables that at a person's first visit rank people by how long they stay, such as a survival time."""
    times = cohort.visits.groupby("subject")["time"]
    first = values.iloc[times.idxmin().to_numpy()].reset_index(drop=True)
    span = (times.max() - times.min()).reset_index(drop=True)
    pairs = {column: pd.concat([first[column], span], axis="columns") for column in first}
    return [column for column, pair in pairs.items() if abs(pair.corr("spearman", 30).to_numpy()[0, 1]) > 0.85]
