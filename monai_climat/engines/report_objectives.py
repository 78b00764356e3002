"""What the training loop minimises in each stage of EKAGen."""

from collections.abc import Mapping
from typing import Self

import torch
from monai.engines import PrepareBatch
from torch import Tensor, nn
from torch.nn import functional

from monai_climat.data.reports.text import Vocabulary
from monai_climat.engines.augmentation import Augmentation, augment
from monai_climat.engines.device import as_image, to_device
from monai_climat.engines.objective import Objective
from monai_climat.errors import UserError
from monai_climat.losses.distillation import GlobalDistillationLoss
from monai_climat.networks.ekagen.generator import ReportGenerator


class FindingObjective(Objective):
    """The binary cross-entropy of a classifier, on batches of "image" and "findings".

    Args:
        network: the classifier.

    Example:
        >>> from monai_climat.networks import FindingClassifier, make_encoder
        >>> objective = FindingObjective(FindingClassifier(make_encoder("tiny"), num_findings=2))
        >>> loss = objective({"image": torch.rand(1, 1, 32, 32), "findings": torch.tensor([[True, False]])})
    """

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        return self.validate(batch)["loss"].mean()

    def validate(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        logits = self.network(batch["image"])
        losses = functional.binary_cross_entropy_with_logits(logits, batch["findings"].float(), reduction="none")
        return {"loss": losses.mean(1), "count": torch.ones_like(losses[:, 0])}


class ReportObjective(Objective):
    """The loss of a generator, on batches of "view" (what it is shown), "gate" and "tokens" (start to end, padded).

    Args:
        network: the generator.
        loss: a `GlobalDistillationLoss`, or a stock classification loss. The latter is given logits
            `tokens x vocabulary` and the tokens that are not padding, and cannot learn from a teacher.
        teacher: if given, it is distilled into the network. A frozen teacher needs its decoder's "teacher_states" in
            the batch, which never change. A moving one reads the "whole" view.
        momentum: the share of itself that a moving teacher keeps at each step; None for a frozen teacher.

    Example:
        >>> generator = ReportGenerator(nn.Identity(), channels=32, vocab_size=50, knowledge="none")
        >>> objective = ReportObjective(generator, GlobalDistillationLoss())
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
        self.loss = loss
        self.momentum = momentum
        self.teacher = None
        if teacher is not None:
            if not isinstance(loss, GlobalDistillationLoss):
                raise UserError(f"{type(loss).__name__} cannot learn from a teacher. Use GlobalDistillationLoss.")
            self.teacher = (teacher.decoder.head if momentum is None else teacher).requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.teacher is not None:
            self.teacher.eval()
        return self

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        given = batch["tokens"][:, :-1]
        wanted = batch["tokens"][:, 1:]
        logits = self.network(as_image(batch["view"]), given, batch["gate"])
        if not isinstance(self.loss, GlobalDistillationLoss):
            is_token = wanted != Vocabulary.PAD
            return self.loss(logits[is_token].float(), wanted[is_token])
        if self.teacher is None:
            return self.loss(logits, wanted)
        if self.momentum is None:
            return self.loss(logits, wanted, self.teacher(batch["teacher_states"][:, : given.shape[1]].float()))
        return self.loss(logits, wanted, self.teacher(as_image(batch["whole"]), given, batch["gate"]))

    def validate(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        wanted = batch["tokens"][:, 1:]
        logits = self.network(as_image(batch["view"]), batch["tokens"][:, :-1], batch["gate"]).float()
        losses = functional.cross_entropy(logits.mT, wanted, ignore_index=Vocabulary.PAD, reduction="none")
        return {"loss": losses.sum(1), "count": (wanted != Vocabulary.PAD).sum(1)}

    def after_step(self) -> None:
        if self.teacher is None or self.momentum is None:
            return
        for teacher, student in zip(
            self.teacher.state_dict().values(), self.network.state_dict().values(), strict=True
        ):
            if teacher.is_floating_point():
                teacher.lerp_(student, 1 - self.momentum)


class PrepareObjectiveBatch(PrepareBatch):
    """The `prepare_batch` of a stock trainer or evaluator whose network is an `Objective`, which takes whole batches.

    Args:
        augmentation: a dictionary transform for the "image"; None for an evaluator.

    Example:
        >>> inputs, _ = PrepareObjectiveBatch()({"findings": torch.zeros(2, 14)})
    """

    def __init__(self, augmentation: Augmentation | None = None) -> None:
        self.augmentation = augmentation

    def __call__(
        self, batchdata: Mapping[str, Tensor], device: str | torch.device = "cpu", non_blocking: bool = False
    ) -> tuple[dict[str, Tensor], None]:
        return augment(to_device(batchdata, torch.device(device)), self.augmentation), None
