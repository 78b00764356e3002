"""Runs side by side: mean and standard error over seeds, paired intervals, and the CLIMAT paper's Wilcoxon test."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from monai_climat.errors import UserError
from monai_climat.metrics.compare.run_results import RunResult, group_by_settings, read_run
from monai_climat.metrics.compare.scored_rows import Part, on_common_rows, parts_of
from monai_climat.metrics.forecast.labelled_rows import Scores, mean_scores
from monai_climat.metrics.resampling import Resamples, estimate

SUBSETS = 20

Match = tuple[list[Part], list[Part]]  # runs of the reference group and of its rival, cut to the same rows


def compare_runs(
    folders: Sequence[str | Path],
    *,
    horizons: Sequence[float] | None = None,
    first_visits: bool = False,
    resamples: int = 1000,
    seed: int = 0,
) -> dict[str, Any]:
    """Group runs by their settings, score each group, and set every later group against the first.

    docs/evaluation.md describes the result.
    """
    if len({Path(folder).resolve() for folder in folders}) < max(len(folders), 2):
        raise UserError("Give two or more different run folders, each once.")
    runs = [read_run(folder) for folder in folders]
    if other := next((run for run in runs if run.task != runs[0].task), None):
        raise UserError(f"{runs[0].name} is a {runs[0].task} run but {other.name} a {other.task} run. Give one kind.")
    groups = group_by_settings(runs)
    parts = {run.name: parts_of(run, horizons=horizons, first_visits=first_visits) for run in runs}
    if empty := next((name for name, own in parts.items() if not own), None):
        raise UserError(f"{empty} has no labelled row to score. Evaluate it on a table that holds the truth.")

    sections: dict[str, Any] = {}
    for title in dict.fromkeys(title for own in parts.values() for title in own):
        seeds = {
            _label(index): {run.seed: parts[run.name][title] for run in group if title in parts[run.name]}
            for index, group in enumerate(groups)
        }
        scores = {label: _over_seeds(list(own.values())) for label, own in seeds.items() if own}
        reference = seeds.pop(_label(0))
        matches = {label: _matches(reference, own) for label, own in seeds.items() if own and reference}
        paired = {label: _paired(own, len(matches), resamples, seed) for label, own in matches.items() if own}
        sections[title] = {"scores": scores, "paired": paired}
    for index, group in enumerate(groups[1:], start=1):
        if not any(_label(index) in section["paired"] for section in sections.values()):
            raise UserError(
                f"{runs[0].name} and {group[0].name} have no labelled row in common. Train them with the same cohort, "
                "targets, horizons and seeds, or with a `split` column; or evaluate both on one table."
            )
    return {"task": runs[0].task, "groups": _describe(groups), "sections": sections}


def wilcoxon_p(differences: np.ndarray) -> float | None:
    """The two-sided signed-rank p-value of the differences that are defined; None with fewer than two."""
    from scipy.stats import wilcoxon

    defined = differences[np.isfinite(differences)].round(12)
    if len(defined) < 2:
        return None
    return float(wilcoxon(defined).pvalue) if defined.any() else 1.0


def _label(index: int) -> str:
    return chr(ord("A") + index % 26) * (1 + index // 26)


def _describe(groups: list[list[RunResult]]) -> dict[str, Any]:
    """Each group's runs, and the settings in which the groups differ."""
    recipes = [group[0].recipe for group in groups if group[0].settings]
    differing = {name for one in recipes for name in one if any(other.get(name) != one[name] for other in recipes)}
    return {
        _label(index): {
            "runs": [run.name for run in group],
            "settings": {name: value for name, value in group[0].recipe.items() if name in differing},
        }
        for index, group in enumerate(groups)
    }


def _over_seeds(parts: list[Part]) -> dict[str, Any]:
    """Mean and standard error of each score, with every run on its own rows."""
    scores = [part.score(Resamples(part.rows["subject"], count=0)) for part in parts]
    summary: dict[str, Any] = {"runs": len(parts), "rows": [len(part.rows) for part in parts], "scores": {}}
    for name in scores[0]:
        values = np.array([own[name][0] for own in scores if np.isfinite(own[name][0])])
        summary["scores"][name] = {
            "mean": float(values.mean()) if len(values) else None,
            "standard_error": float(values.std(ddof=1) / len(values) ** 0.5) if len(values) > 1 else None,
        }
    return summary


def _matches(reference: dict[Any, Part], rival: dict[Any, Part]) -> list[Match]:
    """Seed against seed if both groups have the same ones, since a seed may choose the split; else all at once."""
    if reference.keys() == rival.keys():
        sides = [([reference[seed]], [rival[seed]]) for seed in reference]
    else:
        sides = [(list(reference.values()), list(rival.values()))]
    cut = [(len(ours), on_common_rows([*ours, *theirs])) for ours, theirs in sides]
    return [(parts[:count], parts[count:]) for count, parts in cut if len(parts[0].rows)]


def _difference(matches: list[Match], resamples: Resamples) -> Scores:
    """Rival minus reference, averaged over the seeds."""
    reference = mean_scores([part.score(resamples) for ours, _ in matches for part in ours])
    rival = mean_scores([part.score(resamples) for _, theirs in matches for part in theirs])
    return {name: rival[name] - reference[name] for name in reference}


def _paired(matches: list[Match], comparisons: int, count: int, seed: int) -> dict[str, Any]:
    tables = [ours[0].rows for ours, _ in matches]
    resamples = Resamples([name for rows in tables for name in rows["subject"].unique()], count=count, seed=seed)
    people = len(resamples.people)
    sides = sorted({side for rows in tables for side in rows["side"].unique()})
    tests = {}
    for side in sides:
        one_side = [_of_side(match, side) for match in matches if (match[0][0].rows["side"] == side).any()]
        subjects = [name for ours, _ in one_side for name in ours[0].rows["subject"].unique()]
        differences = _difference(one_side, Resamples.subsets(subjects, count=SUBSETS, seed=seed))
        p_values = {name: wilcoxon_p(values[1:]) for name, values in differences.items()}
        tests[side or "all"] = {name: p and min(1.0, p * len(sides) * comparisons) for name, p in p_values.items()}
    return {
        "rows": len({key for rows in tables for key in rows.index}),
        "people": people,
        "difference": {name: estimate(gap, people=people) for name, gap in _difference(matches, resamples).items()},
        "wilcoxon_p": tests,
        "bonferroni": len(sides) * comparisons,
    }


def _of_side(match: Match, side: str) -> Match:
    rows = np.flatnonzero(match[0][0].rows["side"] == side)
    return [part.select(rows) for part in match[0]], [part.select(rows) for part in match[1]]
