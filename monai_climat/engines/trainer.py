"""The training loop of every bundle."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext

import torch
from ignite.engine import Engine, Events
from monai.engines import SupervisedTrainer
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from monai_climat import distributed
from monai_climat.engines.augmentation import Augmentation, augment
from monai_climat.engines.device import autocast, choose_device, choose_precision, place, to_device, true_float32
from monai_climat.engines.loader import BatchLoader
from monai_climat.engines.objective import Objective
from monai_climat.handlers.epoch_loss import EpochLossHandler
from monai_climat.handlers.epoch_seed import EpochSeedHandler
from monai_climat.handlers.schedule import ScheduleHandler


class FastTrainer(SupervisedTrainer):
    """MONAI's trainer with mixed precision on any device, augmentation on the device, and gradient clipping.

    It has an `EpochSeedHandler`, a `ScheduleHandler` and an `EpochLossHandler`. Under `torchrun` the objective is
    wrapped in `DistributedDataParallel`.

    Args:
        objective: gives the loss of a batch.
        optimizer: holds the objective's parameters.
        train_data_loader: the batches.
        max_epochs: the number of epochs.
        device: "auto", "cpu", "cuda" or "cuda:N".
        precision: "auto", "float32" or "bfloat16".
        augmentation: a dictionary transform for the "image". `RandBatchAugmentd` takes the whole batch at once, and
            any other transform one image at a time.
        schedule: as in `ScheduleHandler`.
        clip_norm: the largest norm of the gradient; None for no clipping.
        accumulation_steps: the batches for each optimiser step.
        seed: of every random choice.
        train_handlers: MONAI handlers.

    Example:
        >>> optimizer = torch.optim.AdamW(objective.parameters())  # doctest: +SKIP
        >>> FastTrainer(objective=objective, optimizer=optimizer, train_data_loader=loader, max_epochs=9)  # doctest: +SKIP
    """  # noqa: E501

    def __init__(
        self,
        *,
        objective: Objective,
        optimizer: torch.optim.Optimizer,
        train_data_loader: BatchLoader,
        max_epochs: int,
        device: str | torch.device = "auto",
        precision: str = "auto",
        augmentation: Augmentation | None = None,
        schedule: str = "cosine",
        clip_norm: float | None = 1.0,
        accumulation_steps: int = 1,
        seed: int = 0,
        train_handlers: Sequence[object] | None = None,
    ) -> None:
        self.device = choose_device(device)
        self.objective: Objective = place(objective, self.device)
        self.precision = choose_precision(precision, self.device, objective.network)
        self.augmentation = augmentation
        self.clip_norm = clip_norm
        self.trained_parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        self.parallel = None
        if distributed.world_size() > 1:
            self.parallel = DistributedDataParallel(objective, find_unused_parameters=True)
        own_handlers = [EpochSeedHandler(seed), ScheduleHandler(schedule), EpochLossHandler()]
        super().__init__(
            self.device,
            max_epochs,
            train_data_loader,
            objective.network,
            optimizer,
            objective,
            iteration_update=self._step,
            train_handlers=[*own_handlers, *(train_handlers or ())],
            decollate=False,
            accumulation_steps=accumulation_steps,
        )
        self.add_event_handler(Events.EPOCH_STARTED, lambda: self.objective.train())
        self.add_event_handler(Events.EPOCH_COMPLETED, lambda: distributed.share_buffers(self.objective))

    def _step(self, engine: Engine, batch: Mapping[str, Tensor]) -> list[dict[str, Tensor]]:
        position = (self.state.iteration - 1) % self.state.epoch_length
        group_start = position - position % self.accumulation_steps
        group_size = min(self.accumulation_steps, self.state.epoch_length - group_start)
        ends_group = position == group_start + group_size - 1

        batch = augment(to_device(batch, self.device), self.augmentation)
        synchronisation = nullcontext() if ends_group or self.parallel is None else self.parallel.no_sync()
        with synchronisation, true_float32(self.device, self.precision):
            with autocast(self.device, self.precision):
                loss = (self.parallel or self.objective)(batch)
            (loss / group_size).backward()
        if ends_group:
            if self.clip_norm:
                torch.nn.utils.clip_grad_norm_(self.trained_parameters, self.clip_norm, foreach=True)
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.objective.after_step()
        return [{"loss": loss.detach()}]  # the decollated form, which MONAI's logging handlers read
