"""The output folder: one command at a time, and never one run's results over another's."""

import hashlib
import json
import platform
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from monai_climat.apps.config import Config
from monai_climat.apps.settings import Settings
from monai_climat.apps.tracking import with_tracking
from monai_climat.apps.trained_bundle import untrained
from monai_climat.data.tables.table import write_table
from monai_climat.engines import distributed
from monai_climat.engines.device import choose_device
from monai_climat.errors import UserError, one_line_errors
from monai_climat.files import read_json, write_json
from monai_climat.visualize.progress_plot import write_progress_plot

FORMAT_VERSION = 1
RESULTS = ("bundle", "predictions.csv", "metrics.json", "summary.html", "checkpoints")
FREE_SETTINGS = (
    "cohort",
    "output_dir",
    "cache_dir",
    "device",
    "tensorboard",
)  # may change between a stop and its resumption
PACKAGES = ("monai-climat", "monai", "torch", "numpy", "pandas", "timm", "scikit-learn", "pytorch-ignite")


def digest(*parts: Any) -> str:
    """A fingerprint of tables and JSON values."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, pd.DataFrame):
            part = part[sorted(part.columns)]
            hasher.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
            part = list(part.columns)
        hasher.update(json.dumps(part, sort_keys=True, default=str).encode())
    return hasher.hexdigest()


def say(message: str) -> None:
    if distributed.is_writer():
        print(message, flush=True)


class RunFolder:
    def __init__(self, config: Config, settings: Settings) -> None:
        if settings.output_dir is None:
            raise UserError("No output folder was given. Pass --output_dir DIR.")
        self.config, self.path = config, settings.output_dir.absolute()
        self.cache = settings.cache_dir or self.path / "cache"
        self.settings, self.wiring = settings.model_dump(mode="json"), digest(config.wiring(settings))
        self.history: dict[str, list[dict[str, float]]] = {}

    def _record(self) -> dict[str, Any]:
        return read_json(self.path / "run.json") if (self.path / "run.json").exists() else {}

    def _difference(self, record: Mapping[str, Any], data: str) -> str:
        if not record:
            return "it has no run.json"
        before = read_json(self.path / "settings.json")
        changed = [
            f"--{name} was {before[name]} and is now {value}"
            for name, value in self.settings.items()
            if name not in FREE_SETTINGS and before.get(name, value) != value
        ]
        changed += ["the data or the model differ"] if record["data"] != data else []
        return "; ".join(changed) or ("the config differs" if record["wiring"] != self.wiring else "")

    def as_begun(self, config: Config) -> Config:
        """A resumed run keeps what each "auto" became when it began, since a release can change the defaults."""
        return config.fill(read_json(self.path / "config.json")) if self.resumed else config

    @property
    def resumed(self) -> bool:
        record, begun = self._record(), all((self.path / name).exists() for name in ("config.json", "checkpoints"))
        return begun and not self._difference(record, record.get("data", ""))

    def claim(self, data: str) -> bool:
        """Tie the folder to these settings and this digest of the data. Returns whether that run has finished."""
        record = self._record()
        if any((self.path / name).exists() for name in RESULTS):
            if difference := self._difference(record, data):
                raise UserError(f"{self.path} holds the results of another run: {difference}. Use a new --output_dir.")
        else:
            record = {}
        distributed.gather(None)
        if distributed.is_writer() and not record:
            versions = {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}
            write_json(self.path / "settings.json", self.settings)
            write_json(
                self.path / "run.json",
                {"format_version": FORMAT_VERSION, "data": data, "wiring": self.wiring, "versions": versions},
            )
        return bool(record.get("finished"))

    def begin_training(self, data: str, config: Config) -> bool:
        """Claim the folder and record the config as used. Returns False, and says so, if the run has finished."""
        if self.claim(data):
            say(f"This run has already finished. Open {self.path / 'summary.html'}")
            return False
        if distributed.is_writer():
            write_json(self.path / "config.json", {key: item for key, item in config.raw.items() if key != "_meta_"})
        return True

    def say_next(self) -> None:
        config = shlex.quote(str(self.path / "bundle/configs/inference.json"))
        say(f"Next: python -m monai.bundle run inference --config_file {config} --cohort NEW.csv --output_dir OUT")

    def finish(self) -> None:
        write_json(self.path / "run.json", self._record() | {"finished": True})

    def history_table(self) -> pd.DataFrame:
        rows = [{"stage": stage, **row} for stage, history in self.history.items() for row in history]
        return pd.DataFrame(rows, columns=["stage", "epoch", "train_loss", "val_loss", "lr", "seconds"])

    def write_history(self) -> None:
        write_table(self.history_table(), self.path / "history.csv")
        write_progress_plot(self.path / "progress.png", self.history_table())

    def _tidy(self) -> None:
        """Remove what a killed run left half written. The cache may be shared, so it is left alone."""
        for partial in [*self.path.glob(".partial-*"), *self.path.glob("checkpoints/**/.partial-*")]:
            shutil.rmtree(partial) if partial.is_dir() else partial.unlink()


@contextmanager
def bundle_command(kind: type[Settings], read_ids: tuple[str, ...] = ()) -> Iterator[tuple[Config, Any, RunFolder]]:
    """The frame of every bundle command: checked settings, a locked output folder, and errors in one line."""
    with one_line_errors():
        config, settings = with_tracking(untrained(Config.running())).checked(kind, read_ids)
        if settings.cohort is None:
            raise UserError(
                "No cohort was given. Pass --cohort TABLE.csv. `monai-climat import` makes one from a download, and "
                "`monai-climat demo --output_dir DIR` draws a made-up one and trains on it."
            )
        run = RunFolder(config, settings)
        device = choose_device(settings.device)
        distributed.start(device)
        run.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(run.path / ".lock").acquire(timeout=0) if distributed.is_writer() else nullcontext()
        except Timeout:
            raise UserError(f"Another run is writing to {run.path}. Wait for it, or use a new --output_dir.") from None
        with lock:
            if distributed.is_writer():
                run._tidy()
            yield config.fork(device=device), settings, run
        distributed.stop()
