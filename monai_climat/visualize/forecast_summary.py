"""summary.html of a forecasting run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monai_climat.metrics.forecast.labelled_rows import Forecasts, labelled_parts
from monai_climat.metrics.forecast.scores import ForecastScores
from monai_climat.metrics.forecast.weighted_scores import ECE_BINS, confidence_bins
from monai_climat.metrics.wording import BASELINE_NAMES, MODE_NAMES, SCORE_NAMES, horizon_name, number
from monai_climat.visualize.case_page import Example, describe_case
from monai_climat.visualize.charts import Series, learning_curves, line_chart
from monai_climat.visualize.overlays import overlay
from monai_climat.visualize.page import write_page

CHARTED = {
    "log_loss": "Log loss (lower is better)",
    "balanced_accuracy": "Balanced accuracy (higher is better)",
    "auc": "AUC (higher is better)",
}


def write_forecast_summary(
    path: str | Path,
    *,
    metrics: ForecastScores,
    predictions: pd.DataFrame,
    flow: Mapping[str, int],
    history: pd.DataFrame | None = None,
    inputs: Mapping[str, str] | None = None,
    shown: Sequence[np.ndarray] = (),
    examples: Sequence[Example] = (),
    made_up: bool = False,
) -> None:
    """Write the page from `score_forecasts`' result and the predictions that it scored."""
    parts = labelled_parts(predictions)
    panels = [
        _panel(target, mode, scores, parts[target, mode], metrics["classes"][target])
        for target, modes in metrics["targets"].items()
        for mode, scores in modes.items()
    ]
    write_page(
        path,
        "forecast_summary.html",
        metrics=metrics,
        panels=panels,
        grading=all(list(panel["scores"]["horizons"]) == ["0"] for panel in panels),
        flow=flow,
        curves=learning_curves(history),
        inputs=inputs or {},
        shown=[overlay(image, size=160) for image in shown],
        cases=[describe_case(example) for example in examples],
        made_up=made_up,
        baseline_names=BASELINE_NAMES,
        mode_names=MODE_NAMES,
        score_names=SCORE_NAMES,
    )


def _panel(target: str, mode: str, scores: dict[str, Any], rows: pd.DataFrame, classes: list[str]) -> dict[str, Any]:
    cells = Forecasts.from_table(rows, classes, np.arange(len(rows))).by_horizon()
    charts = [_by_horizon(scores, name) for name in CHARTED] if len(cells) > 1 else []
    errors = [entry["ece"]["value"] for entry in scores["horizons"].values()]
    return {
        "target": target,
        "mode": mode,
        "classes": classes,
        "scores": scores,
        "columns": [
            name
            for name in SCORE_NAMES
            if name in scores["mean"] and (max(cells) > 0 or not name.startswith("progression"))
        ],
        "charts": [chart for chart in charts if chart],
        "reliability": [
            _reliability(cell, f"{horizon_name(horizon)}, ECE {number(error)}")
            for (horizon, cell), error in zip(cells.items(), errors, strict=True)
        ],
        "confusion": {horizon: _confusion(cell, len(classes)) for horizon, cell in cells.items()},
    }


def _by_horizon(scores: dict[str, Any], name: str) -> dict[str, Any] | None:
    def column(block: dict[str, Any], key: str = "value") -> list[Any]:
        return [entry[name][key] for entry in block["horizons"].values()]

    years = [float(horizon) for horizon in scores["horizons"]]
    lines = [
        Series(BASELINE_NAMES.get(baseline, baseline), years, column(block), f"c{index} dashed", dots=False)
        for index, (baseline, block) in enumerate(scores["baselines"].items(), start=1)
    ]
    model = Series("Model", years, column(scores), low=column(scores, "low"), high=column(scores, "high"))
    return line_chart([*lines, model], title=CHARTED[name], x_label="Years ahead", x_ticks=years)


def _reliability(cell: Forecasts, title: str) -> dict[str, Any] | None:
    """Each bin's share of hits against its mean confidence, with Wilson's interval."""
    confidence, hit = cell.probabilities.max(axis=1), cell.probabilities.argmax(axis=1) == cell.observed
    bins = confidence_bins(confidence)
    sums = np.stack([np.bincount(bins, weights, ECE_BINS) for weights in (None, confidence, hit)])
    rows, stated, hits = sums[:, sums[0] > 0]
    z = 1.96
    centre = (hits + z**2 / 2) / (rows + z**2)
    half = z * np.sqrt(hits * (rows - hits) / rows + z**2 / 4) / (rows + z**2)
    lines = [
        Series("Perfect calibration", [0, 1], [0, 1], "guide", dots=False),
        Series("Model", stated / rows, hits / rows, low=(centre - half).clip(0), high=(centre + half).clip(max=1)),
    ]
    return line_chart(lines, title=title, x_label="Stated confidence", x_ticks=[0, 0.25, 0.5, 0.75, 1])


def _confusion(cell: Forecasts, classes: int) -> list[list[int]]:
    pairs = cell.observed * classes + cell.probabilities.argmax(axis=1)
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes).tolist()
