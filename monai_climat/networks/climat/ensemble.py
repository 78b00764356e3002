"""The models of several folds as one network."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from monai_climat.networks.climat.forecast_network import ForecastNetwork


class FoldEnsemble(nn.Module):
    """Takes what its members take, and returns the logarithm of the mean of their calibrated probabilities.

    Members with a frozen backbone have the same one, so it is stored and run once.
    """

    def __init__(self, members: Sequence[ForecastNetwork]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        first = members[0]
        self.image_shape, self.use_grades, self.frozen = first.image_shape, first.use_grades, first.frozen
        for member in members[1:] if self.frozen else ():
            member.encoder = first.encoder
        self.eval()

    def forward(
        self,
        image: Tensor | None = None,
        variables: Tensor | None = None,
        grades: Tensor | None = None,
        image_index: Tensor | None = None,
    ) -> Tensor:
        features = self.members[0].encode(image) if self.frozen else None
        each = [member(image, variables, grades, image_index, features).log_softmax(-1) for member in self.members]
        return torch.stack(each).logsumexp(0) - math.log(len(each))
