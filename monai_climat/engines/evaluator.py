"""The loop that validates and predicts."""

from collections.abc import Callable, Mapping, Sequence

import torch
from ignite.engine import Engine, Events
from monai.engines import Evaluator
from torch import Tensor, nn

from monai_climat import distributed
from monai_climat.accelerate import accelerated
from monai_climat.engines.device import autocast, choose_device, choose_precision, place, to_device, true_float32
from monai_climat.engines.loader import BatchLoader

Step = Callable[[Mapping[str, Tensor]], Mapping[str, Tensor]]


class FastEvaluator(Evaluator):
    """Runs `step` on each batch in evaluation mode, and joins what it returns in the dataset's order.

    Under `torchrun` each row is computed by exactly one process, and every process gets all of them. Where `step`
    returns "loss" and "count", the ratio of their sums is the metric "val_loss".

    Args:
        network: is put in evaluation mode on the device.
        step: maps a batch to tensors with one entry for each row.
        val_data_loader: the batches.
        device: "auto", "cpu", "cuda" or "cuda:N".
        precision: "auto", "float32" or "bfloat16".
        val_handlers: MONAI handlers.

    Example:
        >>> step = ForecastInferer().step(model)  # doctest: +SKIP
        >>> FastEvaluator(network=model, step=step, val_data_loader=BatchLoader(dataset, 32)).run()  # doctest: +SKIP
    """

    def __init__(
        self,
        *,
        network: nn.Module,
        step: Step,
        val_data_loader: BatchLoader,
        device: str | torch.device = "auto",
        precision: str = "auto",
        val_handlers: Sequence[object] | None = None,
    ) -> None:
        self.device = choose_device(device)
        self.network = place(network, self.device)
        self.step = step
        self.precision = choose_precision(precision, self.device, network)
        self.parts: list[dict[str, Tensor]] = []
        self.outputs: dict[str, Tensor] = {}
        super().__init__(
            self.device,
            val_data_loader,
            iteration_update=self._step,
            val_handlers=[_OnEpochCompleted(self._join), *(val_handlers or ())],
            decollate=False,
        )

    def _step(self, engine: Engine, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        self.parts.append(dict(self.step(to_device(batch, self.device))))
        return self.parts[-1]

    def _join(self) -> None:
        by_process = distributed.gather([{key: item.cpu() for key, item in part.items()} for part in self.parts])
        parts = [share[turn] for turn in range(len(by_process[0])) for share in by_process if turn < len(share)]
        self.outputs = {key: torch.cat([part[key] for part in parts]) for key in parts[0]} if parts else {}
        self.parts = []
        if "loss" in self.outputs:
            labels = max(self.outputs["count"].sum().item(), 1)
            self.state.metrics["val_loss"] = self.outputs["loss"].double().sum().item() / labels

    def run(self, global_epoch: int = 1) -> dict[str, Tensor]:
        self.network.eval()
        # One region serves all batches, so that the weights are cast and fused once.
        with (
            torch.no_grad(),
            autocast(self.device, self.precision),
            true_float32(self.device, self.precision),
            accelerated(self.network),
        ):
            if len(self.data_loader):
                super().run(global_epoch)
            else:
                self._join()
        return self.outputs


class _OnEpochCompleted:
    """A function as a MONAI handler, so that it runs before the user's handlers."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.function = function

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self.function)
