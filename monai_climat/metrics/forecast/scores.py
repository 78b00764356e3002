"""From a predictions table to the content of metrics.json."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from monai_climat.errors import UserError
from monai_climat.metrics.forecast.labelled_rows import MODES, Forecasts, averaged_horizons, labelled_parts
from monai_climat.metrics.forecast.verdict import LogLosses, Verdict, give_verdict
from monai_climat.metrics.plugin_scores import plugin_scores
from monai_climat.metrics.resampling import Estimate, Resamples, Scores, centred, estimate, mean_scores

SUBGROUPS = ("site", "sex")
NOT_RECORDED = "(not recorded)"

Entry = dict[str, int | Estimate]  # the numbers of rows and people, and each score
Block = dict[str, dict]  # the entries "mean" and "horizons", and further blocks such as "baselines"


class ForecastScores(TypedDict):
    """The content of metrics.json, which docs/evaluation.md describes."""

    task: str
    verdict: Verdict
    classes: dict[str, list[str]]
    people: int
    resamples: int
    coverage: float
    targets: dict[str, dict[str, Block]]
    plugins: dict[str, dict[str, float | None]]


def score_forecasts(
    predictions: pd.DataFrame,
    baselines: pd.DataFrame | None,
    classes: dict[str, list[str]],
    *,
    notes: Sequence[str] = (),
    coverage: float = 0.9,
    resamples: int = 1000,
    seed: int = 0,
) -> ForecastScores:
    """Score every target and horizon, with intervals from resampling people, and give the verdict.

    Args:
        predictions: a table like predictions.csv. docs/evaluation.md has an example.
        baselines: the same rows once for each name in the column `model`.
        classes: each target's grades, from the lowest.
        notes: sentences that a reader must see before the scores. They become part of the verdict.
        coverage: the share of grades that the prediction sets aim to hold.
        resamples: the number of resamples behind each interval.
        seed: of the resampling.
    """
    parts = labelled_parts(predictions)
    baseline_parts = {} if baselines is None else labelled_parts(baselines)
    subjects = [name for rows in parts.values() for name in rows["subject"].unique()]
    drawn = Resamples(subjects, count=resamples, seed=seed)
    targets: dict[str, dict[str, Block]] = {target: {} for target in classes}
    log_losses: dict[str, LogLosses] = {}
    for target, mode in ((target, mode) for target in classes for mode in MODES.values() if (target, mode) in parts):
        rows = parts[target, mode]
        model = Forecasts.from_table(rows, classes[target], drawn.index(rows["subject"]))
        rivals = _read_baselines(baseline_parts.get((target, mode)), model, classes[target], drawn)
        block, losses = _score_with_baselines(model, rivals, drawn, mode)
        if len(model.changed().person):
            changed = {name: forecasts.changed() for name, forecasts in rivals.items()}
            block["changed"], _ = _score_with_baselines(model.changed(), changed, drawn, mode)
        for column in SUBGROUPS:
            groups = _subgroups(rows, column).items()
            block[f"by_{column}"] = {name: _score(model.select(members), drawn)[0] for name, members in groups}
        targets[target][mode] = block
        if rivals:
            log_losses.setdefault(target, losses)
    return {
        "task": "forecast",
        "verdict": give_verdict(log_losses, notes),
        "classes": classes,
        "people": len(drawn.people),
        "resamples": resamples,
        "coverage": coverage,
        "targets": targets,
        "plugins": plugin_scores(predictions),
    }


def _score_with_baselines(
    model: Forecasts, rivals: dict[str, Forecasts], drawn: Resamples, mode: str
) -> tuple[Block, LogLosses]:
    block, mean = _score(model, drawn)
    horizons = averaged_horizons(np.unique(model.horizon).tolist())
    people = np.unique(model.person[np.isin(model.horizon, horizons)])
    losses = LogLosses(mode, horizons, people, mean["log_loss"], baselines={})
    block["baselines"] = {}
    for name, forecasts in rivals.items():
        block["baselines"][name], rival_mean = _score(forecasts, drawn)
        losses.baselines[name] = rival_mean["log_loss"]
    return block, losses


def _score(forecasts: Forecasts, drawn: Resamples) -> tuple[Block, Scores]:
    """The entries "mean" and "horizons" of metrics.json, and the mean's resamples."""
    cells = forecasts.by_horizon()
    scores = {horizon: cell.score(drawn) for horizon, cell in cells.items()}
    averaged = averaged_horizons(list(cells))
    mean = mean_scores([scores[horizon] for horizon in averaged])
    return {
        "mean": _entry(forecasts.select(np.isin(forecasts.horizon, averaged)), mean),
        "horizons": {f"{horizon:g}": _entry(cell, scores[horizon]) for horizon, cell in cells.items()},
    }, mean


def _entry(forecasts: Forecasts, scores: Scores) -> Entry:
    people = len(np.unique(forecasts.person))
    scores = scores | {"ece": centred(scores["ece"])}
    estimates = {name: estimate(score, people=people) for name, score in scores.items()}
    return {"rows": len(forecasts.person), "people": people, **estimates}


def _read_baselines(
    table: pd.DataFrame | None, model: Forecasts, classes: list[str], drawn: Resamples
) -> dict[str, Forecasts]:
    rivals = {}
    for name, rows in () if table is None else table.groupby("model", sort=False, observed=True):
        rows = rows.drop(columns="prediction_set", errors="ignore")
        rivals[name] = Forecasts.from_table(rows, classes, drawn.index(rows["subject"]))
        if not np.array_equal(_sorted_labels(rivals[name]), _sorted_labels(model)):
            raise UserError(f"The baseline '{name}' has other labelled rows than the model. Give both the same rows.")
    return rivals


def _sorted_labels(forecasts: Forecasts) -> np.ndarray:
    columns = np.stack([forecasts.observed, forecasts.horizon, forecasts.person])
    return columns[:, np.lexsort(columns)]


def _subgroups(rows: pd.DataFrame, column: str) -> dict[str, np.ndarray]:
    """The positions of each site's or sex's rows; nothing if the column is absent or blank."""
    values = rows.reindex(columns=[column])[column].astype("string").fillna("")
    if (values == "").all():
        return {}
    return dict(sorted(values.groupby(values.replace("", NOT_RECORDED)).indices.items()))
