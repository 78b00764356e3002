"""The learning rate's course over a training."""

import math

from ignite.engine import Engine, Events
from torch.optim.lr_scheduler import LambdaLR

from monai_climat.errors import require_choice

WARM_UP = 0.05  # of the steps
FLOOR = 0.01  # of the rate


def _cosine(progress: float) -> float:
    decay = 0.5 + 0.5 * math.cos(math.pi * max(progress - WARM_UP, 0) / (1 - WARM_UP))
    return min(progress / WARM_UP, decay) + FLOOR


SCHEDULES = {
    "constant": lambda progress: 1.0,
    "cosine": _cosine,
    "step": lambda progress: 0.1 ** math.floor(progress / 0.4),
}


class ScheduleHandler:
    """Scales a trainer's learning rates at each optimiser step. A resumed trainer carries on where it stopped.

    Args:
        schedule: "cosine" after a short warm-up, "constant", or "step" (a tenth after each 40% of the steps).

    Example:
        >>> handlers = [ScheduleHandler("cosine")]
    """

    def __init__(self, schedule: str = "cosine") -> None:
        require_choice("schedule", schedule, SCHEDULES)
        self.factor = SCHEDULES[schedule]

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._start)

    def _start(self, engine: Engine) -> None:
        steps_an_epoch = math.ceil(engine.state.epoch_length / engine.accumulation_steps)
        done = engine.state.epoch * steps_an_epoch
        total = engine.state.max_epochs * steps_an_epoch
        scheduler = LambdaLR(engine.optimizer, lambda step: self.factor((done + step) / total))
        hook = engine.optimizer.register_step_post_hook(lambda *_: scheduler.step())
        engine.add_event_handler(Events.COMPLETED, lambda: hook.remove())
