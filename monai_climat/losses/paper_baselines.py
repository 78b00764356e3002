"""The losses that the CLIMAT paper compares with CLUB. Inputs, missing labels and averaging are `HorizonLoss`'s."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from monai_climat.losses.horizon_loss import HorizonLoss


class HorizonCrossEntropyLoss(HorizonLoss):
    """`-ln p`, where p is the probability given to the label.

    Args:
        num_classes, num_horizons, consistency, diagnosis: as in `CLUBLoss`.

    Example:
        >>> loss = HorizonCrossEntropyLoss(num_classes=4, num_horizons=1)
        >>> round(loss(torch.zeros(1, 2, 4), torch.tensor([[3, -1]])).item(), 4)  # ln 4
        1.3863
    """

    def per_label(self, log_probability: Tensor) -> Tensor:
        return -log_probability


class MTLLoss(HorizonLoss):
    """`exp(-s_t) * CE_t + s_t / 2`, with a learned s for each target and horizon (Kendall et al., 2018).

    Give the optimiser this loss's parameters as well as the network's. Predictions do not use s.

    Args:
        num_classes, num_horizons, consistency, diagnosis: as in `CLUBLoss`.

    Example:
        >>> loss = MTLLoss(num_classes=4, num_horizons=1)
    """

    def __init__(self, num_classes: int | Sequence[int], num_horizons: int = 0, **terms: float) -> None:
        super().__init__(num_classes, num_horizons, **terms)
        self.log_variance = nn.Parameter(torch.zeros(self.shape))

    def per_label(self, log_probability: Tensor) -> Tensor:
        return -(-self.log_variance).exp() * log_probability + self.log_variance / 2


class HorizonFocalLoss(HorizonLoss):
    """`-(1 - p)^gamma * ln p`, where p is the label's softmax probability (Lin et al., 2017).

    MONAI's `FocalLoss` differs: it uses a sigmoid by default, and with a softmax it divides by the number of classes.

    Args:
        num_classes, num_horizons, consistency, diagnosis: as in `CLUBLoss`.
        gamma: the exponent.

    Example:
        >>> loss = HorizonFocalLoss(num_classes=4, num_horizons=1, gamma=2)
    """

    def __init__(
        self, num_classes: int | Sequence[int], num_horizons: int = 0, *, gamma: float = 2.0, **terms: float
    ) -> None:
        super().__init__(num_classes, num_horizons, **terms)
        self.gamma = gamma

    def exponent(self, probability: Tensor) -> Tensor | float:
        return self.gamma

    def per_label(self, log_probability: Tensor) -> Tensor:
        probability = log_probability.exp()
        doubt = (1 - probability).clamp(min=1e-12)  # at 0, a gamma below 1 has no gradient
        return -(doubt ** self.exponent(probability)) * log_probability


class AdaptiveFocalLoss(HorizonFocalLoss):
    """The focal loss with an exponent of 5 where p < 0.2, 3 where p < 0.5, else `gamma` (Mukhoti et al., 2020).

    Args:
        num_classes, num_horizons, consistency, diagnosis: as in `CLUBLoss`.
        gamma: the exponent from 0.5 on. The default of 3 is that paper's FLSD-53.

    Example:
        >>> loss = AdaptiveFocalLoss(num_classes=4, num_horizons=1)
    """

    def __init__(
        self, num_classes: int | Sequence[int], num_horizons: int = 0, *, gamma: float = 3.0, **terms: float
    ) -> None:
        super().__init__(num_classes, num_horizons, gamma=gamma, **terms)

    def exponent(self, probability: Tensor) -> Tensor:
        return torch.where(probability < 0.2, 5.0, torch.where(probability < 0.5, 3.0, self.gamma))
