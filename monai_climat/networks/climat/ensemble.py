"""The models of several folds as one network."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from monai_climat.networks.climat.model import ForecastModel
from monai_climat.networks.climat.torchscript import TracedForecast


class FoldEnsemble(nn.Module):
    """Takes what its members take, and returns the logarithm of the mean of their calibrated probabilities.

    Members with a frozen backbone have the same one, so it is stored and run once.

    Args:
        members: the folds' models.

    Example:
        >>> from monai_climat.networks import CLIMAT
        >>> members = [ForecastModel(CLIMAT(3, 2, variables=4, backbone=None)) for _ in range(5)]
        >>> FoldEnsemble(members)(variables=torch.randn(2, 4)).shape
        torch.Size([2, 3, 3])
    """

    def __init__(self, members: Sequence[ForecastModel]) -> None:
        super().__init__()
        first = members[0]
        self.members = nn.ModuleList(members)
        self.image_shape = first.image_shape
        self.use_grades = first.use_grades
        self.shares_encoder = first.network.tokeniser.frozen
        if self.shares_encoder:
            for member in members[1:]:
                member.network.tokeniser.encoder = first.network.tokeniser.encoder
        self.eval()

    def forward(
        self,
        image: Tensor | None = None,
        variables: Tensor | None = None,
        grades: Tensor | None = None,
        image_index: Tensor | None = None,
    ) -> Tensor:
        features = self.members[0].network.tokeniser.encode(image) if self.shares_encoder else None
        each = [member(image, variables, grades, image_index, features).log_softmax(-1) for member in self.members]
        return torch.stack(each).logsumexp(0) - math.log(len(each))

    def __prepare_scriptable__(self) -> nn.Module:
        first = self.members[0]
        return TracedForecast(self, first.num_columns, len(first.network.num_classes))
