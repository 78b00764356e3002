"""The summary page of a report generator's evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.calibration.findings import FindingCalibration
from monai_climat.data.reports.drafts import CheckedDraft, DraftSentence
from monai_climat.data.reports.findings import abnormal, plain_name
from monai_climat.metrics.report import harm
from monai_climat.metrics.report.verdict import CLINICAL_NAMES, WORDING_NAMES, ReportScores, baseline_name
from monai_climat.visualize.charts import learning_curves
from monai_climat.visualize.overlays import overlay
from monai_climat.visualize.page import write_page

PICTURE_SIZE = 384
MAIN_SCORES = {
    "clinical_f1_micro": "Clinical F1",
    "clinical_recall_micro": "True findings named (recall)",
    "clinical_precision_micro": "Named findings that are true (precision)",
    **harm.NAMES,
}


@dataclass
class ReportExample:
    """A case to show on the page.

    Attributes:
        title: its heading.
        draft: what the model made of it.
        reference: the radiologist's report, if there is one.
        image: the whole upright image [channels, rows, columns] in 0..1, on which the draft's boxes are drawn.
    """

    title: str
    draft: CheckedDraft
    reference: str | None = None
    image: np.ndarray | None = None

    @property
    def picture(self) -> np.ndarray | None:
        return None if self.image is None else overlay(self.image, size=PICTURE_SIZE)

    @property
    def sentences(self) -> dict[str, list[DraftSentence]]:
        """Each sentence of the draft, with the findings that it speaks of."""
        grouped: dict[str, list[DraftSentence]] = {}
        for entry in self.draft.sentences:
            grouped.setdefault(entry.sentence, []).append(entry)
        return grouped


def write_report_summary(
    path: str | Path,
    *,
    metrics: ReportScores,
    flow: Mapping[str, int],
    history: pd.DataFrame | None = None,
    examples: Sequence[ReportExample] = (),
    made_up: bool = False,
    inputs: Mapping[str, str] | None = None,
    baseline_source: str = "the training split",
    calibration: FindingCalibration | None = None,
) -> None:
    """Write one self-contained page.

    Args:
        path: the file to write.
        metrics: the result of `score_reports`.
        flow: counts from the table's rows to the studies that were scored.
        history: the losses of each epoch, for the learning curves.
        examples: the cases to show.
        made_up: whether to say that the data is made up.
        inputs: further facts about the run, by name.
        baseline_source: where the baselines take their reports from.
        calibration: the model's thresholds, to show what its drafts may say of each finding.
    """
    rules = [rule for rule in calibration.rules if abnormal([rule.name])[0]] if calibration else []
    write_page(
        path,
        "report_summary.html",
        metrics=metrics,
        main_scores=MAIN_SCORES,
        wording_scores=WORDING_NAMES if "bleu_4" in metrics else {},
        other_scores={key: name for key, name in CLINICAL_NAMES.items() if key not in MAIN_SCORES},
        baseline_names=[baseline_name(key).capitalize() for key in metrics["baselines"]],
        baseline_source=baseline_source,
        plain_name=plain_name,
        rules=rules,
        flow=flow,
        curves=learning_curves(history),
        examples=examples,
        made_up=made_up,
        inputs=inputs or {},
    )
