"""A short path from the backbone to the logits."""

import math

import torch
from torch import Tensor, nn


class LinearReadout(nn.Module):
    """A linear map of the backbone's mean features, which starts at zero and is added to a network's logits.

    A backbone that trains learns much sooner through it than through the transformers alone. There is one map for rows
    whose grade is hidden, and one for rows whose grade is known.

    Args:
        channels: the backbone's channels.
        output_shape: the numbers of targets, of outputs and of classes.

    Example:
        >>> hidden, known = LinearReadout(64, (1, 3, 5))(torch.rand(2, 64, 4, 4))
        >>> known.shape
        torch.Size([2, 1, 3, 5])
    """

    def __init__(self, channels: int, output_shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.output_shape = output_shape
        self.weight = nn.Parameter(torch.zeros(2 * math.prod(output_shape), channels))

    def forward(self, features: Tensor, image_index: Tensor | None = None) -> tuple[Tensor, ...]:
        """The logits to add with the grade hidden, and with it known. Both are zero for a row without an image."""
        with torch.autocast(features.device.type, enabled=False):
            logits = nn.functional.linear(features.flatten(2).float().mean(2), self.weight)
        if image_index is not None:
            logits = logits.index_select(0, image_index.clamp(min=0)) * (image_index >= 0)[:, None]
        return logits.unflatten(1, (2, *self.output_shape)).unbind(1)
