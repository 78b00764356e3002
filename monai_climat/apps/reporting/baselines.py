"""The reports that the two baselines draw on. They are patients' text, so they stay in the run, outside its bundle."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from monai_climat.apps.reporting.samples import StudySamples
from monai_climat.baselines.report import best_fixed_report, nearest_training_images
from monai_climat.networks.weights import load_tensors, save_tensors

FILE = "training_reports.pt"


@dataclass
class ReportLibrary:
    """Reports with their images' descriptors, and the one that does best when given for every image."""

    reports: list[str]
    descriptors: np.ndarray
    fixed: str

    @classmethod
    def fit(cls, reports: list[str], descriptors: np.ndarray, references: list[str]) -> "ReportLibrary":
        return cls(reports, descriptors, reports[best_fixed_report(reports, references)])

    def answers(self, descriptors: np.ndarray) -> dict[str, list[str]]:
        nearest = nearest_training_images(descriptors, self.descriptors)
        return {"fixed_report": [self.fixed] * len(nearest), "nearest_image": [self.reports[at] for at in nearest]}

    def save(self, run: Path, model: str) -> None:
        save_tensors({**vars(self), "descriptors": torch.tensor(self.descriptors), "model": model}, run / FILE)

    @classmethod
    def find(cls, run: Path, model: str) -> "ReportLibrary | None":
        """The library in this run folder, if it was made with the model of this digest."""
        saved = load_tensors(run / FILE) if (run / FILE).is_file() else {}
        if saved.get("model") != model:
            return None
        return cls(saved["reports"], saved["descriptors"].numpy(), saved["fixed"])


def answers_from_each_other(samples: StudySamples, descriptors: np.ndarray) -> dict[str, list[str]]:
    """Without the training reports, each half of the people draws on the other half. One person has no baselines."""
    half = pd.factorize(samples.frame["subject"])[0] % 2 == 0
    if half.all():
        return {}
    parts = []
    for rows in (half, ~half):
        others = samples.frame["report"][~rows].tolist()
        answers = ReportLibrary.fit(others, descriptors[~rows], others).answers(descriptors[rows])
        parts.append(pd.DataFrame(answers, index=np.flatnonzero(rows)))
    return {str(name): column.tolist() for name, column in pd.concat(parts).sort_index().items()}
