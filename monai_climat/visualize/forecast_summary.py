"""summary.html of a forecasting run, with the tables and figures of a paper beside it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.data.tables.table import write_table
from monai_climat.files import write_text
from monai_climat.metrics.forecast.scores import ForecastScores
from monai_climat.metrics.wording import BASELINE_NAMES, MODE_NAMES, RISK_SCORE_NAMES, SCORE_NAMES
from monai_climat.visualize import forecast_figures
from monai_climat.visualize.case_page import Example, describe_case
from monai_climat.visualize.charts import learning_curves
from monai_climat.visualize.forecast_figures import Figure
from monai_climat.visualize.forecast_tables import forecast_tables
from monai_climat.visualize.overlays import overlay
from monai_climat.visualize.page import write_page
from monai_climat.visualize.panels import Panel, make_panels
from monai_climat.visualize.participants import participants_table
from monai_climat.visualize.summary_text import methods_paragraph, opening_sentences


def write_forecast_summary(
    path: str | Path,
    *,
    metrics: ForecastScores,
    predictions: pd.DataFrame,
    flow: Mapping[str, int],
    participants: pd.DataFrame | None = None,
    effects: pd.DataFrame | None = None,
    methods: Sequence[str] = (),
    history: pd.DataFrame | None = None,
    inputs: Mapping[str, str] | None = None,
    shown: Sequence[np.ndarray] = (),
    examples: Sequence[Example] = (),
    made_up: bool = False,
) -> None:
    """Write the page, and the folders `tables` and `figures` beside it.

    Args:
        path: of the page.
        metrics: the result of `score_forecasts`.
        predictions: the table that it scored.
        flow: how many visits went where, by label.
        participants: every visit of the cohort, as `participants_table` takes them.
        effects: hazard ratios, with the columns target, outcome, variable, per (the change that a ratio is for),
            ratio, low and high.
        methods: sentences on how the model was made, with which the methods paragraph opens.
        history: the losses at each epoch.
        inputs: facts about what the network was given, by label.
        shown: some images as the network receives them.
        examples: visits whose forecasts are shown in full.
        made_up: whether to say that the cohort is made up.
    """
    panels = make_panels(metrics, predictions)
    figures = [_figures_of(panel) for panel in panels]
    all_figures = [figure for by_kind in figures for of_kind in by_kind.values() for figure in of_kind]
    tables = forecast_tables(panels, metrics["subgroups"])
    tables["flow"] = pd.DataFrame(flow.items(), columns=["step", "count"])
    if participants is not None:
        tables["participants"] = participants_table(participants, metrics["classes"])
    effects_figure = None
    if effects is not None and len(effects):
        tables["effects"] = effects
        effects_figure = forecast_figures.effects_figure(effects)
        all_figures.append(effects_figure)
    paragraph = methods_paragraph(metrics, panels, ["The cohort is made up.", *methods] if made_up else methods)

    folder = Path(path).parent
    for name, table in tables.items():
        write_table(table, folder / "tables" / f"{name}.csv")
    write_text(folder / "tables" / "methods.txt", paragraph + "\n")
    forecast_figures.write_figures(folder / "figures", all_figures, made_up=made_up)
    write_page(
        path,
        "forecast_summary.html",
        metrics=metrics,
        panels=list(zip(panels, figures, strict=True)),
        opening={panel.target: opening_sentences(panel) for panel in panels if panel.main},
        grading=bool((predictions["horizon"] == 0).all()),
        flow=flow,
        tables=tables,
        effects_figure=effects_figure,
        methods=paragraph,
        curves=learning_curves(history),
        inputs=inputs or {},
        shown=[overlay(image, size=160) for image in shown],
        cases=[describe_case(example) for example in examples],
        made_up=made_up,
        baseline_names=BASELINE_NAMES,
        mode_names=MODE_NAMES,
        score_names=SCORE_NAMES,
        risk_score_names=RISK_SCORE_NAMES,
    )


def _figures_of(panel: Panel) -> dict[str, list[Figure]]:
    """A panel's figures by kind. A main panel has a calibration and a decision figure for each of its events."""
    events = panel.events if panel.main else []
    return {
        "scores": [forecast_figures.score_figure(panel)],
        "reliability": [forecast_figures.reliability_figure(panel)],
        "calibration": [forecast_figures.calibration_figure(panel, event) for event in events],
        "decision": [forecast_figures.decision_figure(panel, event) for event in events],
    }
