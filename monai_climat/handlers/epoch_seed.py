"""Making each epoch repeatable."""

import numpy as np
import torch
from ignite.engine import Engine, Events

from monai_climat import distributed


class EpochSeedHandler:
    """Makes every random choice of an epoch follow from the seed and the epoch, so that a resumed run repeats it.

    Args:
        seed: of the whole run.

    Example:
        >>> handlers = [EpochSeedHandler(0)]
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)

    def _start_epoch(self, engine: Engine) -> None:
        sequence = np.random.SeedSequence([self.seed, engine.state.epoch, distributed.rank()])
        torch.manual_seed(int(sequence.generate_state(1)[0]))
        engine.data_loader.epoch = engine.state.epoch
