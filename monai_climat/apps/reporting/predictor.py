"""The one path from images to reports, shared by evaluation, inference, Python and the server."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from monai_climat.apps.config import Config
from monai_climat.apps.reporting.corpus import drafts
from monai_climat.apps.reporting.samples import StudySamples
from monai_climat.apps.trained_model import TrainedModel
from monai_climat.data.cohort.visits import Source
from monai_climat.data.problems import Problem, raise_problems
from monai_climat.data.reports.findings import FINDINGS
from monai_climat.data.reports.studies import Studies, read_studies
from monai_climat.data.reports.text import Vocabulary
from monai_climat.files import read_json

PROBABILITIES = [f"p_{finding}" for finding in FINDINGS]
BATCHES_AT_ONCE = 32


@dataclass
class Drafts:
    """What the model makes of some studies.

    Attributes:
        table: `study`, `generated` and `p_<finding>`.
        masks: [studies, rows, columns]: true in the regions behind the findings, and all false without any.
        descriptors: [studies, features], for finding similar images.
    """

    samples: StudySamples
    table: pd.DataFrame
    masks: np.ndarray
    descriptors: np.ndarray


@dataclass
class Draft:
    """One study's report, with the `image` [1, rows, columns] as the network saw it and its `mask`, both in 0..1."""

    report: str
    probabilities: dict[str, float]
    image: np.ndarray
    mask: np.ndarray


class Reporter(TrainedModel):
    """A trained chest_report bundle, ready for a table or one case. `monai_climat.load` makes one.

    Example:
        >>> reporter = monai_climat.load("RUN/bundle")  # doctest: +SKIP
        >>> reporter.predict({"image": "chest.dcm"})["generated"][0]  # doctest: +SKIP
    """

    kind = "report"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        saved = read_json(self.bundle / "models/report.json")
        self.vocabulary, self.made_up = Vocabulary.from_dict(saved["vocabulary"]), saved["made_up"]

    def predict(self, source: Source) -> pd.DataFrame:
        """Reports for a table (a path or a frame), one case (a dictionary), or a list of cases.

        A study that cannot be answered raises `UserError`.
        """
        with self._answerable(source) as samples:
            return pd.concat([part.table for part in self.draft(samples)], ignore_index=True)

    def explain(self, source: Source) -> Draft:
        """The report of the last study given, with its findings' probabilities and its mask."""
        with self._answerable(source) as samples:
            return self.explained(samples.select([int(samples.frame["row"].argmax())]))[0]

    def explained(self, samples: StudySamples) -> list[Draft]:
        return [
            Draft(
                row["generated"],
                dict(zip(FINDINGS, map(float, row[PROBABILITIES]), strict=True)),
                part.samples.images.read([at])[0] / np.float32(255),
                part.masks[at].astype(np.float32),
            )
            for part in self.draft(samples)
            for at, row in part.table.iterrows()
        ]

    @contextmanager
    def _answerable(self, source: Source) -> Iterator[StudySamples]:
        with TemporaryDirectory() as cache:
            samples, problems = self.prepare(read_studies(source, need_reports=False), Path(cache))
            raise_problems(problems)
            yield samples

    def prepare(
        self, studies: Studies, cache: Path, findings: np.ndarray | None = None
    ) -> tuple[StudySamples, list[Problem]]:
        """The samples that can be answered, and the problems of the others.

        With true `findings`, as for held-out data, an image unlike those of training earns only a warning.
        """
        known = np.zeros((len(studies), 0), bool) if findings is None else findings
        samples, problems = StudySamples.prepare(studies.name, studies.frame, known, cache, self.preprocessing)
        problems += self.odd_images(studies.name, samples.frame, samples.images, fatal=findings is None)
        failed = samples.frame["row"].isin([problem.row for problem in problems if problem.fatal])
        return samples.select(~failed.to_numpy()), problems

    def draft(self, samples: StudySamples) -> Iterator[Drafts]:
        """The reports of prepared samples, a part at a time, so that the masks are never all in memory."""
        size = self.config["batch_size"] * BATCHES_AT_ONCE
        for start in range(0, len(samples), size):
            part = samples.select(slice(start, start + size))
            outputs = self.config.fork(dataset=part.batches(), network=self.network)["evaluator"].run()
            table = part.frame[["study"]].assign(generated=drafts(outputs["tokens"].numpy(), self.vocabulary))
            table[PROBABILITIES] = outputs["probabilities"].double().numpy()
            masks = outputs["mask"][:, 0].numpy()
            yield Drafts(part, table, masks & ~masks.all(axis=(1, 2), keepdims=True), outputs["descriptor"].numpy())
