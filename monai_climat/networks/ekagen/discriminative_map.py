"""The arithmetic of the aggregate discriminative attention map (ADM), in 2D and 3D."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from monai_climat.errors import UserError


class DiscriminativeMap:
    """Turns the findings' activation maps into a mask, and dims an image outside it. `ADMMask` gives the formula."""

    def __init__(self, *, theta: float = 0.4, gamma: float = 0.4, dilation: int = 5) -> None:
        if dilation < 1 or dilation % 2 == 0:
            raise UserError(f"dilation is the width of a centred window, so it must be odd, but it is {dilation}.")
        if not (0 <= theta < 1 and 0 <= gamma <= 1):
            raise UserError(f"theta and gamma must lie between 0 and 1, but they are {theta} and {gamma}.")
        self.theta = theta
        self.gamma = gamma
        self.dilation = dilation

    def mask(self, maps: Tensor, gate: Tensor, size: Sequence[int]) -> Tensor:
        """The boolean mask [batch, 1, *size] of `maps` [batch, findings, *grid] and `gate` [batch, findings].

        The mask of an image with no finding on covers all of it.
        """
        rectified = maps.float().relu().flatten(2)
        peaks = rectified.amax(2, keepdim=True)
        weights = torch.where(gate.bool()[..., None] & (peaks > 0), 1 / peaks, 0)
        heat = (rectified * weights).sum(1, keepdim=True).unflatten(2, maps.shape[2:])
        mode = "bilinear" if len(size) == 2 else "trilinear"
        mask = self._dilate(functional.interpolate(heat, tuple(size), mode=mode) > self.theta)
        is_empty = ~mask.any(tuple(range(1, mask.ndim)), keepdim=True)
        return mask | is_empty

    def dim(self, images: Tensor, mask: Tensor) -> Tensor:
        """The images as they are inside the mask, and multiplied by gamma outside it."""
        return torch.where(mask, images, images * self.gamma)

    def _dilate(self, mask: Tensor) -> Tensor:
        """Grow the mask along one axis at a time. Shifting booleans is many times faster than max-pooling floats."""
        for axis in range(2, mask.ndim):
            before = mask.clone()
            length = mask.shape[axis]
            for shift in range(1, min(self.dilation // 2 + 1, length)):
                mask.narrow(axis, shift, length - shift).logical_or_(before.narrow(axis, 0, length - shift))
                mask.narrow(axis, 0, length - shift).logical_or_(before.narrow(axis, shift, length - shift))
        return mask
