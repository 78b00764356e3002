"""A trained bundle as the server sees it, whichever its task."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import monai_climat
from monai_climat.data.cohort.visits import Cohort
from monai_climat.errors import UserError
from monai_climat.files import read_json, write_json
from monai_climat_label.studies import Values


@dataclass
class Heat:
    """A map over the part of one side's prepared image that the network saw, which had the shape `seen`."""

    side: str
    grid: np.ndarray
    seen: tuple[int, ...]


@dataclass
class Answer:
    """What the client gets, and the maps behind the mask."""

    result: Values
    heat: list[Heat] = field(default_factory=list)


class Model(ABC):
    """The user's bundle, or the fine-tuned one in `folder` that has taken its place. The user's is only ever read.

    Attributes:
        mask_name: what the segmentation shows.
    """

    mask_name: str

    def __init__(self, name: str, predictor: Any, folder: Path, options: Values) -> None:
        self.name, self.folder, self.options = name, folder, options
        self.given, self._predictor, self.cache = predictor.bundle, predictor, folder / "cache"

    @property
    def bundle(self) -> Path:
        """Read at each use, because another process does the fine-tuning."""
        pointer = self.folder / "current.json"
        return self.folder / read_json(pointer)["bundle"] if pointer.exists() else self.given

    @property
    def predictor(self) -> Any:
        if (bundle := self.bundle) != self._predictor.bundle:
            self._predictor = self.load(bundle)
        return self._predictor

    def load(self, bundle: Path) -> Any:
        return monai_climat.load(bundle, **self.options)

    def adopt(self, bundle: Path) -> None:
        write_json(self.folder / "current.json", {"bundle": bundle.relative_to(self.folder).as_posix()})

    @property
    @abstractmethod
    def targets(self) -> list[str]:
        """The values that make a label."""

    @property
    @abstractmethod
    def has_map(self) -> bool:
        """Whether the network says where in the image it looked."""

    @abstractmethod
    def describe(self) -> Values:
        """For the page: `kind`, `made_up`, `image` (whether it reads one), `spatial_dims` and `fields`."""

    @abstractmethod
    def answer(self, visits: list[Values], *, pictures: bool = False) -> Answer:
        """The bundle's prediction for the last visit. With `pictures`, also what the page draws."""

    @abstractmethod
    def uncertainties(self, cases: list[Values]) -> list[float]:
        """For each case, the entropy of the model's answer to what a reader would be asked, from 0 to 1."""

    @abstractmethod
    def check(self, values: Values) -> None:
        """Refuse a label that could not be trained on."""

    @abstractmethod
    def table(self, rows: list[Values]) -> pd.DataFrame:
        """These rows as the bundle's cohort table."""

    @abstractmethod
    def prepare(self, table: pd.DataFrame) -> tuple[Cohort, Any]:
        """A labelled table's rows, and the predictor's samples of them."""

    def known_subjects(self, table: pd.DataFrame) -> set[str]:
        """Those whom the model was trained or calibrated on."""
        cohort, samples = self.prepare(table)
        overlaps = (record.overlap(cohort, images=samples.images.digests) for record in self.predictor.people)
        return set().union(*overlaps)

    @abstractmethod
    def compare(self, candidate: Any, samples: Any) -> tuple[pd.DataFrame, str]:
        """Each person's loss under the `current` and the `candidate` model, and any other objection to the latter."""


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """The predictors' warnings quote clinical values, so they go to the client and not to the log."""
    lines: list[str] = []
    with redirect_stderr(io.StringIO()) as stream:
        yield lines
    lines += dict.fromkeys(line for line in stream.getvalue().splitlines() if line.startswith("Warning: "))


def records(table: pd.DataFrame) -> list[Values]:
    """Rows that JSON can carry."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def require_cells(values: Values, names: list[str]) -> None:
    for name in names:
        if isinstance(values.get(name), dict | list):
            raise UserError(f"'{name}' must be one number or text.")
