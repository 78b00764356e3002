"""The reports that the two baselines draw on. They are patients' text, so they stay in the run, outside its bundle."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from monai_climat.baselines.report import best_fixed_report, nearest_training_images
from monai_climat.networks.weights import load_tensors, save_tensors

FILE = "training_reports.pt"


@dataclass
class ReportLibrary:
    """Reports with their images' descriptors, and the `fixed` one that does best when it is given for every image."""

    reports: list[str]
    descriptors: np.ndarray
    fixed: str

    @classmethod
    def fit(cls, reports: list[str], descriptors: np.ndarray, references: list[str]) -> "ReportLibrary":
        return cls(reports, descriptors, reports[best_fixed_report(reports, references)])

    def answers(self, descriptors: np.ndarray) -> dict[str, list[str]]:
        """Each baseline's report for the images of these descriptors."""
        nearest = nearest_training_images(descriptors, self.descriptors)
        return {"fixed_report": [self.fixed] * len(nearest), "nearest_image": [self.reports[row] for row in nearest]}

    def save(self, folder: Path) -> None:
        save_tensors({**vars(self), "descriptors": torch.tensor(self.descriptors)}, folder / FILE)

    @classmethod
    def find(cls, folder: Path | None) -> "ReportLibrary | None":
        if folder is None or not (folder / FILE).is_file():
            return None
        saved = load_tensors(folder / FILE)
        return cls(saved["reports"], saved["descriptors"].numpy(), saved["fixed"])


def answers_from_each_other(rows: pd.DataFrame, descriptors: np.ndarray) -> dict[str, list[str]]:
    """Without the training reports, each half of the people draws on the other half. One person has no baselines."""
    in_first_half = pd.factorize(rows["subject"])[0] % 2 == 0
    if in_first_half.all():
        return {}
    parts = []
    for half in (in_first_half, ~in_first_half):
        others = rows["report"][~half].tolist()
        answers = ReportLibrary.fit(others, descriptors[~half], others).answers(descriptors[half])
        parts.append(pd.DataFrame(answers, index=np.flatnonzero(half)))
    return {str(name): column.tolist() for name, column in pd.concat(parts).sort_index().items()}
