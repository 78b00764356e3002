"""What the workflow needs from a task, such as forecasting or report drafting."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

import pandas as pd

from monai_climat.apps.bundle_io import TrainedBundle, find_bundle
from monai_climat.apps.config import Config
from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.predictor import Predictor, Table
from monai_climat.apps.run_folder import RunFolder
from monai_climat.apps.settings import EvaluationSettings, Settings, TrainingSettings
from monai_climat.data.dataset import CaseDataset
from monai_climat.errors import require_choice

TASKS = {
    "forecast": "monai_climat.apps.forecasting.task:ForecastTask",
    "report": "monai_climat.apps.reporting.task:ReportTask",
}


@dataclass(kw_only=True)
class Plan:
    """Everything that is settled before training begins.

    Attributes:
        config: resolved, with nothing left at "auto".
        dataset: every case of the table. The column `split` of its rows is filled in.
        splits: the content of split.csv.
        identifying_columns: the columns by which a person is recognised under another id.
        sources: the trained models that this one starts from.
        flow: how many cases went where, for summary.html.
        notes: what the reader of the evaluation must be told.
    """

    config: Config
    dataset: CaseDataset
    splits: pd.DataFrame
    identifying_columns: list[str]
    sources: list[Predictor] = field(default_factory=list)
    flow: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


PlanType = TypeVar("PlanType", bound=Plan)


@dataclass
class Evaluation:
    """What is to be scored, and what the page must say about it.

    Attributes:
        parts: each predictor with the cases that it answers. Only cross-validation has several.
        settings: those of `run training` or of `run evaluating`.
        training_run: the folder of the run that trained the model, if it is known.
        plan: that run's plan, if the evaluation is its last step.
        history: its losses by epoch, in that case.
    """

    parts: list[tuple[Any, CaseDataset]]
    settings: Any
    flow: dict[str, int]
    notes: list[str]
    training_run: Path | None = None
    plan: Any = None
    history: pd.DataFrame | None = None


@dataclass
class Verdict:
    """The evaluation in a few sentences, and whether the model is worth using on new cases."""

    text: str
    is_usable: bool = True


class Task(ABC, Generic[PlanType]):
    """The steps in which tasks differ. `workflow.py` calls them, and does everything that they share.

    Under `torchrun` every process makes every call, but only the first one's files are kept.
    """

    name: str
    default_bundle: str  # whose evaluate and inference configs serve a bundle that has none
    training_settings: type[TrainingSettings]
    evaluation_settings: type[EvaluationSettings]
    inference_settings: type[Settings]
    predictor: type[Predictor]

    @abstractmethod
    def plan(self, given: GivenConfig[Any], run: RunFolder) -> PlanType:
        """Read and check the table, split it, resolve the config with `run.resolve`, and prepare the images."""

    @abstractmethod
    def fit(self, plan: PlanType, run: RunFolder) -> TrainedBundle:
        """Train and calibrate, without a look at the test split."""

    @abstractmethod
    def test_tables(self, plan: PlanType, predictor: Any) -> list[tuple[Predictor, Table]]:
        """The held-out rows, with the predictor that must answer them. `predictor` is the whole trained bundle."""

    @abstractmethod
    def write_evaluation(self, evaluation: Evaluation, folder: Path) -> Verdict:
        """Write predictions.csv, metrics.json and summary.html."""

    @abstractmethod
    def write_predictions(self, predictor: Any, dataset: CaseDataset, settings: Any, folder: Path) -> None:
        """Write predictions.csv, and whatever else the inference settings ask for."""

    @abstractmethod
    def continuing_values(self, predictor: Any) -> dict[str, object]:
        """Values for the ids of train.json that `fit` sets, with which its trainer continues the trained network."""


def find_task(name: str) -> Task[Any]:
    require_choice("task", name, TASKS)
    return resolve_name(TASKS[name])()


def load_predictor(bundle: str | Path, *, device: str = "auto", precision: str = "auto") -> Predictor:
    found = find_bundle(bundle)
    return find_task(found.task).predictor.load(found.root, device=device, precision=precision)
