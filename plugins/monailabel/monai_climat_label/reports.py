"""Serving a report bundle."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from monai_climat.apps.reporting.predictor import PROBABILITIES
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import raise_problems
from monai_climat.data.reports.findings import label_reports
from monai_climat.data.reports.studies import read_studies
from monai_climat.data.reports.text import training_text
from monai_climat.errors import UserError
from monai_climat.limits import MAX_REPORT_CHARACTERS
from monai_climat.metrics.report.text_overlap import rouge_l, scoring_words
from monai_climat.visualize.overlays import overlay
from monai_climat.visualize.page import image_uri
from monai_climat_label.model import Answer, Heat, Model
from monai_climat_label.studies import Values


class ReportModel(Model):
    mask_name = "mask"
    targets = ["report"]
    has_map = True

    def describe(self) -> Values:
        return {"kind": "report", "made_up": self.predictor.made_up, "image": True, "spatial_dims": 2, "fields": []}

    def table(self, rows: list[Values]) -> pd.DataFrame:
        table = pd.DataFrame(rows, columns=["subject", "id", "image", "report", "split"])
        return table.rename(columns={"id": "study"}).dropna(subset="report")

    def answer(self, visits: list[Values], *, pictures: bool = False) -> Answer:
        example = self.predictor.explain(_case(visits[-1]))
        result = {"report": example.report, "findings": example.probabilities}
        if pictures:
            result["pictures"] = [image_uri(overlay(example.image, heat, size=384)) for heat in (None, example.mask)]
        return Answer(result, [Heat("", example.mask, example.image.shape[1:])])

    def uncertainties(self, cases: list[Values]) -> list[float]:
        studies = [_case(case) | dict.fromkeys(("subject", "study"), f"{at:06}") for at, case in enumerate(cases)]
        chances = self.predictor.predict(studies).sort_values("study")[PROBABILITIES].to_numpy(float)
        return ((entr(chances) + entr(1 - chances)).mean(axis=1) / np.log(2)).tolist()

    def check(self, values: Values) -> None:
        report = values["report"]
        if not isinstance(report, str) or len(report) > MAX_REPORT_CHARACTERS or not training_text(report):
            raise UserError(f"A report must describe the image in text of up to {MAX_REPORT_CHARACTERS:,} characters.")
        _case(values)

    def prepare(self, table: pd.DataFrame) -> tuple[Cohort, Any]:
        studies = read_studies(table)
        samples, problems = self.predictor.prepare(studies, self.cache, label_reports(studies.frame["report"]))
        raise_problems(problems)
        return samples.cohort, samples

    def compare(self, candidate: Any, samples: Any) -> tuple[pd.DataFrame, str]:
        table, findings = samples.frame, samples.findings
        references = [scoring_words(text) for text in table["report"]]
        losses, wrong = pd.DataFrame(index=table.index), {}
        for name, predictor in (("current", self.predictor), ("candidate", candidate)):
            drafts = [text for part in predictor.draft(samples) for text in part.table["generated"]]
            losses[name] = 1 - rouge_l([scoring_words(text) for text in drafts], references)
            wrong[name] = int((label_reports(drafts) != findings).sum())
        objection = f"its drafts get {wrong['candidate']} findings wrong, against {wrong['current']} now"
        return losses.groupby(table["subject"]).mean(), objection if wrong["candidate"] > wrong["current"] else ""


def _case(values: Values) -> Values:
    if not values["image"]:
        raise UserError("This model drafts a report from an image. Choose or upload one.")
    return {"image": values["image"]}
