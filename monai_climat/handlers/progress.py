"""What the user sees while a network trains."""

import sys
import time
from collections.abc import Callable

from ignite.engine import Engine, Events
from tqdm import tqdm

WARM_UP_STEPS = 2  # the first steps set up kernels, and say nothing about the rest
TIMED_STEPS = 5


class ProgressHandler:
    """Shows a progress bar on a terminal, or else a line now and then. After the first steps it says how long is left.

    Args:
        name: of what is being trained.
        report: called at the end of an epoch, at most every `interval` seconds.
        interval: the least number of seconds between lines.

    Example:
        >>> handlers = [ProgressHandler("fold1")]
    """

    def __init__(self, name: str, report: Callable[[], None] | None = None, *, interval: float = 15.0) -> None:
        self.name = name
        self.report = report
        self.interval = interval

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._end_step)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)
        engine.add_event_handler(Events.COMPLETED, lambda: self.bar.close())

    def _start(self, engine: Engine) -> None:
        self.reported_at = time.monotonic()
        self.first_step = engine.state.iteration
        self.steps = engine.state.max_epochs * engine.state.epoch_length
        self.bar = tqdm(
            desc=self.name, total=self.steps, initial=self.first_step, leave=False, disable=None, unit="batch"
        )

    def _end_step(self, engine: Engine) -> None:
        self.bar.update()
        done = engine.state.iteration - self.first_step
        if done == WARM_UP_STEPS:
            self.warmed_up_at = time.monotonic()
        elif done == WARM_UP_STEPS + TIMED_STEPS:
            seconds = (time.monotonic() - self.warmed_up_at) / TIMED_STEPS * (self.steps - engine.state.iteration)
            left = f"{seconds / 60:.0f} minutes" if seconds >= 120 else f"{max(seconds, 1):.0f} s"
            tqdm.write(f"{self.name}: {engine.state.max_epochs} epochs will take about {left} more.", file=sys.stderr)

    def _end_epoch(self, engine: Engine) -> None:
        state = engine.state
        losses = ", ".join(f"{key} {state.metrics[key]:.4f}" for key in ("train_loss", "val_loss"))
        self.bar.set_postfix_str(f"epoch {state.epoch}, {losses}", refresh=False)
        if time.monotonic() - self.reported_at >= self.interval:
            if self.bar.disable:
                print(f"{self.name}: epoch {state.epoch} of {state.max_epochs}, {losses}", file=sys.stderr)
            if self.report:
                self.report()
            self.reported_at = time.monotonic()
