"""Checkpoints from which a run carries on as if it had never stopped."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from ignite.engine import Engine, Events

from monai_climat.networks.weights import load_tensors, save_tensors


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> object: ...


class ResumeHandler:
    """Restores a checkpoint when it is attached, and replaces it atomically at the end of an epoch.

    Args:
        path: the checkpoint.
        parts: objects with `state_dict` and `load_state_dict`, by name.
        interval: the least number of seconds between checkpoints, so that short epochs are not slowed.
        write: False in all but one of several processes.

    Example:
        >>> ResumeHandler("latest.pt", {"network": network, "optimizer": optimizer}).attach(trainer)  # doctest: +SKIP
    """

    def __init__(
        self, path: str | Path, parts: Mapping[str, Stateful], *, interval: float = 5.0, write: bool = True
    ) -> None:
        self.path = Path(path)
        self.parts = parts
        self.interval = interval
        self.write = write
        self.saved_at = time.monotonic()

    def attach(self, engine: Engine) -> None:
        if self.path.exists():
            checkpoint = load_tensors(self.path)
            for name, part in self.parts.items():
                part.load_state_dict(checkpoint[name])
            engine.state.epoch = checkpoint["epoch"]
            engine.state.iteration = checkpoint["epoch"] * engine.state.epoch_length
        if self.write:
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)

    def _save(self, engine: Engine) -> None:
        is_last = engine.should_terminate or engine.state.epoch == engine.state.max_epochs
        if not is_last and time.monotonic() - self.saved_at >= self.interval:
            states = {name: part.state_dict() for name, part in self.parts.items()}
            save_tensors({"epoch": engine.state.epoch, **states}, self.path)
            self.saved_at = time.monotonic()
