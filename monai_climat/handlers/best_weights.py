"""Validation, the best weights so far, and early stopping."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ignite.engine import Engine, Events
from monai.engines import Evaluator
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from monai_climat.errors import UserError


class BestWeightsHandler:
    """Validates after each epoch, remembers the weights with the lowest "val_loss", and stops when they stay the best.

    Args:
        evaluator: its `run(epoch)` sets the metric "val_loss".
        objective: the `Objective` whose weights are kept; by default the `FastTrainer`'s own.
        patience: the epochs without a better loss before stopping; None never stops early.
        ema_epochs: score and keep a moving average of the weights over about this many epochs; 0 for none.
        score_start: the starting weights compete too, for a network that starts from a fitted model.

    Attributes:
        best: the objective's best state dict.
        history: each epoch's losses, learning rate and seconds.

    Example:
        >>> BestWeightsHandler(evaluator, patience=5, ema_epochs=1).attach(trainer)  # doctest: +SKIP
    """

    def __init__(
        self,
        evaluator: Evaluator,
        objective: nn.Module | None = None,
        *,
        patience: int | None = None,
        ema_epochs: float = 0.0,
        score_start: bool = False,
    ) -> None:
        self.evaluator = evaluator
        self.objective: nn.Module = objective
        self.patience = patience
        self.ema_epochs = ema_epochs
        self.score_start = score_start
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}
        self.best_loss = math.inf
        self.best_epoch = 0
        self.averaged: list[Tensor] = []

    def attach(self, engine: Engine) -> None:
        if self.objective is None:
            self.objective = engine.objective
        self.live = [parameter.data for parameter in self.objective.parameters() if parameter.requires_grad]
        self.live += [buffer for name, buffer in self.objective.named_buffers() if "running_" in name]
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)
        if self.ema_epochs:
            self.averaged = [tensor.clone() for tensor in self.live]
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._update_average)

    def _start(self) -> None:
        self.epoch_started_at = time.perf_counter()
        if self.score_start and not self.best:
            self._validate(0)

    def _update_average(self, engine: Engine) -> None:
        # The span grows from one step, so that the random starting weights are soon forgotten.
        span = max(min(self.ema_epochs * engine.state.epoch_length, 1 + engine.state.iteration / 4), 1)
        get_ema_multi_avg_fn(1 - 1 / span)(self.averaged, self.live, None)

    @contextmanager
    def _averaged_weights(self) -> Iterator[None]:
        own = [tensor.clone() for tensor in self.live] if self.averaged else []
        _copy(self.averaged, self.live)
        yield
        _copy(own, self.live)

    def _validate(self, epoch: int) -> float:
        with self._averaged_weights():
            self.objective.eval()
            self.objective.before_validation()
            self.evaluator.run(max(epoch, 1))
            self.objective.train()
            if "val_loss" not in self.evaluator.state.metrics:
                raise UserError("The evaluator has no metric 'val_loss' to choose the weights by. Give it one.")
            loss = float(self.evaluator.state.metrics["val_loss"])
            if not math.isfinite(loss):
                raise UserError(f"The validation loss became {loss} in epoch {epoch}. Try a lower --learning_rate.")
            if loss < self.best_loss:
                self.best_loss = loss
                self.best_epoch = epoch
                self.best = {key: item.to("cpu", copy=True) for key, item in self.objective.state_dict().items()}
        return loss

    def _end_epoch(self, engine: Engine) -> None:
        state = engine.state
        state.metrics["val_loss"] = self._validate(state.epoch)
        now = time.perf_counter()
        self.history.append(
            {
                "epoch": state.epoch,
                "train_loss": state.metrics["train_loss"],
                "val_loss": state.metrics["val_loss"],
                "lr": engine.optimizer.param_groups[0]["lr"],
                "seconds": now - self.epoch_started_at,
            }
        )
        self.epoch_started_at = now
        if self.patience is not None and state.epoch - self.best_epoch >= self.patience:
            engine.terminate()

    def state_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("history", "best", "averaged", "best_loss", "best_epoch")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        _copy(state["averaged"], self.averaged)
        for key in ("history", "best", "best_loss", "best_epoch"):
            setattr(self, key, state[key])


def _copy(sources: list[Tensor], destinations: list[Tensor]) -> None:
    for source, destination in zip(sources, destinations, strict=False):
        destination.copy_(source)
