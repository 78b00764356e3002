"""Intervals from resampling people. A resample is a weight for each person, so all are scored in one matrix product.

Every score is an array whose first entry is that of the data as it is, followed by one entry for each resample.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

LEVEL = 0.95
FEWEST_EVENTS = 10
BLOCK_NUMBERS = 500_000

Estimate = dict[str, float | None]  # value, low and high; and few_events where that is true
Scores = dict[str, np.ndarray]
Scorer = Callable[[np.ndarray], Scores]  # from the weights [people, resamples] to scores [resamples]


class Resamples:
    """How often each person is drawn, with replacement, in each resample.

    Scores that share one `Resamples` are paired: their difference has an interval too.

    Args:
        subjects: the id of each row's person. Repeats count once.
        count: the number of resamples.
        seed: of the random draws.

    Example:
        >>> resamples = Resamples(["a", "a", "b", "c"], count=1000)
        >>> estimate(resamples.mean(resamples.index(["a", "a", "b", "c"]), np.array([1, 2, 3, 4])))["value"]
        2.5
    """

    def __init__(self, subjects: Iterable[str], *, count: int = 1000, seed: int = 0) -> None:
        self.people = pd.Index(subjects).unique().sort_values()
        size = len(self.people)
        random = np.random.default_rng(seed)
        self.counts = np.ones((size, 1 + count), dtype=np.uint8)
        for resample in range(1, 1 + count):
            self.counts[:, resample] = np.bincount(random.integers(max(size, 1), size=size), minlength=size)

    @classmethod
    def subsets(cls, subjects: Iterable[str], *, count: int, seed: int = 0) -> "Resamples":
        """In place of resamples, `count` random subsets of equal size with no person in two."""
        self = cls(subjects, count=0)
        subset = np.random.default_rng(seed).permutation(len(self.people)) % count
        self.counts = np.column_stack([self.counts, subset[:, None] == np.arange(count)])
        return self

    def index(self, subjects: Iterable[str]) -> np.ndarray:
        """The number of each row's person."""
        codes, distinct = pd.factorize(pd.Index(subjects))
        return self.people.get_indexer(distinct)[codes]

    def weights(self, people: np.ndarray, rows: int) -> Iterator[np.ndarray]:
        """These people's weights [people, resamples], in blocks sized for arrays of [rows, resamples] to stay small."""
        width = max(16, BLOCK_NUMBERS // max(rows, 1))
        for start in range(0, self.counts.shape[1], width):
            yield self.counts[people, start : start + width].astype(np.float64)

    def mean(self, person: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The mean of one value per row."""
        people, local = np.unique(person, return_inverse=True)
        sums = np.stack([np.bincount(local, values), np.bincount(local)])
        total, count = np.hstack([sums @ weights for weights in self.weights(people, len(people))])
        return ratio(total, count)


@dataclass(frozen=True)
class Sample:
    """Weighted rows that belong to people. Its sums by person, times the people's weights, give every resample's sums.

    Args:
        person: the number of each row's person, from 0.
        weight: each row's own weight, such as a censoring weight.
        people: the number of people, some of whom may have no row.
    """

    person: np.ndarray
    weight: np.ndarray
    people: int

    @classmethod
    def of(cls, person: np.ndarray) -> "Sample":
        """Rows that all weigh 1."""
        return cls(person, np.ones(len(person)), person.max() + 1)

    def select(self, rows: np.ndarray) -> "Sample":
        return Sample(self.person[rows], self.weight[rows], self.people)

    def sums(self, *columns: np.ndarray | float) -> np.ndarray:
        """Each person's weighted sum of each column: [columns, people]."""
        return np.stack([np.bincount(self.person, self.weight * column, self.people) for column in columns])

    def tally(self, slot: np.ndarray, slots: int, values: np.ndarray | float = 1.0) -> sparse.csr_array:
        """Each person's weighted sum of the values of their rows in each slot: [slots, people]."""
        return sparse.csr_array((self.weight * values, (slot, self.person)), shape=(slots, self.people))


def score_in_blocks(scorers: Sequence[Scorer], blocks: Iterable[np.ndarray]) -> Scores:
    """Apply every scorer to each block of weights, and join the blocks."""
    scored = [{name: score for scorer in scorers for name, score in scorer(weights).items()} for weights in blocks]
    return {name: np.concatenate([block[name] for block in scored]) for name in scored[0]}


def mean_scores(parts: Sequence[Scores]) -> Scores:
    """Each score's mean over the horizons or seeds in which it is defined."""
    return {name: defined_mean([part[name] for part in parts]) for name in parts[0]}


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotient, undefined (NaN) where the denominator is 0."""
    return numerator / np.where(denominator == 0, np.nan, denominator)


def defined_mean(scores: np.ndarray | list[np.ndarray]) -> np.ndarray:
    """The mean along the first axis of what is defined."""
    stacked = np.asarray(scores)
    return ratio(np.nansum(stacked, axis=0), np.isfinite(stacked).sum(axis=0))


def centred(score: np.ndarray) -> np.ndarray:
    """Move the resamples of a score of at least 0 so that their mean is the score itself.

    Resampling adds noise, which ECE counts as error: its plain percentile interval may lie wholly above it.
    """
    return np.append(score[0], (score[1:] - defined_mean(score[1:]) + score[0]).clip(0))


def estimate(score: np.ndarray, *, people: int | None = None, events: int | None = None) -> Estimate:
    """A score with its 95% percentile interval; None where undefined.

    There is no interval from one person, or when the score is undefined in most resamples. A score that rests on fewer
    than 10 `events` has none either, because resampling so few looks far too sure, and is marked `few_events`.
    """
    value = float(score[0]) if np.isfinite(score[0]) else None
    if events is not None and events < FEWEST_EVENTS and (events or value is not None):
        return {"value": value, "low": None, "high": None, "few_events": True}
    drawn = np.sort(score[1:][np.isfinite(score[1:])])
    if value is None or people == 1 or 2 * len(drawn) < len(score):
        return {"value": value, "low": None, "high": None}
    places = np.array([1 - LEVEL, 1 + LEVEL]) / 2 * (len(drawn) - 1)
    low, high = np.interp(places, np.arange(len(drawn)), drawn).tolist()
    return {"value": value, "low": low, "high": high}
