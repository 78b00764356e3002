"""What every forecasting loss shares: missing labels, the mean over horizons, and the radiologist's terms."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from monai_climat.losses.training_terms import TrainingTerms


class HorizonLoss(nn.Module):
    """The mean of `per_label` over each horizon's labels, then over the labelled horizons.

    The prediction is logits `B x [targets x] (T+1) x classes`. Labels are class indices `B x [targets x] (T+1)`, in
    which -1 or NaN is missing. Given the output of one of this package's networks, the loss adds the radiologist's
    terms, and writes its `tau` into the network.

    Args:
        num_classes: the number of grades, or one number for each target.
        num_horizons: the number of future horizons T.
        consistency: the weight of `mean |radiologist's logits - practitioner's logits for today|`, which covers
            unlabelled rows too.
        diagnosis: the weight of the cross-entropy of the radiologist's logits with today's label.
    """

    def __init__(
        self,
        num_classes: int | Sequence[int],
        num_horizons: int = 0,
        *,
        consistency: float = 0.5,
        diagnosis: float = 0.0,
    ) -> None:
        super().__init__()
        counts = [num_classes] if isinstance(num_classes, int) else list(num_classes)
        self.shape = (len(counts), num_horizons + 1)
        self.total_classes = sum(counts)
        self.consistency = consistency
        self.diagnosis = diagnosis
        self.register_buffer("log_classes", torch.tensor(counts, dtype=torch.float).log()[:, None], persistent=False)

    @property
    def tau(self) -> Tensor:
        """The factor `targets x (T+1)` by which predictions scale their logits."""
        return torch.ones(self.shape, device=self.log_classes.device)

    def per_label(self, log_probability: Tensor) -> Tensor:
        """The loss of each label, from the log-probability `B x targets x (T+1)` given to it."""
        raise NotImplementedError

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        terms = TrainingTerms.of(prediction)
        logits = terms.logits if terms else prediction
        cells = math.prod(self.shape)
        if math.prod(logits.shape[1:-1]) != cells or math.prod(target.shape[1:]) != cells:
            raise ValueError(
                f"The loss expects {self.shape[0]} target(s) at {self.shape[1]} time(s), but the logits have shape "
                f"{tuple(logits.shape)} and the labels {tuple(target.shape)}."
            )
        logits = logits.float().reshape(-1, *self.shape, logits.shape[-1])
        target = target.reshape(-1, *self.shape)
        labelled = target >= 0
        index = torch.where(labelled, target, 0).long()
        losses = self.per_label(logits.log_softmax(-1).gather(-1, index[..., None])[..., 0])
        counts = labelled.sum(0)
        by_horizon = torch.where(labelled, losses, 0).sum(0) / counts.clamp(min=1)
        loss = by_horizon.sum() / (counts > 0).sum().clamp(min=1)
        if terms is None:
            return loss
        terms.tau.copy_(self.tau.detach())
        if self.consistency:
            gap = (terms.diagnosis - logits[:, :, 0]).abs()
            loss = loss + self.consistency * gap.sum() / (len(gap) * self.total_classes)
        if self.diagnosis:
            log_probability = terms.diagnosis.log_softmax(-1).gather(-1, index[:, :, :1])[..., 0]
            loss = loss - self.diagnosis * (log_probability * labelled[:, :, 0]).sum() / counts[:, 0].sum().clamp(min=1)
        return loss
