"""From a predictions table to the content of metrics.json."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np
import pandas as pd

from monai_climat.errors import UserError
from monai_climat.metrics.forecast.entries import Block, HorizonScores, risk_block
from monai_climat.metrics.forecast.follow_up import is_filled
from monai_climat.metrics.forecast.labelled_rows import Forecasts, table_parts
from monai_climat.metrics.forecast.outcomes import Outcomes
from monai_climat.metrics.forecast.risks import final_state_risks, progression_risks
from monai_climat.metrics.forecast.subgroups import subgroup_labels
from monai_climat.metrics.forecast.verdict import LogLosses, Verdict, give_verdict
from monai_climat.metrics.plugin_scores import plugin_scores
from monai_climat.metrics.resampling import Resamples


class ForecastScores(TypedDict):
    """The content of metrics.json, which docs/evaluation.md describes."""

    task: str
    verdict: Verdict
    classes: dict[str, list[str]]
    final_states: dict[str, list[str]]
    subgroups: list[str]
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
    final_states: Mapping[str, Sequence[str]] | None = None,
    subgroups: Sequence[str] | None = None,
    notes: Sequence[str] = (),
    coverage: float = 0.9,
    resamples: int = 1000,
    seed: int = 0,
) -> ForecastScores:
    """Score every target and horizon, with intervals from resampling people, and give the verdict.

    Args:
        predictions: a table like predictions.csv. Keep its unlabelled rows, from which censoring is estimated.
        baselines: the same rows once for each name in the column `model`.
        classes: each target's grades, from the lowest, and then its final states.
        final_states: each target's final states. By default, those in the column `outcome`.
        subgroups: the columns by whose values the scores are repeated. By default, site and sex.
        notes: sentences that a reader must see before the scores. They become part of the verdict.
        coverage: the share of grades that the prediction sets aim to hold.
        resamples: the number of resamples behind each interval.
        seed: of the resampling.

    Example:
        >>> rows = pd.DataFrame({"subject": ["a", "b"], "observed": ["low", "high"], "p_low": 0.8, "p_high": 0.2})
        >>> rows = rows.assign(target="grade", horizon=1, grade_known=True)
        >>> metrics = score_forecasts(rows, None, {"grade": ["low", "high"]})
        >>> metrics["targets"]["grade"]["grade_known"]["mean"]["accuracy"]["value"]
        0.5
    """
    predictions = predictions.reset_index(drop=True)
    groups = subgroup_labels(predictions, subgroups)
    states = {target: _final_states(predictions, target, classes[target], final_states) for target in classes}
    drawn = Resamples(predictions["subject"].unique(), count=resamples, seed=seed)
    baseline_parts = {} if baselines is None else table_parts(baselines)
    targets: dict[str, dict[str, Block]] = {target: {} for target in classes}
    log_losses: dict[str, LogLosses] = {}
    scored_people: set[int] = set()
    for (target, mode), rows in table_parts(predictions).items():
        if target not in classes:
            continue
        outcomes = Outcomes.of(rows, classes[target], states[target])
        weight = outcomes.weights(rows)
        if not weight.any():
            continue
        model, block = _score_model(rows, weight, outcomes, drawn)
        rivals = _read_baselines(baseline_parts.get((target, mode)), rows, weight, outcomes, drawn)
        scored_rivals = {name: HorizonScores.of(forecasts, drawn) for name, forecasts in rivals.items()}
        block["baselines"] = {name: scores.block() for name, scores in scored_rivals.items()}
        if len(model.forecasts.changed().person):
            block["changed"] = _score_changed(model.forecasts, rivals, drawn)
        for column, labels in groups.items():
            block[f"by_{column}"] = _score_subgroups(rows, labels[rows.index], outcomes, drawn)
        targets[target][mode] = block
        scored_people.update(model.forecasts.person.tolist())
        if outcomes.status_only:
            notes = [*notes, f"No later grade of {target} is recorded, so only the final states' risks are scored."]
        if rivals:
            log_losses.setdefault(target, _log_losses(mode, model, scored_rivals))
    return {
        "task": "forecast",
        "verdict": give_verdict(log_losses, notes),
        "classes": classes,
        "final_states": states,
        "subgroups": list(groups),
        "people": len(scored_people),
        "resamples": resamples,
        "coverage": coverage,
        "targets": targets,
        "plugins": plugin_scores(predictions),
    }


def _final_states(
    predictions: pd.DataFrame, target: str, classes: list[str], named: Mapping[str, Sequence[str]] | None
) -> list[str]:
    if named is not None:
        return list(named.get(target, ()))
    reached = set(predictions["outcome"][predictions["target"] == target].dropna()) if "outcome" in predictions else ()
    return [name for name in classes if name in reached]


def _score_model(
    rows: pd.DataFrame, weight: np.ndarray, outcomes: Outcomes, drawn: Resamples
) -> tuple[HorizonScores, Block]:
    """The scores of the grades, and a block that holds them with those of progression and of each final state."""
    person = drawn.index(rows["subject"])
    model = HorizonScores.of(outcomes.forecasts(rows, person, weight), drawn)
    block = model.block()
    block["progression"] = risk_block(progression_risks(model.forecasts), drawn)
    by_state = final_state_risks(rows, outcomes.final_states, person)
    block["final_states"] = {state: risk_block(risks, drawn) for state, risks in by_state.items()}
    return model, block


def _score_changed(model: Forecasts, rivals: dict[str, Forecasts], drawn: Resamples) -> Block:
    block = HorizonScores.of(model.changed(), drawn).block()
    block["baselines"] = {name: HorizonScores.of(rival.changed(), drawn).block() for name, rival in rivals.items()}
    return block


def _score_subgroups(
    rows: pd.DataFrame, labels: pd.Categorical, outcomes: Outcomes, drawn: Resamples
) -> dict[str, Block]:
    """Censoring is estimated anew in each subgroup, since one site may lose more people than another."""
    blocks = {}
    for name, members in rows.groupby(labels, observed=True):
        weight = outcomes.weights(members)
        if weight.any():
            _, blocks[name] = _score_model(members, weight, outcomes, drawn)
    return blocks


def _log_losses(mode: str, model: HorizonScores, rivals: dict[str, HorizonScores]) -> LogLosses:
    people = np.unique(model.forecasts.person[np.isin(model.forecasts.horizon, model.averaged)])
    baselines = {name: scores.mean()["log_loss"] for name, scores in rivals.items()}
    if not np.any(model.averaged) and len(baselines) > 1:
        baselines.pop("image_score", None)  # for today it repeats the network's own answer
    return LogLosses(mode, model.averaged, people, model.mean()["log_loss"], baselines)


def _read_baselines(
    table: pd.DataFrame | None, rows: pd.DataFrame, weight: np.ndarray, outcomes: Outcomes, drawn: Resamples
) -> dict[str, Forecasts]:
    """Each baseline's forecasts, with the weights of the model's rows."""
    if table is None:
        return {}
    order, keys = _labelled_in_order(rows, outcomes, drawn)
    rivals = {}
    for name, theirs in table.groupby("model", sort=False, observed=True):
        their_order, their_keys = _labelled_in_order(theirs, outcomes, drawn)
        if not np.array_equal(their_keys, keys):
            raise UserError(f"The baseline '{name}' has other labelled rows than the model. Give both the same rows.")
        their_weight = np.zeros(len(theirs))
        their_weight[their_order] = weight[order]
        forecasts = outcomes.forecasts(theirs, drawn.index(theirs["subject"]), their_weight)
        rivals[name] = replace(forecasts, sets=None)
    return rivals


def _labelled_in_order(rows: pd.DataFrame, outcomes: Outcomes, drawn: Resamples) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the labelled rows, sorted by person, side, time, horizon and grade; and those sorted keys."""
    table = rows.reindex(columns=["observed", "horizon", "time", "side", "subject"])
    table["observed"] = outcomes.observed(rows)
    labelled = np.flatnonzero(is_filled(table["observed"]))
    table = table.iloc[labelled]
    codes = [pd.factorize(table[name], sort=True)[0] for name in table.columns[:-1]]
    keys = np.stack([*codes, drawn.index(table["subject"])])
    order = np.lexsort(keys)
    return labelled[order], keys[:, order]
