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
from monai_climat.networks.ekagen.classifier import FindingClassifier, FoldOutputs
from monai_climat.networks.ekagen.generator import ReportGenerator


class FindingObjective(Objective):
    """The binary cross-entropy of a classifier, on batches of "findings" and of "image" or the encoder's "features".

    A classifier with several folds also takes each study's "fold". The head of that fold does not learn from the study,
    and is the one that is validated on it.

    Args:
        network: the classifier.
        side_weight: the weight of a second cross-entropy, which draws a patch head's scores to the side that the report
            names. It needs "left_share" [batch, findings]: 1 for left, 0 for right, 0.5 for both, or NaN for no side.

    Example:
        >>> from monai_climat.networks import make_encoder
        >>> objective = FindingObjective(FindingClassifier(make_encoder("tiny"), num_findings=2))
        >>> loss = objective({"image": torch.rand(1, 1, 32, 32), "findings": torch.tensor([[True, False]])})
    """

    def __init__(self, network: FindingClassifier, *, side_weight: float = 0.0) -> None:
        super().__init__(network)
        self.side_weight = side_weight

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        outputs = self.classify(batch)
        losses = _finding_losses(outputs.logits, batch["findings"])
        if self.side_weight and self.network.frozen and "left_share" in batch:
            losses = losses + self.side_weight * _side_losses(outputs.scores, batch["left_share"])
        if self.network.folds > 1 and "fold" in batch:
            losses = losses * ~functional.one_hot(batch["fold"], self.network.folds).bool()
        return losses.mean()

    def validate(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        losses = _finding_losses(self.held_out(batch).logits, batch["findings"])[:, 0]
        return {"loss": losses, "count": torch.ones_like(losses)}

    def classify(self, batch: Mapping[str, Tensor]) -> FoldOutputs:
        return self.network.classify(
            batch["features"] if "features" in batch else self.network.features(batch["image"])
        )

    def held_out(self, batch: Mapping[str, Tensor]) -> FoldOutputs:
        """For each study, the outputs of only the head that did not learn from it."""
        outputs = self.classify(batch)
        rows = torch.arange(len(outputs.logits), device=outputs.logits.device)
        fold = batch.get("fold", torch.zeros_like(rows))
        return FoldOutputs(outputs.logits[rows, fold, None], outputs.scores[rows, fold, None])


def _finding_losses(logits: Tensor, findings: Tensor) -> Tensor:
    """The mean loss [batch, folds] over the findings."""
    truth = findings[:, None].expand_as(logits).float()
    return functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(2)


def _side_losses(scores: Tensor, left_share: Tensor) -> Tensor:
    """The mean loss [batch, folds] of the share of each map that lies on the patient's left, the image's right."""
    by_column = scores.flatten(3).softmax(3).view_as(scores).sum(3)
    is_left = (torch.linspace(-1, 1, scores.shape[4], device=scores.device).sign() + 1) / 2
    left = (by_column * is_left).sum(3).clamp(0, 1)
    wanted = left_share[:, None].nan_to_num()
    losses = -wanted * (left + 1e-4).log() - (1 - wanted) * (1 - left + 1e-4).log()
    return (losses * ~left_share[:, None].isnan()).mean(2)


class ReportObjective(Objective):
    """The loss of a generator, on batches of "view" (what it is shown), "gate" and "tokens" (start to end, padded).

    A batch may also give each token a "weight", which a stock loss ignores.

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
        taught = None
        if self.teacher is not None and self.momentum is None:
            taught = self.teacher(batch["teacher_states"][:, : given.shape[1]].float())
        elif self.teacher is not None:
            taught = self.teacher(as_image(batch["whole"]), given, batch["gate"])
        return self.loss(logits, wanted, taught, weight=_token_weights(batch))

    def validate(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        wanted = batch["tokens"][:, 1:]
        logits = self.network(as_image(batch["view"]), batch["tokens"][:, :-1], batch["gate"]).float()
        losses = functional.cross_entropy(logits.mT, wanted, ignore_index=Vocabulary.PAD, reduction="none")
        weights = _token_weights(batch)
        return {"loss": (losses * weights).sum(1), "count": ((wanted != Vocabulary.PAD) * weights).sum(1)}

    def after_step(self) -> None:
        if self.teacher is None or self.momentum is None:
            return
        for teacher, student in zip(
            self.teacher.state_dict().values(), self.network.state_dict().values(), strict=True
        ):
            if teacher.is_floating_point():
                teacher.lerp_(student, 1 - self.momentum)


def _token_weights(batch: Mapping[str, Tensor]) -> Tensor:
    tokens = batch["tokens"]
    return batch.get("weight", torch.ones_like(tokens))[:, 1 : tokens.shape[1]]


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
