"""Serving a report bundle."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from scipy.special import entr, xlogy

from monai_climat.apps.reporting.predictor import Reporter
from monai_climat.data.reports.findings import label_reports
from monai_climat.data.reports.text import training_text
from monai_climat.errors import UserError
from monai_climat.limits import MAX_REPORT_CHARACTERS
from monai_climat_label.model import Answer, Heat, Model, predicting
from monai_climat_label.values import Json, Values

SMALLEST_PROBABILITY = 1e-6


class ServedReporter(Model[Reporter]):
    """A model that drafts the report of a chest radiograph."""

    kind = "report"
    mask_name = "mask"

    def _read_description(self, predictor: Reporter) -> None:
        self.targets = ["report"]
        self.fields = []
        self.horizons = []
        self.uses_images = True
        self.needs_side = False
        self.spatial_dims = 2
        self.has_map = True

    def table(self, rows: list[Values]) -> pd.DataFrame:
        return pd.DataFrame(rows, columns=["subject", "id", "image", "report"]).rename(columns={"id": "study"})

    def answer(self, visits: list[Values], request: Json, *, explain: bool) -> Answer:
        draft = self.predictor.explain({"image": _image(visits[-1])})
        result = {
            "report": draft.report,
            # A reader does assess the whole image, so the line on what the model did not is no part of their text.
            "starting_text": " ".join(dict.fromkeys(row.sentence for row in draft.sentences)),
            "sentences": [asdict(row) for row in draft.sentences],
            "findings": draft.probabilities,
            "states": draft.states,
        }
        return Answer(result, [Heat("", draft.mask, draft.image.shape[1:])] if explain else [])

    def uncertainties(self, cases: list[Values]) -> list[float]:
        names = [f"{number:06}" for number in range(len(cases))]
        table = pd.DataFrame({"subject": names, "study": names, "image": [_image(case) for case in cases]})
        chances = self.predictor.predict(table).sort_values("study").filter(regex="^p_")
        return ((entr(chances) + entr(1 - chances)).mean(axis=1) / np.log(2)).fillna(0).tolist()

    def check_values(self, cells: Values) -> None:
        report = cells.get("report")
        if report is None:
            return
        if not isinstance(report, str) or not report.strip():
            raise UserError("The report is empty. Describe what the image shows.")
        if len(report) > MAX_REPORT_CHARACTERS:
            raise UserError(f"The report has {len(report):,} characters. Shorten it to {MAX_REPORT_CHARACTERS:,}.")
        if not training_text(report):
            raise UserError(
                "The report says nothing of this image itself. The model sees no earlier study, so it cannot learn "
                'from a comparison such as "Unchanged". Name what the image shows, as in "Cardiomegaly, unchanged".'
            )

    def check_label(self, label: Values) -> None:
        _image(label)

    def compare(self, candidate: Reporter, held_out: pd.DataFrame) -> tuple[pd.DataFrame, str]:
        studies = held_out.set_index("study")
        losses = {}
        wrong = {}
        for name, predictor in (("current", self.predictor), ("candidate", candidate)):
            with predicting():
                drafts = predictor.predict(held_out).set_index("study").loc[studies.index]
            findings = predictor.findings
            truth = label_reports(studies["report"], findings=findings)
            chances = drafts[[f"p_{finding}" for finding in findings]]
            chances = chances.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
            losses[name] = -(xlogy(truth, chances) + xlogy(~truth, 1 - chances))
            wrong[name] = int((label_reports(drafts["generated"], findings=findings) != truth).sum())
        # A finding that either model does not assess has no probability, and counts for neither.
        is_shared = losses["current"].notna() & losses["candidate"].notna()
        by_study = pd.DataFrame({name: loss[is_shared].mean(axis=1) for name, loss in losses.items()}).dropna()
        objection = f"its drafts get {wrong['candidate']} findings wrong, against {wrong['current']} now"
        return by_study.groupby(studies["subject"]).mean(), objection if wrong["candidate"] > wrong["current"] else ""


def _image(values: Values) -> str:
    if not values["image"]:
        raise UserError("This model drafts a report from an image. Choose or upload one.")
    return str(values["image"])
