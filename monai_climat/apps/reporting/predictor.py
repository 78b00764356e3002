"""The one path from images to reports, shared by evaluation, inference, Python and the server."""

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from monai_climat import plugins
from monai_climat.apps import migration
from monai_climat.apps.config import Config
from monai_climat.apps.images import prepare_images, unreadable_images
from monai_climat.apps.predictor import Predictor
from monai_climat.apps.reporting.corpus import decode_reports
from monai_climat.apps.reporting.regions import maps_on_original
from monai_climat.calibration.findings import FindingCalibration
from monai_climat.data.cohort.visits import Cohort, Source
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.problems import Problem
from monai_climat.data.reports.drafts import CheckedDraft, check_draft
from monai_climat.data.reports.findings import Labeller, abnormal
from monai_climat.data.reports.studies import Studies, label_studies, read_studies
from monai_climat.data.reports.text import Vocabulary
from monai_climat.files import read_json

BATCHES_AT_ONCE = 32


def make_labeller(name: str, device: torch.device) -> str | Labeller:
    """The labeller of this name on the device, if it runs on one. Otherwise the name itself serves."""
    labeller = plugins.get("labeller", name)
    return labeller(device=device) if "device" in inspect.signature(labeller).parameters else name


@dataclass(frozen=True)
class Draft(CheckedDraft):
    """A `CheckedDraft`, with what the network saw.

    Attributes:
        image: [1, rows, columns] in 0..1, after preprocessing.
        mask: [rows, columns] on that image. It is 1 in the regions that the ADM kept, and all 0 if it dimmed nothing.
        descriptor: the image's pooled features, for finding similar images.
    """

    image: np.ndarray
    mask: np.ndarray
    descriptor: np.ndarray

    @property
    def report(self) -> str:
        return self.text


def predictions_table(studies: Iterable[str], drafts: Iterable[CheckedDraft]) -> pd.DataFrame:
    """The rows of predictions.csv, without the references. A finding that was never learned has no probability."""
    rows = [
        {"study": study, "generated": draft.text, "unchecked": draft.unchecked}
        | {f"p_{name}": np.nan if value is None else value for name, value in draft.probabilities.items()}
        for study, draft in zip(studies, drafts, strict=True)
    ]
    return pd.DataFrame(rows)


def without_arrays(draft: Draft) -> CheckedDraft:
    """A draft that is small enough to keep for every study of a table."""
    return CheckedDraft(*(getattr(draft, field.name) for field in fields(CheckedDraft)))


class Reporter(Predictor):
    """A trained chest_report bundle, ready for a table or one case. `monai_climat.load` makes one.

    Attributes:
        findings: the names of the findings.
        calibration: their probabilities' scaling, and the thresholds for naming them and ruling them out.
        vocabulary: the generator's words; None for a bundle that is only a classifier.

    Example:
        >>> reporter = monai_climat.load("RUN/bundle")  # doctest: +SKIP
        >>> reporter.predict({"image": "chest.dcm"})["generated"][0]  # doctest: +SKIP
    """

    kind = "report"
    cases = "studies"
    uses_images = True
    needs_side = False
    spatial_dims = 2

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        saved = read_json(self.bundle / "models/report.json")
        if self.found.format_version == 1:
            saved = migration.upgrade_report(saved, self.network)
        self.vocabulary = Vocabulary.from_dict(saved["vocabulary"]) if saved["vocabulary"] else None
        self.calibration = FindingCalibration.from_dict(saved["calibration"])
        self.made_up = saved["made_up"]
        self.findings = self.calibration.findings
        self.labeller = make_labeller(config["labeller"], config["device"]) if "labeller" in config.raw else "rules"

    def predict(self, source: Source) -> pd.DataFrame:
        """The predictions for a table (a path or a frame), one case (a dictionary), or a list of cases.

        A study that cannot be answered raises `UserError`.
        """
        with self.prepared(source) as dataset:
            return predictions_table(dataset.rows["study"], self.draft(dataset))

    def drafts(self, source: Source) -> dict[str, CheckedDraft]:
        """Each study's draft, whose `sentences` have their findings, probabilities and regions."""
        with self.prepared(source) as dataset:
            return dict(zip(dataset.rows["study"], map(without_arrays, self.draft(dataset)), strict=True))

    def explain(self, source: Source) -> Draft:
        """The draft of the last study given, with its sentences, the image as the network saw it, and its mask."""
        with self.prepared(source) as dataset:
            return next(self.draft(dataset.select(np.array([dataset.rows["row"].argmax()]))))

    def read(self, source: Source, *, labelled: bool = False) -> Studies:
        return read_studies(source, need_reports=labelled, findings=self.findings, need_all_findings=False)

    def rows_of(self, table: Studies) -> Cohort:
        return Cohort.of_rows(table.name, table.frame)

    def table_flow(self, table: Studies) -> dict[str, int]:
        return table.flow

    def prepare(self, table: Studies, cache: Path, *, labelled: bool = False) -> tuple[CaseDataset, list[Problem]]:
        images = prepare_images(self.config, cache, [{"image": path} for path in table.frame["image"]])
        arrays = {"findings": label_studies(table, self.labeller), "known": table.known} if labelled else {}
        dataset = CaseDataset(table.name, table.frame.reset_index(drop=True), images, arrays)
        problems = [*unreadable_images(table.name, table.frame, images), *self.unfamiliar_images(dataset)]
        for study, row, reason in table.dropped[["item", "row", "reason"]].itertuples(index=False):
            if reason in ("no image", "no frontal view"):
                message = f"the study has {reason}."
                problems.append(Problem(table.name, int(row), "study", study, message, "Give it a frontal image."))
        is_refused = dataset.rows["row"].isin([problem.row for problem in problems if problem.fatal])
        return dataset.select(~is_refused.to_numpy()), problems

    def draft(self, dataset: CaseDataset) -> Iterator[Draft]:
        """The drafts of prepared studies. They are made some batches at a time, so that memory stays bounded."""
        size = self.config["batch_size"] * BATCHES_AT_ONCE
        for start in range(0, len(dataset), size):
            part = dataset.select(np.arange(start, min(start + size, len(dataset))))
            outputs = {name: values.numpy() for name, values in self.run_evaluator(part).items()}
            texts = decode_reports(outputs["tokens"], self.vocabulary) if self.vocabulary else [""] * len(part)
            probabilities = self.calibration.probabilities(outputs["logits"][:, : len(self.findings)])
            is_stated = self.calibration.stated(probabilities) & abnormal(self.findings)
            for row, path in enumerate(part.rows["image"]):
                maps = maps_on_original(
                    self.preprocessing, path, outputs["maps"][row, : len(self.findings)], is_stated[row]
                )
                mask = outputs["mask"][row, 0]
                yield Draft(
                    **vars(check_draft(texts[row], probabilities[row], self.calibration, maps)),
                    image=part.images.read([row])[0] / np.float32(255),
                    mask=(mask & ~mask.all()).astype(np.float32),
                    descriptor=outputs["descriptor"][row],
                )
