"""What the predictors of all tasks share. Evaluation, inference, Python and the server all answer through one."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from monai_climat.apps.bundle_io import find_bundle, load_trained_weights, read_arrays, read_inference_config
from monai_climat.apps.config import Config
from monai_climat.data.cohort.people import TrainingPeople
from monai_climat.data.cohort.visits import Cohort, Source
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.images.profile import ImageProfile
from monai_climat.data.problems import Problem, at_rows, raise_problems
from monai_climat.engines.device import choose_device
from monai_climat.errors import UserError
from monai_climat.files import read_json


class Table(Protocol):
    """A table as a task reads it, such as a `Cohort`."""

    def select(self, mask: np.ndarray) -> Self: ...


class Predictor(ABC):
    """A trained bundle, opened from its evaluate or inference config.

    Attributes:
        kind: the task's name.
        cases: what the task calls its cases, such as "visits".
        bundle: the bundle's folder.
        made_up: whether it was trained on made-up data.
        uses_images, spatial_dims: whether it reads images, and whether those are 2D or 3D.
    """

    kind: str
    cases: str
    made_up: bool
    uses_images: bool
    spatial_dims: int

    def __init__(self, config: Config) -> None:
        self.found = find_bundle(config.folder.parent)
        self.bundle = self.found.root
        if self.found.task != self.kind:
            raise UserError(f"{self.bundle} is a {self.found.task} bundle. Give a {self.kind} bundle.")
        self.config = config
        with torch.random.fork_rng(devices=[]):  # building draws random weights, which must not move the caller's seed
            self.network = load_trained_weights(config["network_def"], self.bundle)
        self.preprocessing = config["preprocessing"]
        arrays = read_arrays(self.found, "images.npz")
        self.profile = ImageProfile.from_arrays(arrays["profile"]) if arrays else None

    @classmethod
    def load(cls, bundle: str | Path, *, device: str | torch.device = "auto", precision: str = "auto") -> Self:
        found = find_bundle(bundle)
        values = {"device": choose_device(device), "precision": precision}
        return cls(Config(read_inference_config(found), found.root / "configs", values))

    @abstractmethod
    def read(self, source: Source, *, labelled: bool = False) -> Any:
        """Read a table (a path or a frame), one case, or a list of cases. With `labelled` it must hold the truth."""

    @abstractmethod
    def rows_of(self, table: Any) -> Cohort:
        """The table's cases, with their people and splits."""

    @abstractmethod
    def table_flow(self, table: Any) -> dict[str, int]:
        """The first counts of summary.html's flow: what the table holds."""

    @abstractmethod
    def prepare(self, table: Any, cache: Path, *, labelled: bool = False) -> tuple[CaseDataset, list[Problem]]:
        """The cases that can be answered, and the problems. A row with a fatal problem is left out.

        `labelled` adds the truth for scoring. It never changes which rows are refused.
        """

    @abstractmethod
    def predict(self, source: Source) -> pd.DataFrame:
        """The predictions table for whatever `read` takes. A case that cannot be answered raises `UserError`."""

    @contextmanager
    def prepared(self, source: Source) -> Iterator[CaseDataset]:
        """All the cases of a source, in a temporary cache. One that cannot be answered raises `UserError`."""
        with TemporaryDirectory() as cache:
            dataset, problems = self.prepare(self.read(source), Path(cache))
            raise_problems(problems)
            yield dataset

    def run_evaluator(self, dataset: CaseDataset) -> dict[str, Tensor]:
        """The outputs of the config's `evaluator` for these cases."""
        return self.config.with_values(dataset=dataset, network=self.network)["evaluator"].run()

    def unfamiliar_images(self, dataset: CaseDataset) -> list[Problem]:
        """A problem for each row whose image is of another kind than those of training."""
        profile = self.profile
        if profile is None:
            return []
        images = dataset.images
        unlike = [row for row in np.flatnonzero(images.present).tolist() if profile.unlike(images.read([row])[0])]
        message = "this is unlike the images that the model was trained on."
        remedy = "Check that it is the same kind of image, of the same part of the body."
        return at_rows(dataset.name, dataset.rows.iloc[unlike], "image", message, remedy)

    @cached_property
    def digest(self) -> str:
        """A fingerprint of the weights."""
        with (self.bundle / "models/model.pt").open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def find_training_run(self, given: Path | None = None) -> Path | None:
        """The folder of the run that trained this model: the given one, or else the one that holds the bundle."""
        folder = given or self.bundle.parent
        is_training = (folder / "run.json").is_file() and (folder / "split.csv").is_file()
        if is_training and read_json(folder / "run.json").get("trained_model", self.digest) == self.digest:
            return folder
        if given:
            raise UserError(f"{given} is not the run that trained this model. Give that run as --training_run.")
        return None

    def training_people(self) -> TrainingPeople | None:
        """Those whom the model was trained or calibrated on, or None if its run folder is not beside the bundle."""
        folder = self.find_training_run()
        return TrainingPeople.read(folder) if folder else None
