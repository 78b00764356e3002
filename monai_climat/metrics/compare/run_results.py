"""Reading what a finished run or evaluation wrote, and grouping runs that differ only in their seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from monai_climat.data.tables.cells import each
from monai_climat.data.tables.table import FORMULA
from monai_climat.errors import UserError
from monai_climat.files import read_json

FORECAST_KEY = ["subject", "side", "time", "target", "horizon", "grade_known"]
NEEDED = {"forecast": [*FORECAST_KEY, "observed"], "report": ["study", "generated"]}
NUMBERS = ("time", "horizon", "progression", "follow_up")
INCIDENTAL = ("seed", "output_dir", "cache_dir")  # settings that may differ within a group
FLAGS = ("grade_known", "has_image")


@dataclass
class RunResult:
    """A folder's predictions. `classes` is empty for reports, and `settings` for a folder that has none."""

    name: str
    predictions: pd.DataFrame
    classes: dict[str, list[str]]
    final_states: dict[str, list[str]]
    settings: dict[str, object]

    @property
    def task(self) -> str:
        return _task(self.predictions)

    @property
    def seed(self) -> str:
        return str(self.settings.get("seed"))

    @property
    def recipe(self) -> dict[str, object]:
        """The settings that runs of one group share."""
        return {name: value for name, value in self.settings.items() if name not in INCIDENTAL}


def read_predictions(path: str | Path) -> pd.DataFrame:
    """A predictions.csv with ids and grades as text, "" where blank: `007` is not `7`, and `NA` may be a name."""
    try:
        header = pd.read_csv(path, nrows=0).columns
        numbers = [name for name in header if name in NUMBERS or name.startswith("p_")]
        types = dict.fromkeys(header, "str") | dict.fromkeys(numbers, "float64") | dict.fromkeys(FLAGS, "bool")
        table = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=dict.fromkeys(numbers, [""]))
    except ValueError as error:
        raise UserError(f"{path} is not as a run wrote it ({error}). Evaluate the run again.") from error
    for name in header.difference([*numbers, *FLAGS]):
        table[name] = each(table[name], lambda text: text.removeprefix("'") if FORMULA.match(text) else text)
    return table


def read_run(folder: str | Path) -> RunResult:
    """Read the output folder of training or of evaluating."""
    folder = Path(folder)
    for name in ("predictions.csv", "metrics.json"):
        if not (folder / name).is_file():
            raise UserError(f"{folder} has no {name}. Give the output folder of a finished training or evaluation.")
    predictions = read_predictions(folder / "predictions.csv")
    task = _task(predictions)
    metrics = _read_object(folder / "metrics.json") if task == "forecast" else {}
    classes = metrics.get("classes", {})
    needed = [*NEEDED[task], *(f"p_{name}" for names in classes.values() for name in names)]
    if missing := [name for name in needed if name not in predictions]:
        raise UserError(f"{folder / 'predictions.csv'} has no column '{missing[0]}'. Evaluate the run again.")
    if task == "forecast" and not set(predictions["target"].unique()) <= set(classes):
        raise UserError(f"{folder / 'metrics.json'} does not list every target's classes. Evaluate the run again.")
    settings = _read_object(folder / "settings.json") if (folder / "settings.json").is_file() else {}
    return RunResult(str(folder), predictions, classes, metrics.get("final_states", {}), settings)


def group_by_settings(runs: Sequence[RunResult]) -> list[list[RunResult]]:
    """Runs with equal settings and different seeds, in the order given. A run without settings stands alone."""
    groups: list[list[RunResult]] = []
    for run in runs:
        for group in groups:
            if run.settings and run.recipe == group[0].recipe and all(run.seed != other.seed for other in group):
                group.append(run)
                break
        else:
            groups.append([run])
    return groups


def _task(predictions: pd.DataFrame) -> str:
    return "report" if "generated" in predictions else "forecast"


def _read_object(path: Path) -> dict:
    try:
        return dict(read_json(path))
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is not as a run wrote it ({error}). Evaluate the run again.") from error
