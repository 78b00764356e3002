"""From a predictions table to the content of metrics.json."""

from typing import Any

import numpy as np
import pandas as pd

from monai_climat.errors import UserError
from monai_climat.metrics.forecast.labelled_rows import (
    MODES,
    Forecasts,
    Scores,
    averaged_horizons,
    labelled_parts,
    mean_scores,
)
from monai_climat.metrics.forecast.verdict import Contest, give_verdict
from monai_climat.metrics.plugin_scores import plugin_scores
from monai_climat.metrics.resampling import Resamples, centred, estimate

SUBGROUPS = ("site", "sex")
NOT_RECORDED = "(not recorded)"


def score_forecasts(
    predictions: pd.DataFrame,
    baselines: pd.DataFrame | None,
    classes: dict[str, list[str]],
    *,
    coverage: float = 0.9,
    resamples: int = 1000,
    seed: int = 0,
) -> dict[str, Any]:
    """Score every target, mode and horizon, each with an interval from resampling people, and give the verdict.

    `baselines` holds the same rows once for each name in its column `model`. docs/evaluation.md describes the result.
    """
    parts = labelled_parts(predictions)
    drawn = Resamples(
        [name for rows in parts.values() for name in rows["subject"].unique()], count=resamples, seed=seed
    )
    plain_parts = {} if baselines is None else labelled_parts(baselines)
    targets: dict[str, dict[str, Any]] = {target: {} for target in classes}
    contests: dict[str, Contest] = {}
    for target, mode in ((target, mode) for target in classes for mode in MODES.values() if (target, mode) in parts):
        rows = parts[target, mode]
        model = Forecasts.from_table(rows, classes[target], drawn.index(rows["subject"]))
        plain = _baselines(plain_parts.get((target, mode)), model, classes[target], drawn)
        block, contest = _score_with_baselines(model, plain, drawn, mode)
        if len(model.changed().person):
            changed = {name: forecasts.changed() for name, forecasts in plain.items()}
            block["changed"], _ = _score_with_baselines(model.changed(), changed, drawn, mode)
        for column in SUBGROUPS:
            groups = _subgroups(rows, column).items()
            block[f"by_{column}"] = {name: _score(model.select(members), drawn)[0] for name, members in groups}
        targets[target][mode] = block
        if plain:
            contests.setdefault(target, contest)
    return {
        "task": "forecast",
        "verdict": give_verdict(contests),
        "classes": classes,
        "people": len(drawn.people),
        "resamples": resamples,
        "coverage": coverage,
        "targets": targets,
        "plugins": plugin_scores(predictions),
    }


def _score_with_baselines(
    model: Forecasts, plain: dict[str, Forecasts], drawn: Resamples, mode: str
) -> tuple[dict[str, Any], Contest]:
    block, mean = _score(model, drawn)
    scored = {name: _score(forecasts, drawn) for name, forecasts in plain.items()}
    block["baselines"] = {name: theirs for name, (theirs, _) in scored.items()}
    horizons = averaged_horizons(np.unique(model.horizon).tolist())
    people = np.unique(model.person[np.isin(model.horizon, horizons)])
    losses = {name: theirs["log_loss"] for name, (_, theirs) in scored.items()}
    return block, Contest(mode, horizons, people, mean["log_loss"], losses)


def _score(forecasts: Forecasts, drawn: Resamples) -> tuple[dict[str, Any], Scores]:
    """The entries "mean" and "horizons" of metrics.json, and the mean's resamples."""
    cells = forecasts.by_horizon()
    scores = {horizon: cell.score(drawn) for horizon, cell in cells.items()}
    averaged = averaged_horizons(list(cells))
    mean = mean_scores([scores[horizon] for horizon in averaged])
    return {
        "mean": _entry(forecasts.select(np.isin(forecasts.horizon, averaged)), mean),
        "horizons": {f"{horizon:g}": _entry(cell, scores[horizon]) for horizon, cell in cells.items()},
    }, mean


def _entry(forecasts: Forecasts, scores: Scores) -> dict[str, Any]:
    people = forecasts.people
    scores = scores | {"ece": centred(scores["ece"])}
    estimates = {name: estimate(score, people=people) for name, score in scores.items()}
    return {"rows": len(forecasts.person), "people": people, **estimates}


def _baselines(
    table: pd.DataFrame | None, model: Forecasts, classes: list[str], drawn: Resamples
) -> dict[str, Forecasts]:
    plain = {}
    for name, rows in () if table is None else table.groupby("model", sort=False, observed=True):
        rows = rows.drop(columns="prediction_set", errors="ignore")
        plain[name] = Forecasts.from_table(rows, classes, drawn.index(rows["subject"]))
        if not np.array_equal(_labels(plain[name]), _labels(model)):
            raise UserError(f"The baseline '{name}' has other labelled rows than the model. Give both the same rows.")
    return plain


def _labels(forecasts: Forecasts) -> np.ndarray:
    columns = np.stack([forecasts.observed, forecasts.horizon, forecasts.person])
    return columns[:, np.lexsort(columns)]


def _subgroups(rows: pd.DataFrame, column: str) -> dict[str, np.ndarray]:
    """The positions of each site's or sex's rows; nothing if the column is absent or blank."""
    values = rows.reindex(columns=[column])[column].astype("string").fillna("")
    if (values == "").all():
        return {}
    return dict(sorted(values.groupby(values.replace("", NOT_RECORDED)).indices.items()))
