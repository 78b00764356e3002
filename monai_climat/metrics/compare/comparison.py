"""Runs side by side: mean and standard error over seeds, and each group's difference from the first."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np

from monai_climat.errors import UserError
from monai_climat.metrics.compare.paired import PairedDifference, pair_runs, paired_difference
from monai_climat.metrics.compare.run_results import RunResult, group_by_settings, read_run
from monai_climat.metrics.compare.sections import Section, sections_of, visits_with_image
from monai_climat.metrics.resampling import Resamples


class Group(TypedDict):
    runs: list[str]
    settings: dict[str, object]  # only those in which the groups differ


class GroupScores(TypedDict):
    runs: int
    rows: list[int]
    scores: dict[str, dict[str, float | None]]  # each score's mean and standard_error


class SectionScores(TypedDict):
    scores: dict[str, GroupScores]
    paired: dict[str, PairedDifference]


class Comparison(TypedDict):
    task: str
    groups: dict[str, Group]
    sections: dict[str, SectionScores]


def compare_runs(
    folders: Sequence[str | Path],
    *,
    horizons: Sequence[float] | None = None,
    first_visits: bool = False,
    with_image: bool = False,
    resamples: int = 1000,
    seed: int = 0,
) -> Comparison:
    """Group runs by their settings, score each group, and set every later group against the first, which is "A".

    Args:
        folders: output folders of training or evaluating.
        horizons: the horizons to average over; by default the future ones.
        first_visits: whether to score only the first visit of each person and side.
        with_image: whether to score only the visits for which at least one of the runs had an image.
        resamples: the number of resamples of people behind each interval.
        seed: of the resampling.
    """
    if len({Path(folder).resolve() for folder in folders}) < max(len(folders), 2):
        raise UserError("Give two or more different run folders, each once.")
    runs = [read_run(folder) for folder in folders]
    for run in runs:
        if run.task != runs[0].task:
            raise UserError(f"{runs[0].name} is a {runs[0].task} run but {run.name} a {run.task} run. Give one kind.")
    visits = visits_with_image(runs) if with_image and runs[0].task == "forecast" else None
    sections = {}
    for run in runs:
        sections[run.name] = sections_of(run, horizons=horizons, first_visits=first_visits, visits=visits)
        if not sections[run.name]:
            raise UserError(f"{run.name} has no labelled row to score. Evaluate it on a table that holds the truth.")

    groups = {_letter(index): group for index, group in enumerate(group_by_settings(runs))}
    scored: dict[str, SectionScores] = {}
    for title in dict.fromkeys(title for titles in sections.values() for title in titles):
        by_seed = {
            letter: {run.seed: sections[run.name][title] for run in group if title in sections[run.name]}
            for letter, group in groups.items()
        }
        scores = {letter: _over_seeds(list(seeds.values())) for letter, seeds in by_seed.items() if seeds}
        reference = by_seed.pop("A")
        rivals = {letter: pair_runs(reference, seeds) for letter, seeds in by_seed.items() if seeds and reference}
        paired = {
            letter: paired_difference(pairs, comparisons=len(rivals), resamples=resamples, seed=seed)
            for letter, pairs in rivals.items()
            if pairs
        }
        scored[title] = {"scores": scores, "paired": paired}
    for letter, group in list(groups.items())[1:]:
        if not any(letter in section["paired"] for section in scored.values()):
            raise UserError(
                f"{runs[0].name} and {group[0].name} have no labelled row in common. Train them with the same cohort, "
                "targets, horizons and seeds, or with a `split` column; or evaluate both on one table."
            )
    return {"task": runs[0].task, "groups": _describe(groups), "sections": scored}


def _letter(index: int) -> str:
    """A to Z, then AA, BB and so on."""
    return chr(ord("A") + index % 26) * (1 + index // 26)


def _describe(groups: dict[str, list[RunResult]]) -> dict[str, Group]:
    recipes = [group[0].recipe for group in groups.values() if group[0].settings]
    differing = {name for one in recipes for name in one if any(other.get(name) != one[name] for other in recipes)}
    return {
        letter: {
            "runs": [run.name for run in group],
            "settings": {name: value for name, value in group[0].recipe.items() if name in differing},
        }
        for letter, group in groups.items()
    }


def _over_seeds(runs: list[Section]) -> GroupScores:
    """Mean and standard error of each score, with every run on its own rows."""
    scores = [run.score(Resamples(run.rows["subject"], count=0)) for run in runs]
    summary = GroupScores(runs=len(runs), rows=[len(run.rows) for run in runs], scores={})
    for name in scores[0]:
        values = np.array([score[name][0] for score in scores if np.isfinite(score[name][0])])
        summary["scores"][name] = {
            "mean": float(values.mean()) if len(values) else None,
            "standard_error": float(values.std(ddof=1) / len(values) ** 0.5) if len(values) > 1 else None,
        }
    return summary
