"""The output folder of a bundle's command: one command at a time, and never one run's results over another's."""

import hashlib
import json
import platform
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from monai_climat import distributed
from monai_climat.accelerate.allocator import keep_freed_memory
from monai_climat.apps.config import Config
from monai_climat.apps.given_config import GivenConfig
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.tables.table import write_table
from monai_climat.errors import UserError
from monai_climat.files import read_json, write_json
from monai_climat.output_folder import OutputFolder
from monai_climat.visualize.progress_plot import write_progress_plot

FORMAT_VERSION = 2
RESULTS = ("bundle", "predictions.csv", "metrics.json", "summary.html", "checkpoints")
# These may change between a stop and its resumption.
FREE_SETTINGS = ("cohort", "output_dir", "cache_dir", "device", "tensorboard", "training_run")
PACKAGES = ("monai-climat", "monai", "torch", "numpy", "pandas", "timm", "scikit-learn", "pytorch-ignite")


def digest(*parts: object) -> str:
    """A fingerprint of tables and JSON values."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, pd.DataFrame):
            columns = sorted(part.columns)
            hasher.update(pd.util.hash_pandas_object(part[columns], index=False).to_numpy().tobytes())
            part = columns
        hasher.update(json.dumps(part, sort_keys=True, default=str).encode())
    return hasher.hexdigest()


def say(message: str) -> None:
    """Print a line, once however many processes there are."""
    if distributed.is_writer():
        print(message, flush=True)


class RunFolder:
    """Ties an output folder to one command's settings, config, data and models. `open_run` makes one.

    Attributes:
        cohort: the table that the command reads.
        cache: the folder of prepared images.
        history: the losses of each fold or stage, by epoch.
    """

    def __init__(self, given: GivenConfig[Any]) -> None:
        settings = given.settings
        if settings.cohort is None:
            raise UserError(
                "No cohort was given. Pass --cohort TABLE.csv. `monai-climat import` makes one from a download, and "
                "`monai-climat demo --output_dir DIR` draws a made-up one and trains on it."
            )
        if settings.output_dir is None:
            raise UserError("No output folder was given. Pass --output_dir DIR.")
        self.given = given
        self.cohort: Path = settings.cohort
        self.path: Path = settings.output_dir
        self.cache: Path = settings.cache_dir or self.path / "cache"
        self.folder = OutputFolder(self.path)
        self.history: dict[str, list[dict[str, float]]] = {}
        self._settings = settings.model_dump(mode="json")
        self._wiring = digest(given.wiring)
        self._record: dict[str, Any] = {}
        self._chosen: Mapping[str, object] = {}

    @contextmanager
    def writing(self, replacing: Collection[str] = ()) -> Iterator[Path]:
        """As `OutputFolder.writing`. What any process but the first writes is thrown away."""
        with self.folder.writing(replacing=replacing) if distributed.is_writer() else TemporaryDirectory() as staging:
            yield Path(staging)

    def resolve(self, choose: Callable[[], Mapping[str, object]], items: Mapping[str, object] | None = None) -> Config:
        """Resolve the config, as `GivenConfig.resolve` does, with the values that `choose` gives.

        A resumed run keeps the values that it began with, since a release can change how they are chosen.
        """
        self._chosen = self._record.get("chosen") or choose()
        return self.given.resolve(self._chosen, items)

    def claim(self, dataset: CaseDataset, models: Sequence[str]) -> bool:
        """Tie the folder to this data and to the models of these digests. Returns whether that run has finished."""
        data = digest(dataset.rows.drop(columns="row").assign(image=dataset.images.digests))
        record = self._record
        if record and record["models"] != list(models):
            raise self._another_run("the model differs")
        is_corrected = "answered" in record and set(record["answered"]) <= set(dataset.rows["subject"])
        if record and record["data"] != data and not is_corrected:
            raise self._another_run("the data differ")
        if not record or is_corrected:
            versions = {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}
            record = {"format_version": FORMAT_VERSION, "wiring": self._wiring, "versions": versions, **record}
            self._record = record | {"chosen": self._chosen, "data": data, "models": list(models)}
            self._write_record()
        return bool(self._record.get("finished"))

    def finish(self, trained_model: str | None = None) -> None:
        """Mark the run as finished. A training gives the digest of the model that it made."""
        self._record.pop("answered", None)
        self._record |= {"finished": True, "trained_model": trained_model}
        self._write_record()

    def await_corrections(self, answered: CaseDataset) -> None:
        """Let the command be repeated on a changed table, as long as that still holds everyone who was answered."""
        self._record["answered"] = sorted(set(answered.rows["subject"]))
        self._write_record()

    def write_config(self, config: Config, staging: Path) -> None:
        """Write config.json: the config as it runs."""
        items = {name: config.values.get(name, item) for name, item in config.raw.items() if name != "_meta_"}
        write_json(staging / "config.json", _with_values(items, config))

    def history_table(self) -> pd.DataFrame:
        rows = [{"stage": stage, **row} for stage, history in self.history.items() for row in history]
        return pd.DataFrame(rows, columns=["stage", "epoch", "train_loss", "val_loss", "lr", "seconds"])

    def write_history(self) -> None:
        with self.writing() as staging:
            write_table(self.history_table(), staging / "history.csv")
            write_progress_plot(staging / "progress.png", self.history_table())

    def read_record(self) -> None:
        """Take up an earlier run of the same command, and refuse any other. One without results counts for nothing."""
        if any((self.path / name).exists() for name in RESULTS):
            if not (self.path / "run.json").is_file():
                raise self._another_run("it has no run.json")
            self._record = read_json(self.path / "run.json")
            before = read_json(self.path / "settings.json")
            changed = [
                f"--{name} was {before[name]} and is now {value}"
                for name, value in self._settings.items()
                if name not in FREE_SETTINGS and before.get(name, value) != value
            ]
            if changed or self._record["wiring"] != self._wiring:
                raise self._another_run("; ".join(changed) or "the config differs")
        distributed.barrier()

    def _write_record(self) -> None:
        with self.writing() as staging:
            write_json(staging / "settings.json", self._settings)
            write_json(staging / "run.json", self._record)

    def _another_run(self, difference: str) -> UserError:
        return UserError(f"{self.path} holds the results of another run: {difference}. Use a new --output_dir.")


def _with_values(item: object, config: Config) -> object:
    """An item as JSON, with the values of the settings that it refers to written in."""
    if isinstance(item, dict):
        return {key: _with_values(part, config) for key, part in item.items()}
    if isinstance(item, list):
        return [_with_values(part, config) for part in item]
    if isinstance(item, str) and item.startswith("@") and item[1:] in config.values:
        item = config.values[item[1:]]
    return json.loads(json.dumps(item, default=str))


@contextmanager
def open_run(given: GivenConfig[Any]) -> Iterator[RunFolder]:
    """Lock the output folder for one command, and join the other processes if there are any."""
    run = RunFolder(given)
    record = read_json(run.path / "run.json") if (run.path / "run.json").is_file() else {}
    if isinstance(record, dict) and record.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        state = "finished" if record.get("finished") else "began, and only that release can resume"
        raise UserError(f"{run.path} holds a run that another release {state}. Use a new --output_dir.")
    # The cohort's own subfolder, a cache, and the config that MONAI saves for `--tracking` may be there already.
    expected = [*run.cohort.parents, run.cache]
    if given.config.raw.get("save_execute_config"):
        expected += run.path.glob("config_*.json")
    keep_freed_memory()
    distributed.start(given.config["device"])
    with run.folder.locked([run.cohort], expected) if distributed.is_writer() else nullcontext():
        distributed.barrier()
        run.read_record()
        yield run
    distributed.stop()
