"""Finding variables that give the future away."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from monai_climat.data.cohort.labels import match_labels
from monai_climat.data.cohort.schema import Schema
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem

MAX_TRACKS = 3000
FOLDS = 10
FEWEST_SURPRISES = 10
# The share of the errors left once the variable is known.
CERTAIN, SUSPECT = 0.05, 0.25
REMEDY = "Use only what is known at the time of a visit: name the other variables in --variables."


def find_leaks(
    cohort: Cohort, schema: Schema, *, horizons: Sequence[float] = (1, 2, 3, 4, 5), tolerance: float = 0.5
) -> list[Problem]:
    """Flag each variable that on its own foretells what today's grade cannot.

    The future is the next, last and worst later grade, the grade at each horizon, and whether each is worse than
    today's. Look-up tables are cross-validated by person. A variable is suspect if adding it to today's grade removes
    75% of the errors. It is fatal if it removes 95% of them without today's grade, for then it is a copy of a later
    grade. A variable that mirrors today's grade removes none, however strong a predictor it is.
    """
    tracks = cohort.tracks
    if len(cohort) and tracks[-1] >= MAX_TRACKS:
        cohort = cohort.select(tracks % (tracks[-1] // MAX_TRACKS + 1) == 0)
        tracks = cohort.tracks
    grades, values = schema.grades(cohort), schema.values(cohort)
    labels = match_labels(cohort, grades, horizons, tolerance)
    folds = pd.factorize(cohort.visits["subject"])[0] % FOLDS
    columns = schema.columns[len(schema.targets) :]
    bins = [_bins(column) for column in values.T]

    worst: dict[str, tuple[bool, float, str]] = {}
    for position, target in enumerate(schema.targets):
        for what, rows, future, is_grade in _futures(tracks, labels[:, position], horizons):
            today, fold = grades[rows, position], folds[rows]
            guess = _look_up(today, future, fold, unseen=today if is_grade else 0)
            errors = np.count_nonzero(guess != future)
            if errors < max(FEWEST_SURPRISES, 0.02 * len(rows)):
                continue
            for column, binned in zip(columns, bins, strict=True):
                cell = binned[rows]
                both = np.count_nonzero(_look_up(cell * (today.max() + 1) + today, future, fold, guess) != future)
                alone = np.count_nonzero(_look_up(cell, future, fold, guess) != future) if is_grade else errors
                left = min(both, alone)
                if left + 2 <= SUSPECT * errors:  # Two more, so that a few lucky guesses do not count.
                    finding = (bool(alone / errors <= CERTAIN), 1 - left / errors, what.format(target))
                    worst[column] = max(finding, worst.get(column, finding), key=lambda found: found[:2])

    problems = []
    for column, (fatal, share, what) in worst.items():
        message = f"this variable {'gives' if fatal else 'may give'} the future away: it tells {what}, removing "
        message += f"{share:.0%} of the errors made from today's grade."
        problems.append(Problem(cohort.name, None, column, "", message, REMEDY, fatal))
    for column in _follow_up_lengths(cohort, values, columns):
        message = "this variable may give the future away: it tells how long the person will be followed."
        problems.append(Problem(cohort.name, None, column, "", message, REMEDY, fatal=False))
    return problems


def _futures(
    tracks: np.ndarray, labels: np.ndarray, horizons: Sequence[float]
) -> Iterator[tuple[str, np.ndarray, np.ndarray, bool]]:
    """Each outcome: its name, the visits that have it, its value there, and whether it is a grade."""
    graded = np.flatnonzero(labels[:, 0] >= 0)
    today, track = pd.Series(labels[graded, 0]), pd.Series(tracks[graded])
    following = today.groupby(track).shift(-1)
    later = {
        "the next visit's {}": following,
        "the last visit's {}": today.groupby(track).transform("last").where(following.notna()),
        "the worst later {}": following[::-1].groupby(track).cummax()[::-1],
        **{f"the {{}} after {years:g} year(s)": labels[graded, slot] for slot, years in enumerate(horizons, start=1)},
    }
    first = ~track.duplicated().to_numpy()
    for what, outcome in later.items():
        future = np.nan_to_num(np.asarray(outcome, dtype=float), nan=-1).astype(np.int64)
        worse = (future > labels[graded, 0]).astype(np.int64)
        for known in (future >= 0, (future >= 0) & first):  # A column such as "progressor" is about the first visit.
            if known.any():
                yield what, graded[known], future[known], True
                yield f"whether {what} is worse", graded[known], worse[known], False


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


def _follow_up_lengths(cohort: Cohort, values: np.ndarray, columns: list[str]) -> list[str]:
    """The variables that at a person's first visit rank people by how long they stay, such as a survival time."""
    times = cohort.visits.groupby("subject")["time"]
    first = times.idxmin().to_numpy()
    span = pd.Series((times.max() - times.min()).to_numpy())
    ranks = pd.DataFrame(values[first], columns=columns).assign(**{"": span}).corr("spearman", min_periods=30)[""]
    return [column for column in columns if abs(ranks[column]) > 0.85]
