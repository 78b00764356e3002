"""The results of a forecast evaluation as flat tables, for tables/*.csv."""

from collections.abc import Iterator, Sequence

import pandas as pd

from monai_climat.metrics.forecast.entries import Block, estimates
from monai_climat.visualize.panels import Panel

Row = dict[str, object]


def forecast_tables(panels: Sequence[Panel], subgroups: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Each table by the name of its file. docs/evaluation.md describes them."""
    names = ("events", "scores", "risks", "subgroup_scores", "subgroup_risks")
    tables: dict[str, list[Row]] = {name: [] for name in names}
    curves: dict[str, list[pd.DataFrame]] = {"calibration": [], "decision_curves": []}
    for panel in panels:
        key: Row = {"target": panel.target, "grade_known": str(panel.mode == "grade_known").lower()}
        tables["events"] += [key | row for row in _event_rows(panel)]
        for model, block in {"model": panel.scores, **panel.scores["baselines"]}.items():
            tables["scores"] += [key | {"model": model} | row for row in _score_rows(block)]
        tables["risks"] += [key | row for row in _risk_rows(panel, panel.scores)]
        for column in subgroups:
            for group, block in panel.scores[f"by_{column}"].items():
                group_key = key | {"column": column, "group": group}
                tables["subgroup_scores"] += [group_key | row for row in _score_rows(block)]
                tables["subgroup_risks"] += [group_key | row for row in _risk_rows(panel, block)]
        for event in panel.events if panel.main else ():
            for name, by_horizon in (("calibration", event.calibration), ("decision_curves", event.decisions)):
                for horizon, curve in by_horizon.items():
                    curve_key = key | {"event": event.name, "horizon": f"{horizon:g}"}
                    curves[name].append(pd.DataFrame({**curve_key, **curve}))
    frames = {name: pd.DataFrame(rows) for name, rows in tables.items() if rows}
    frames |= {name: pd.concat(parts) for name, parts in curves.items() if parts}
    return {name: frame.round(6) for name, frame in frames.items()}


def _event_rows(panel: Panel) -> Iterator[Row]:
    for event in panel.events:
        for horizon, entry in event.entries.items():
            yield {
                "event": event.name,
                "horizon": horizon,
                "visits": panel.visits[horizon],
                "visits_scored": entry["rows"],
                "visits_with_event": entry["rows_with_event"],
                "people_with_event": entry["events"],
            }


def _score_rows(block: Block) -> Iterator[Row]:
    for horizon, entry in (block["horizons"] | {"mean": block["mean"]}).items():
        for row in _estimate_rows(entry):
            yield {"horizon": horizon, "visits": entry["rows"], "people": entry["people"], **row}


def _risk_rows(panel: Panel, block: Block) -> Iterator[Row]:
    for event in panel.events:
        for horizon, entry in event.entries_in(block).items():
            for row in _estimate_rows(entry):
                counts = {"visits": entry["rows"], "people_with_event": entry["events"]}
                yield {"event": event.name, "horizon": horizon, **counts, **row}


def _estimate_rows(entry: dict) -> Iterator[Row]:
    for name, score in estimates(entry).items():
        yield {"score": name, **score, "few_events": str("few_events" in score).lower()}
