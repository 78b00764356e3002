"""A trained bundle as the server sees it, whichever its task.

This module and its two subclasses are the only ones that call a predictor.
"""

import io
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Generic, TypeVar, cast

import numpy as np
import pandas as pd

import monai_climat
from monai_climat.apps.predictor import Predictor
from monai_climat.data.problems import raise_problems
from monai_climat.errors import require_choice
from monai_climat.files import read_json, write_json
from monai_climat.transforms import map_to_original
from monai_climat_label.fields import Field
from monai_climat_label.messages import Wording
from monai_climat_label.values import Json, Values

TaskPredictor = TypeVar("TaskPredictor", bound=Predictor)
VERSION_DIGITS = 12

_one_prediction_at_a_time = threading.RLock()


@dataclass
class Heat:
    """A map over what the network saw of one side's prepared image, which had the shape `input_shape`."""

    side: str
    grid: np.ndarray
    input_shape: tuple[int, ...]


@dataclass
class Answer:
    """What the client gets, and the maps behind the mask or the overlay."""

    result: Json
    heat: list[Heat] = field(default_factory=list)


@dataclass
class Prepared:
    """What a model makes of some rows, each named by its position.

    Attributes:
        answered: the rows that it would answer. A film of both knees without a side is there twice.
        refusals: why it refuses the others.
        digests: a digest of each answered row's prepared image, which is empty if it has none.
    """

    answered: list[int]
    refusals: dict[int, str]
    digests: dict[int, str]


