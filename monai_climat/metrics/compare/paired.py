"""The difference between two groups of runs on their common rows: an interval, and the CLIMAT paper's Wilcoxon test."""

from typing import NamedTuple, TypedDict

import numpy as np

from monai_climat.metrics.compare.sections import Section, on_common_rows
from monai_climat.metrics.resampling import Estimate, Resamples, Scores, estimate, mean_scores

SUBSETS = 20


class Pair(NamedTuple):
    """Runs of the reference group and of its rival, cut to the same rows."""

    reference: list[Section]
    rival: list[Section]

    def of_side(self, side: str) -> "Pair":
        rows = np.flatnonzero(self.reference[0].rows["side"] == side)
        return Pair([run.select(rows) for run in self.reference], [run.select(rows) for run in self.rival])


class PairedDifference(TypedDict):
    rows: int
    people: int
    difference: dict[str, Estimate]
    wilcoxon_p: dict[str, dict[str, float | None]]  # by side and score, multiplied by `bonferroni`
    bonferroni: int


def pair_runs(reference: dict[str, Section], rival: dict[str, Section]) -> list[Pair]:
    """Seed against seed if both groups have the same ones, since a seed may choose the split; else all at once."""
    if reference.keys() == rival.keys():
        uncut = [Pair([reference[seed]], [rival[seed]]) for seed in reference]
    else:
        uncut = [Pair(list(reference.values()), list(rival.values()))]
    pairs = []
    for pair in uncut:
        runs = on_common_rows([*pair.reference, *pair.rival])
        if len(runs[0].rows):
            pairs.append(Pair(runs[: len(pair.reference)], runs[len(pair.reference) :]))
    return pairs


def paired_difference(pairs: list[Pair], *, comparisons: int, resamples: int, seed: int) -> PairedDifference:
    """Rival minus reference. Each side is tested apart, and p is corrected for the sides and `comparisons`."""
    tables = [pair.reference[0].rows for pair in pairs]
    sides = sorted({side for rows in tables for side in rows["side"].unique()})
    bonferroni = len(sides) * comparisons
    tests = {}
    for side in sides:
        one_side = [pair.of_side(side) for pair in pairs if (pair.reference[0].rows["side"] == side).any()]
        differences = _difference(one_side, Resamples.subsets(_subjects(one_side), count=SUBSETS, seed=seed))
        tests[side or "all"] = {name: _wilcoxon_p(values[1:], bonferroni) for name, values in differences.items()}
    drawn = Resamples(_subjects(pairs), count=resamples, seed=seed)
    people = len(drawn.people)
    return {
        "rows": len({key for rows in tables for key in rows.index}),
        "people": people,
        "difference": {name: estimate(values, people=people) for name, values in _difference(pairs, drawn).items()},
        "wilcoxon_p": tests,
        "bonferroni": bonferroni,
    }


def _subjects(pairs: list[Pair]) -> list[str]:
    return [name for pair in pairs for name in pair.reference[0].rows["subject"].unique()]


def _difference(pairs: list[Pair], resamples: Resamples) -> Scores:
    reference = mean_scores([run.score(resamples) for pair in pairs for run in pair.reference])
    rival = mean_scores([run.score(resamples) for pair in pairs for run in pair.rival])
    return {name: rival[name] - reference[name] for name in reference}


def _wilcoxon_p(differences: np.ndarray, bonferroni: int) -> float | None:
    """The two-sided signed-rank p-value of the differences that are defined; None with fewer than two."""
    from scipy.stats import wilcoxon

    defined = differences[np.isfinite(differences)].round(12)
    if len(defined) < 2:
        return None
    return min(1.0, float(wilcoxon(defined).pvalue) * bonferroni) if defined.any() else 1.0
