"""The arithmetic of the aggregate discriminative attention map (ADM), in 2D and 3D."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from monai_climat.errors import UserError


class DiscriminativeMap:
    """From each finding's class activation map to a mask, and from a mask to a dimmed image. See `ADMMask`."""

    def __init__(self, *, theta: float = 0.4, gamma: float = 0.4, dilation: int = 5) -> None:
        if dilation < 1 or dilation % 2 == 0:
            raise UserError(f"dilation is the width of a centred window, so it must be odd, but it is {dilation}.")
        if not (0 <= theta < 1 and 0 <= gamma <= 1):
            raise UserError(f"theta and gamma must lie between 0 and 1, but they are {theta} and {gamma}.")
        self.theta, self.gamma, self.dilation = theta, gamma, dilation

    def mask(self, maps: Tensor, gate: Tensor, size: Sequence[int]) -> Tensor:
        """`maps` [B, findings, *grid] and `gate` [B, findings] give a boolean mask [B, 1, *size].

        An image for which no finding points anywhere is kept whole.
        """
        maps = maps.float().relu()
        peaks = maps.flatten(2).amax(2)
        weights = torch.where(gate.bool() & (peaks > 0), 1 / peaks, 0)
        heat = (maps.movedim(1, -1).flatten(1, -2) * weights[:, None]).sum(-1).view(len(maps), 1, *maps.shape[2:])
        mode = "bilinear" if len(size) == 2 else "trilinear"
        mask = self._dilate(functional.interpolate(heat, tuple(size), mode=mode) > self.theta)
        return mask | ~mask.flatten(1).any(1).view(-1, *[1] * (mask.ndim - 1))

    def dim(self, images: Tensor, mask: Tensor) -> Tensor:
        """The images as they are inside the mask, and multiplied by gamma outside it."""
        return torch.where(mask, images, images * self.gamma)

    def _dilate(self, mask: Tensor) -> Tensor:
        """A box is separable, and shifting booleans is many times faster than pooling floats."""
        for axis in range(2, mask.ndim):
            before, length = mask.clone(), mask.shape[axis]
            for shift in range(1, min(self.dilation // 2 + 1, length)):
                mask.narrow(axis, shift, length - shift).logical_or_(before.narrow(axis, 0, length - shift))
                mask.narrow(axis, 0, length - shift).logical_or_(before.narrow(axis, shift, length - shift))
        return mask