class Model(ABC, Generic[TaskPredictor]):
    """The user's bundle, or the fine-tuned one that has taken its place. The user's is only ever read.

    Args:
        name: what clients call it.
        predictor: the user's bundle, loaded.
        folder: where its fine-tunings are kept.
        options: the `device` and `precision`.
        wording: for the reasons of refusals.

    Attributes:
        kind: "forecast" or "report".
        mask_name: what its segmentation shows.
        targets: the columns that make a label.
        fields: its grades and clinical variables.
        horizons: the years for which it answers, today first. Empty for reports.
        uses_images: whether it reads an image.
        needs_side: whether it must be told the side of a single knee or eye.
        spatial_dims: 2 or 3.
        has_map: whether it says where in the image it looked.
    """

    kind: str
    mask_name: str
    targets: list[str]
    fields: list[Field]
    horizons: list[float]
    uses_images: bool
    needs_side: bool
    spatial_dims: int
    has_map: bool

    def __init__(
        self, name: str, predictor: TaskPredictor, folder: Path, options: dict[str, str], wording: Wording
    ) -> None:
        self.name = name
        self.given = predictor
        self.folder = folder
        self.options = options
        self.wording = wording
        self.cache = folder / "cache"
        self._current = predictor
        self._read_description(predictor)

    @abstractmethod
    def _read_description(self, predictor: TaskPredictor) -> None:
        """Set the attributes that depend on the bundle. Fine-tuning changes none of them."""

    @property
    def columns(self) -> list[str]:
        """The columns that it reads or is trained on."""
        return list(dict.fromkeys([*self.targets, *(field.name for field in self.fields)]))

    @property
    def has_sides(self) -> bool:
        """Whether a label may be for a left or a right side."""
        return self.kind == "forecast" and self.uses_images and self.spatial_dims == 2

    def _adopted(self) -> Json:
        """Read at each use, because another process does the fine-tuning."""
        pointer = self.folder / "current.json"
        return read_json(pointer) if pointer.exists() else {}

    @property
    def bundle(self) -> Path:
        """The bundle that answers."""
        adopted = self._adopted()
        return self.folder / adopted["bundle"] if adopted else self.given.bundle

    @property
    def predictor(self) -> TaskPredictor:
        """The predictor that answers."""
        bundle = self.bundle
        if bundle != self._current.bundle:
            self._current = self.load(bundle)
        return self._current

    def load(self, bundle: Path) -> TaskPredictor:
        """Open a fine-tuned bundle of this model."""
        return cast(TaskPredictor, monai_climat.load(bundle, **self.options))

    def adopt(self, bundle: Path) -> None:
        """Let a fine-tuned bundle answer from now on, in every server on this folder."""
        pointer = {"bundle": bundle.relative_to(self.folder).as_posix(), "adopted_at": time.time()}
        write_json(self.folder / "current.json", pointer)

    def identity(self) -> Json:
        """Which model answers: its `name`, a `version` that changes with its weights, and whether `fine_tuned`."""
        adopted = self._adopted()
        version = Path(adopted["bundle"]).parent.name if adopted else self.given.digest[:VERSION_DIGITS]
        return {
            "name": self.name,
            "version": version,
            "fine_tuned": bool(adopted),
            "adopted_at": adopted.get("adopted_at"),
        }

    def describe(self) -> Json:
        """What a form needs to know."""
        return {
            "kind": self.kind,
            "made_up": self.given.made_up,
            "image": self.uses_images,
            "spatial_dims": self.spatial_dims,
            "has_sides": self.has_sides,
            "needs_side": self.needs_side,
            "has_map": self.has_map,
            "horizons": self.horizons,
            "targets": self.targets,
            "fields": [asdict(field) for field in self.fields],
        }

    def prepare(self, rows: list[Values], cache: Path) -> Prepared:
        """Find out which of these rows the model would answer. No network is run."""
        with predicting():
            predictor = self.predictor
            dataset, problems = predictor.prepare(predictor.read(self.table(rows)), cache)
            raise_problems(problem for problem in problems if problem.fatal and problem.row is None)
        refusals: dict[int, str] = {}
        for problem in problems:
            if problem.fatal and problem.row is not None:
                refusals.setdefault(problem.row - 1, self.wording.problem(problem)["message"])
        answered = (dataset.rows["row"] - 1).tolist()
        return Prepared(answered, refusals, dict(zip(answered, dataset.images.digests, strict=True)))

    def image_refusal(self, image: str, side: str) -> str:
        """Why the model would answer for no side of this image, or "". An unknown side is no reason."""
        side = side or ("L" if self.needs_side else "")
        row: Values = {"id": "upload", "subject": "upload", "time": 0, "side": side or None, "image": image}
        with TemporaryDirectory() as cache:
            prepared = self.prepare([row], Path(cache))
        return "" if prepared.answered else prepared.refusals[0]

    def known_subjects(self, table: pd.DataFrame) -> set[str] | None:
        """Those in a table whom the model was trained or calibrated on. None if its run folder is not there to say."""
        people = self.predictor.training_people()
        if people is None:
            return None
        dataset, _ = self.predictor.prepare(self.predictor.read(table), self.cache)
        return set(people.overlap(dataset.cohort, dataset.images.digests))

    def on_original(self, image: str, heat: Heat, *, upright: bool) -> tuple[np.ndarray, np.ndarray]:
        """A map on the image's own pixels, from 0 at its lowest to 1 at its peak, and a volume's affine.

        With `upright`, a radiograph's map is turned as the page shows the image, and not as the file stores it.
        """
        grid = heat.grid.astype(np.float32)
        scaled = (grid - grid.min()) / (np.ptp(grid) or 1)
        case: dict[Hashable, object] = {"image": image, "side": heat.side}
        with predicting():
            result = map_to_original(self.predictor.preprocessing, case, scaled, heat.input_shape, upright=upright)
        return result.numpy(), np.asarray(result.affine)

    @abstractmethod
    def table(self, rows: list[Values]) -> pd.DataFrame:
        """These rows as the bundle's cohort table."""

    @abstractmethod
    def answer(self, visits: list[Values], request: Json, *, explain: bool) -> Answer:
        """The prediction for the last visit. With `explain`, also the maps. `request` has any options."""

    @abstractmethod
    def uncertainties(self, cases: list[Values]) -> list[float]:
        """For each case, the entropy of the model's answer to what a reader would be asked, from 0 to 1."""

    @abstractmethod
    def check_values(self, cells: Values) -> None:
        """Refuse grades, reports or clinical values that could not be true or could not be trained on."""

    @abstractmethod
    def check_label(self, label: Values) -> None:
        """Refuse a label that lacks the side or the image that training needs."""

    @abstractmethod
    def compare(self, candidate: TaskPredictor, held_out: pd.DataFrame) -> tuple[pd.DataFrame, str]:
        """Each person's loss under the `current` and the `candidate` model, and any other objection to the latter."""


@contextmanager
def predicting() -> Iterator[list[str]]:
    """Wait for any other prediction to end, and yield a list that holds the predictor's warnings afterwards.

    The warnings quote clinical values, so they go to the client and not to the log.
    """
    warnings: list[str] = []
    with _one_prediction_at_a_time, redirect_stderr(io.StringIO()) as stream:
        yield warnings
    warnings += dict.fromkeys(line for line in stream.getvalue().splitlines() if line.startswith("Warning: "))


def chosen_models(models: Sequence[Model], request: Json) -> list[Model]:
    """The model that a request names, or else all."""
    name = request.get("model")
    if not name:
        return list(models)
    require_choice("model", str(name), [model.name for model in models])
    return [model for model in models if model.name == name]
