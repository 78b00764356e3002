"""Studies with their prepared images, and the batches that each stage makes of them."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from monai_climat.apps.fitting import cache_images
from monai_climat.apps.run_folder import digest
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.images.cache import CachedImages, Case
from monai_climat.data.problems import Problem
from monai_climat.files import atomic

Column = Callable[[np.ndarray], Any]


@dataclass
class Batches:
    """A dataset for `BatchLoader` over some `rows`. Each column maps an array of rows to an array."""

    rows: np.ndarray
    columns: Mapping[str, Column]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: np.ndarray) -> dict[str, Tensor]:
        rows = self.rows[positions]
        return {"row": torch.tensor(rows)} | {name: torch.as_tensor(read(rows)) for name, read in self.columns.items()}


@dataclass
class StudySamples:
    """The rows of a studies table, their cached images and, where there are reports, their findings."""

    name: str
    frame: pd.DataFrame
    images: CachedImages
    findings: np.ndarray

    @classmethod
    def prepare(
        cls, name: str, frame: pd.DataFrame, findings: np.ndarray, cache: Path, transform: Callable[[Case], Any]
    ) -> tuple["StudySamples", list[Problem]]:
        """The samples, and a problem for each unreadable image."""
        images = cache_images(cache, transform, [{"image": path} for path in frame["image"]])
        rows = frame["row"].tolist()
        unreadable = [Problem(name, rows[at], "image", "", error) for at, error in images.errors.items()]
        return cls(name, frame.reset_index(drop=True), images, findings), unreadable

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def cohort(self) -> Cohort:
        return Cohort.of_rows(self.name, self.frame)

    def select(self, rows: Any) -> "StudySamples":
        images = CachedImages(self.images.files[rows], self.images.digests[rows])
        return StudySamples(self.name, self.frame.iloc[rows].reset_index(drop=True), images, self.findings[rows])

    def batches(self, rows: np.ndarray | None = None) -> Batches:
        columns: dict[str, Column] = {"image": self.images.read, "findings": self.findings.__getitem__}
        return Batches(np.arange(len(self)) if rows is None else rows, columns)

    def digest(self, *models: str) -> str:
        table = self.frame.drop(columns="row").assign(image=self.images.digests)
        return digest(table, pd.DataFrame(self.findings).add_prefix("finding"), models)


@dataclass
class RowStore:
    """An array too large for memory, in files of `chunk` consecutive rows, which any process may write."""

    folder: Path
    chunk: int

    def write(self, rows: Tensor, values: Tensor) -> None:
        buffer = io.BytesIO()  # numpy's own file writer reports a full disk without its error number
        np.save(buffer, values.contiguous().cpu().numpy())
        with atomic(self.folder / f"{int(rows[0]) // self.chunk}.npy") as partial:
            partial.write_bytes(buffer.getbuffer())

    def read(self, rows: np.ndarray) -> np.ndarray:
        places = (divmod(row, self.chunk) for row in rows)
        return np.stack([np.load(self.folder / f"{file}.npy", mmap_mode="r")[row] for file, row in places])
