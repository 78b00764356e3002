"""The figures of a forecast evaluation, which summary.html shows and figures/*.svg hold."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.metrics.forecast.entries import Block
from monai_climat.metrics.wording import BASELINE_NAMES, MODE_NAMES, horizon_name, number
from monai_climat.visualize.charts import Chart, Series, forest_chart, line_chart, nth_style, round_ticks
from monai_climat.visualize.page import write_page
from monai_climat.visualize.panels import Event, Panel

CHARTED_SCORES = {
    "log_loss": "Log loss (lower is better)",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
}
FEW_EVENTS = " †"
MOST_EFFECTS = 20
QUARTERS = [0, 0.25, 0.5, 0.75, 1]


@dataclass
class Figure:
    """Charts that share a legend. `name` becomes the name of the file."""

    name: str
    title: str
    charts: list[Chart]

    @classmethod
    def of(cls, name: str, title: str, charts: Iterable[Chart | None]) -> "Figure":
        return cls(name, title, [chart for chart in charts if chart])


def score_figure(panel: Panel) -> Figure:
    """The main scores of the model and its baselines against the horizon; empty if there is only one."""
    charts = [_by_horizon(panel.scores, name) for name in CHARTED_SCORES] if len(panel.cells) > 1 else []
    title = f"{panel.target}: scores by horizon, {MODE_NAMES[panel.mode].lower()}"
    return Figure.of(f"scores {panel.target} {panel.mode}", title, charts)


def reliability_figure(panel: Panel) -> Figure:
    charts = []
    for horizon, curve in panel.reliability.items():
        error = panel.scores["horizons"][f"{horizon:g}"]["ece"]["value"]
        title = f"{horizon_name(horizon)}, ECE {number(error)}"
        charts.append(_against_diagonal(curve, title, "Probability of the likeliest grade", "Share right", QUARTERS))
    title = f"{panel.target}: reliability of the likeliest grade, {MODE_NAMES[panel.mode].lower()}"
    return Figure.of(f"reliability {panel.target} {panel.mode}", title, charts)


def calibration_figure(panel: Panel, event: Event) -> Figure:
    charts = []
    for horizon, curve in event.calibration.items():
        ticks = round_ticks([0, curve["expected"].max(), curve["high"].max()])
        charts.append(_against_diagonal(curve, _title(event, horizon), "Expected risk", "Observed risk", ticks))
    title = f"{panel.target}: calibration curves for “{event.name}”"
    return Figure.of(f"calibration {panel.target} {event.name}", title, charts)


def decision_figure(panel: Panel, event: Event) -> Figure:
    charts = [_decision_chart(curve, _title(event, horizon)) for horizon, curve in event.decisions.items()]
    title = f"{panel.target}: decision curves for “{event.name}”"
    return Figure.of(f"decision curve {panel.target} {event.name}", title, charts)


def effects_figure(effects: pd.DataFrame) -> Figure:
    """A forest plot for each target and outcome, of the 20 effects that are furthest from 1 for their interval."""
    charts = []
    for (target, outcome), rows in effects.groupby(["target", "outcome"], sort=False):
        ratios = rows[["ratio", "low", "high"]].to_numpy(float)
        logs = np.log(ratios.clip(1e-12, 1e12))
        evidence = np.abs(logs[:, 0]) / (logs[:, 2] - logs[:, 1]).clip(1e-12)
        shown = np.sort(np.argsort(-evidence, kind="stable")[:MOST_EFFECTS])
        labels = [f"{row.variable}: {row.per}" for row in rows.iloc[shown].itertuples()]
        charts.append(forest_chart(labels, ratios[shown], title=f"{target}: {outcome}", x_label="Hazard ratio"))
    return Figure("effects", "The variables' effects", charts)


def write_figures(folder: Path, figures: Sequence[Figure], *, made_up: bool) -> None:
    """Write each figure that has a chart as an SVG file. Only letters and digits of its name reach the file's name."""
    taken: set[str] = set()
    for figure in figures:
        if not figure.charts:
            continue
        stem = "_".join(re.findall(r"[a-z0-9]+", figure.name.lower()))[:80]
        while stem in taken:
            stem += "_"
        taken.add(stem)
        columns = 2 if len(figure.charts) == 4 else min(len(figure.charts), 3)
        title = f"{figure.title} (made-up data)" if made_up else figure.title
        if any(chart.title.endswith(FEW_EVENTS) for chart in figure.charts):
            title += ". † marks fewer than 10 events"
        title_lines = textwrap.wrap(title, 40 * columns)
        write_page(folder / f"{stem}.svg", "figure.svg", charts=figure.charts, columns=columns, title=title_lines)


def _title(event: Event, horizon: float) -> str:
    people = event.risks[horizon].events
    mark = "" if event.has_enough(horizon) else FEW_EVENTS
    return f"{horizon_name(horizon)}, {people:,} {'event' if people == 1 else 'events'}{mark}"


def _by_horizon(scores: Block, name: str) -> Chart | None:
    def column(block: Block, key: str) -> np.ndarray:
        return np.array([entry[name][key] for entry in block["horizons"].values()], float)

    years = [float(horizon) for horizon in scores["horizons"]]
    lines = [
        Series(BASELINE_NAMES.get(baseline, baseline), years, column(block, "value"), f"{nth_style(index)} dashed")
        for index, (baseline, block) in enumerate(scores["baselines"].items())
    ]
    model = Series("Model", years, column(scores, "value"), low=column(scores, "low"), high=column(scores, "high"))
    few_events = any("few_events" in entry[name] for entry in scores["horizons"].values())
    title = CHARTED_SCORES[name] + (FEW_EVENTS if few_events else "")
    return line_chart(
        [*lines, model],
        title=title,
        x_label="Years ahead",
        x_ticks=round_ticks(years, smallest_step=0.5),
    )


def _against_diagonal(curve: pd.DataFrame, title: str, x_label: str, y_label: str, ticks: list[float]) -> Chart | None:
    lines = [
        Series("Perfect calibration", [0, ticks[-1]], [0, ticks[-1]], "guide", dots=False),
        Series("Model", curve["expected"], curve["observed"], low=curve["low"], high=curve["high"]),
    ]
    return line_chart(lines, title=title, x_label=x_label, y_label=y_label, x_ticks=ticks, y_ticks=ticks)


def _decision_chart(curve: pd.DataFrame, title: str) -> Chart | None:
    """The thresholds end where the model flags nobody, and a net benefit below -0.1 is cut off."""
    x_ticks = round_ticks([0, max(curve["threshold"][curve["flagged"] > 0].to_numpy().max(initial=0), 0.1)])
    curve = curve[curve["threshold"] <= x_ticks[-1]]
    highest = max(curve["net_benefit"].max(), curve["net_benefit_all"].max(), 0.01)
    lowest = np.clip(curve["net_benefit"].min(), -0.1, -highest / 10)
    y_ticks = round_ticks([lowest, highest])
    lines = [
        Series("Act on nobody", [0, x_ticks[-1]], [0, 0], "guide", dots=False),
        Series("Act on everybody", curve["threshold"], curve["net_benefit_all"], "c1", dots=False),
        Series("Act on the model", curve["threshold"], curve["net_benefit"].clip(lower=y_ticks[0]), dots=False),
    ]
    return line_chart(
        lines, title=title, x_label="Risk threshold", y_label="Net benefit", x_ticks=x_ticks, y_ticks=y_ticks
    )
