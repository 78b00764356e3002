"""The summary page of a report generator's evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monai_climat.metrics.report.verdict import SCORE_NAMES, TEXT_CRITERIA, baseline_name
from monai_climat.visualize.charts import learning_curves
from monai_climat.visualize.overlays import overlay
from monai_climat.visualize.page import write_page

FINDINGS_SHOWN = 4


@dataclass
class ReportExample:
    """One case: `image` is [channels, rows, columns], and `mask` any grid that covers it, both in 0..1."""

    title: str
    generated: str
    reference: str | None = None
    image: np.ndarray | None = None
    mask: np.ndarray | None = None
    probabilities: Mapping[str, float] = field(default_factory=dict)


def write_report_summary(
    path: str | Path,
    *,
    metrics: Mapping[str, Any],
    flow: Mapping[str, int],
    history: pd.DataFrame | None = None,
    examples: Sequence[ReportExample] = (),
    made_up: bool = False,
    inputs: Mapping[str, str] | None = None,
    baseline_source: str = "the training split",
) -> None:
    """Write one self-contained page from the result of `score_reports`. `inputs` are further facts about the run."""
    write_page(
        path,
        "report_summary.html",
        metrics=metrics,
        score_names=SCORE_NAMES,
        criteria=TEXT_CRITERIA,
        baseline_names=[baseline_name(key).capitalize() for key in metrics["baselines"]],
        baseline_source=baseline_source,
        flow=flow,
        curves=learning_curves(history),
        cases=[_case(example) for example in examples],
        made_up=made_up,
        inputs=inputs or {},
    )


def _case(example: ReportExample) -> dict[str, Any]:
    pictures = {}
    if example.image is not None:
        pictures["Image"] = overlay(example.image)
        if example.mask is not None:
            # A mask that keeps the whole image points at nothing.
            marked = np.ptp(example.mask) > 0
            heat = example.mask - np.min(example.mask)
            pictures["Regions marked (ADM)" if marked else "No region marked"] = overlay(example.image, heat)
    likeliest = sorted(example.probabilities.items(), key=lambda item: -item[1])[:FINDINGS_SHOWN]
    return {"example": example, "pictures": pictures, "likeliest": likeliest}
