"""The loop that validates and predicts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import Evaluator
from torch import Tensor, nn

from monai_climat.accelerate import accelerated
from monai_climat.engines import distributed
from monai_climat.engines.device import autocast, choose_device, choose_precision, place, to_device
from monai_climat.engines.loader import BatchLoader


class FastEvaluator(Evaluator):
    """Runs `step` on each batch in evaluation mode, and joins what it returns in the dataset's order.

    Under `torchrun` each row is computed by exactly one process and every process gets all of them. Where `step`
    returns "loss" and "count", their sums' ratio is the metric "val_loss".

    Args:
        network: put in evaluation mode on the device.
        step: maps a batch to tensors with one entry for each row.
    """

    def __init__(
        self,
        *,
        network: nn.Module,
        step: Callable[[Mapping[str, Any]], Mapping[str, Tensor]],
        val_data_loader: BatchLoader,
        device: str | torch.device = "auto",
        precision: str = "auto",
        val_handlers: Sequence[Any] | None = None,
    ) -> None:
        self.device = choose_device(device)
        self.network, self.step = place(network, self.device), step
        self.precision = choose_precision(precision, self.device, network)
        self.parts: list[dict[str, Tensor]] = []
        self.outputs: dict[str, Tensor] = {}
        super().__init__(self.device, val_data_loader, decollate=False)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._join)
        self._register_handlers(val_handlers or ())

    def _iteration(self, engine: Any, batchdata: Mapping[str, Any]) -> dict[str, Tensor]:
        self.parts.append(dict(self.step(to_device(batchdata, self.device))))
        return self.parts[-1]

    def _join(self) -> None:
        shares = distributed.gather([{key: item.cpu() for key, item in part.items()} for part in self.parts])
        parts = [share[turn] for turn in range(len(shares[0])) for share in shares if turn < len(share)]
        self.outputs = {key: torch.cat([part[key] for part in parts]) for key in parts[0]} if parts else {}
        self.parts = []
        if "loss" in self.outputs:
            total, count = (self.outputs[key].double().sum().item() for key in ("loss", "count"))
            self.state.metrics["val_loss"] = total / max(count, 1)

    def run(self, global_epoch: int = 1) -> dict[str, Tensor]:
        self.network.eval()
        # One region for all batches, so that the weights are cast and fused once.
        with torch.no_grad(), autocast(self.device, self.precision), accelerated(self.network):
            if len(self.data_loader):
                super().run(global_epoch)
            else:
                self._join()
        return self.outputs
