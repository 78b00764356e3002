"""Visits as the arrays and batches that a forecasting network takes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from monai_climat.data.images.cache import CachedImages


@dataclass(frozen=True, eq=False)
class Samples:
    """One sample for each row of `visits`. `samples[rows]` is a batch, which reads only its own images.

    Attributes:
        variables: N x columns, the summary of earlier visits last; NaN is missing.
        grades: N x targets, today's; -1 is missing.
        labels: N x targets x (1 + horizons); -1 is missing.
        features: for a frozen backbone, its output for each cache file, which then stands in for the image.
    """

    visits: pd.DataFrame
    variables: np.ndarray
    grades: np.ndarray
    labels: np.ndarray
    images: CachedImages
    features: dict[str, np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.visits)

    def select(self, rows: np.ndarray) -> "Samples":
        """The samples at these positions, or where this mask is true."""
        return replace(
            self,
            visits=self.visits.iloc[rows].reset_index(drop=True),
            variables=self.variables[rows],
            grades=self.grades[rows],
            labels=self.labels[rows],
            images=CachedImages(self.images.files[rows], self.images.digests[rows]),
        )

    def __getitem__(self, rows: np.ndarray) -> dict[str, Any]:
        present = self.images.files[rows] != ""
        batch = {
            "variables": self.variables[rows],
            "grades": self.grades[rows],
            "label": self.labels[rows],
            "image_index": np.where(present, present.cumsum() - 1, -1),
        }
        if present.any() and self.features is not None:
            batch["features"] = np.stack([self.features[file] for file in self.images.files[rows[present]]])
        elif present.any():
            batch["image"] = self.images.read(rows[present])
        return batch
