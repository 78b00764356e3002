"""The CLUB loss of CLIMATv2."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from monai_climat.losses.horizon_loss import HorizonLoss


class CLUBLoss(HorizonLoss):
    """An upper bound on the cross-entropy of tau-scaled logits, with a learned tau for each target and horizon.

    With C classes, `CLUB_t = tau_t * CE_t + (1 - tau_t) * ln C`, where `tau_t = exp(rho_t - max rho)` and
    `rho_t = 1 / (sigma_t^2 + eps)`. Give the optimiser this loss's parameters as well as the network's. At every step
    the loss writes tau into the network, whose predictions it then scales.

    The derivative in `tau_t` is `CE_t - ln C`, so tau stays near 1 wherever the model beats chance. CLUB alone
    therefore does not calibrate.

    Args:
        num_classes: the number of grades, or one number for each target.
        num_horizons: the number of future horizons T. Labels are `B x [targets x] (T+1)`, with -1 where missing.
        eps: keeps rho finite.
        consistency: the weight of the distance between the radiologist's and the practitioner's logits for today.
        diagnosis: the weight of the cross-entropy of the radiologist's logits with today's label.

    Example:
        >>> loss = CLUBLoss(num_classes=4, num_horizons=1)
        >>> round(loss(torch.zeros(1, 2, 4), torch.tensor([[3, -1]])).item(), 4)  # ln 4
        1.3863
    """

    def __init__(
        self,
        num_classes: int | Sequence[int],
        num_horizons: int = 0,
        *,
        eps: float = 0.5,
        consistency: float = 0.5,
        diagnosis: float = 0.0,
    ) -> None:
        super().__init__(num_classes, num_horizons, consistency=consistency, diagnosis=diagnosis)
        self.eps = eps
        self.log_variance = nn.Parameter(torch.zeros(self.shape))  # a raw sigma of 0 would have no gradient

    @property
    def tau(self) -> Tensor:
        rho = 1 / (self.log_variance.exp() + self.eps)
        return (rho - rho.amax(dim=1, keepdim=True)).exp()

    def per_label(self, log_probability: Tensor) -> Tensor:
        tau = self.tau
        return -tau * log_probability + (1 - tau) * self.log_classes
