"""The mean training loss of each epoch."""

import math

import numpy as np
import torch
from ignite.engine import Engine, Events

from monai_climat import distributed
from monai_climat.errors import UserError

SLOW_CHECK_INTERVAL = 200  # iterations between looks at the loss, where a look stalls a GPU or other processes


class EpochLossHandler:
    """Sets the metric "train_loss" after each epoch, and stops the training once the loss is NaN or infinite.

    Example:
        >>> handlers = [EpochLossHandler()]
    """

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._add)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)

    def _start_epoch(self, engine: Engine) -> None:
        self.total = torch.zeros((), device=engine.state.device)

    def _add(self, engine: Engine) -> None:
        output = engine.state.output
        self.total += torch.as_tensor((output[0] if isinstance(output, list) else output)["loss"]).detach()
        is_free_to_check = self.total.is_cpu and distributed.world_size() == 1
        if is_free_to_check or engine.state.iteration % SLOW_CHECK_INTERVAL == 0:
            self._checked_total(engine)

    def _end_epoch(self, engine: Engine) -> None:
        engine.state.metrics["train_loss"] = self._checked_total(engine) / engine.state.epoch_length

    def _checked_total(self, engine: Engine) -> float:
        total = float(np.mean(distributed.gather(self.total.item())))
        if not math.isfinite(total):
            raise UserError(
                f"The loss became NaN or infinite in epoch {engine.state.epoch}, so training stopped. "
                "Try a lower --learning_rate or --precision float32, in a new --output_dir."
            )
        return total
