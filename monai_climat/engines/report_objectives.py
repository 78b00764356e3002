"""What the training loop minimises in each stage of EKAGen."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from monai_climat.engines.device import as_image
from monai_climat.engines.objective import Objective
from monai_climat.networks.ekagen.generator import ReportGenerator


class FindingObjective(Objective):
    """Binary cross-entropy of a classifier, on batches of "image" and "findings"."""

    def forward(self, batch: Mapping[str, Any]) -> Tensor:
        return self._losses(batch).mean()

    def validate(self, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        losses = self._losses(batch)
        return {"loss": losses, "count": torch.ones_like(losses)}

    def _losses(self, batch: Mapping[str, Any]) -> Tensor:
        logits, findings = self.network(batch["image"]), batch["findings"].float()
        return functional.binary_cross_entropy_with_logits(logits, findings, reduction="none").mean(1)


class ReportObjective(Objective):
    """The loss of a generator, on batches of "view" (what it is shown), "gate" and "tokens" (start to end, padded).

    Args:
        teacher: if given, it is distilled into the network. A frozen teacher needs its decoder's "teacher_states" in
            the batch, which never change; a moving one reads the "whole" view.
        momentum: the share of itself that a moving teacher keeps at each step; None for a frozen teacher.
    """

    def __init__(
        self,
        network: ReportGenerator,
        loss: nn.Module,
        *,
        teacher: ReportGenerator | None = None,
        momentum: float | None = None,
    ) -> None:
        super().__init__(network)
        self.loss, self.momentum = loss, momentum
        needed = teacher.decoder.head if teacher is not None and momentum is None else teacher
        self.teacher = None if needed is None else needed.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.teacher is not None:
            self.teacher.eval()
        return self

    def forward(self, batch: Mapping[str, Any]) -> Tensor:
        given, wanted = batch["tokens"][:, :-1], batch["tokens"][:, 1:]
        logits = self.network(as_image(batch["view"]), given, batch["gate"])
        if self.teacher is None:
            return self.loss(logits, wanted)
        if self.momentum is None:
            return self.loss(logits, wanted, self.teacher(batch["teacher_states"][:, : given.shape[1]].float()))
        return self.loss(logits, wanted, self.teacher(as_image(batch["whole"]), given, batch["gate"]))

    def validate(self, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        given, wanted = batch["tokens"][:, :-1], batch["tokens"][:, 1:]
        logits = self.network(as_image(batch["view"]), given, batch["gate"]).float()
        losses = functional.cross_entropy(logits.mT, wanted, ignore_index=0, reduction="none")
        return {"loss": losses.sum(1), "count": (wanted != 0).sum(1)}

    def after_step(self) -> None:
        if self.teacher is not None and self.momentum is not None:
            teacher, student = (
                [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
                for module in (self.teacher, self.network)
            )
            torch._foreach_lerp_(teacher, student, 1 - self.momentum)
