"""Random augmentation of a whole batch at once, on the batch's device."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Randomizable, Transform
from torch.nn import functional

from monai_climat.errors import UserError, require_choice

PADDING_MODES = ("zeros", "border", "reflection")


class RandBatchAugment(Randomizable, Transform):
    """Augment a float batch [B, C, *spatial] in 0..1, with parameters drawn for each image.

    Crop, shift, rotation, zoom, stretch and flip are one resampling. Then come the blur and
    ``x = clip((x ** gamma - 1/2) * contrast + 1/2 + noise, 0, 1)``. The result is a plain channels-last tensor.
    Nothing is copied between host and device. A volume is rotated, stretched, blurred and padded in its last two axes
    only (in RAS, the rotation is a nod of the head), which lets the vectorised 2D sampler do the work.

    Args:
        size: side of the random crop, at the input's scale. None keeps the input's shape.
        rotate: largest rotation either way, in degrees.
        zoom: largest change of scale either way, as a fraction.
        stretch: largest further change of height either way, as a fraction.
        shift: largest shift either way beyond the crop's, as a fraction of the side.
        flip: mirror half of the images left to right: the last axis in 2D, the first in 3D.
        padding_mode: what lies beyond the edge: "zeros", "border" or "reflection".
        blur: largest standard deviation of a Gaussian blur, in pixels. Half of the images stay sharp.
        gamma: range of the exponent.
        contrast: largest change of contrast either way, as a fraction.
        noise: largest standard deviation of Gaussian noise.
        invert: the share of images that are then turned into their negatives, 1 - x.

    Example:
        >>> augment = RandBatchAugment(256, rotate=10, gamma=(0.5, 1.5)).set_random_state(0)
        >>> tuple(augment(torch.rand(2, 1, 280, 280)).shape)
        (2, 1, 256, 256)
    """

    def __init__(
        self,
        size: int | None = None,
        *,
        rotate: float = 0.0,
        zoom: float = 0.0,
        stretch: float = 0.0,
        shift: float = 0.0,
        flip: bool = False,
        padding_mode: str = "zeros",
        blur: float = 0.0,
        gamma: Sequence[float] | None = None,
        contrast: float = 0.0,
        noise: float = 0.0,
        invert: float = 0.0,
    ) -> None:
        for name, fraction in (("zoom", zoom), ("stretch", stretch)):
            if not 0 <= fraction < 1:
                raise UserError(f"{name} is {fraction}. Give a fraction from 0 to below 1, such as 0.1.")
        require_choice("padding_mode", padding_mode, PADDING_MODES)
        if blur < 0:
            raise UserError(f"blur is {blur}. Give a number of pixels from 0 up, such as 1.5.")
        if gamma is not None and (np.shape(gamma) != (2,) or min(gamma) <= 0):
            raise UserError(f"gamma is {gamma}. Give a range of two positive numbers, such as [0.5, 1.5].")
        if not 0 <= invert <= 1:
            raise UserError(f"invert is {invert}. Give a share from 0 to 1, such as 0.05.")
        self.size = size
        self.rotate = rotate
        self.zoom = zoom
        self.stretch = stretch
        self.shift = shift
        self.flip = flip
        self.padding_mode = padding_mode
        self.blur = blur
        self.gamma = gamma
        self.contrast = contrast
        self.noise = noise
        self.invert = invert
        self._seed = 0

    def randomize(self, data: object = None) -> None:
        self._seed = int(self.R.randint(2**31))

    @torch.no_grad()
    def __call__(self, batch: torch.Tensor, randomize: bool = True) -> torch.Tensor:
        if batch.ndim not in (4, 5) or not batch.is_floating_point():
            raise UserError(f"Got {batch.dtype} {tuple(batch.shape)}. Give a float batch [B, C, *spatial], 2D or 3D.")
        if randomize:
            self.randomize()
        generator = torch.Generator(batch.device).manual_seed(self._seed)
        with torch.autocast(batch.device.type, enabled=False):
            images = self._move(batch.as_subclass(torch.Tensor).float(), generator)
            if self.blur:
                images = self._blur(images, generator)
            images = self._shade(images, generator)
        layout = torch.channels_last if batch.ndim == 4 else torch.channels_last_3d
        return images.to(batch.dtype).contiguous(memory_format=layout)

    def _move(self, batch: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        """The geometric part. Always returns new memory, which `_shade` then changes in place."""
        lengths = batch.shape[2:]
        sizes = [self.size or length for length in lengths]
        if not (self.rotate or self.zoom or self.stretch or self.shift or self.flip) and sizes == list(lengths):
            return batch.clone()
        draws = torch.rand(6, len(batch), 1, generator=generator, device=batch.device) * 2 - 1
        angle = draws[0] * math.radians(self.rotate)
        scale = 1 + draws[1] * self.zoom
        centres = []  # for each axis, the crop's centre in input pixels [B, 1]
        offsets = []  # and each output pixel's distance from it [B, size]
        for draw, length, size in zip(draws[3:], lengths, sizes, strict=False):
            margin = (length - size) / 2
            reach = max(margin, 0) + self.shift * length
            start = (margin + draw * (reach + 0.499)).round()  # a shift by whole pixels does not blur
            centres.append(start + (size - 1) / 2)
            offsets.append((torch.arange(size, device=batch.device) - (size - 1) / 2) / scale)
        if self.stretch:
            draw = torch.rand(len(batch), 1, generator=generator, device=batch.device) * 2 - 1
            offsets[-2] = offsets[-2] / (1 + draw * self.stretch)
        if self.flip:
            across = -1 if batch.ndim == 4 else 0
            offsets[across] = torch.where(draws[2] < 0, -offsets[across], offsets[across])
        planes = batch if batch.ndim == 4 else self._slices(batch, centres[0] + offsets[0]).flatten(1, 2)
        return self._turn(planes, angle, centres[-2:], offsets[-2:]).reshape(*batch.shape[:2], *sizes)

    def _turn(
        self, planes: torch.Tensor, angle: torch.Tensor, centres: list[torch.Tensor], offsets: list[torch.Tensor]
    ) -> torch.Tensor:
        """Sample planes [B, C, rows, columns] at these offsets from their centres, turned by `angle` [B, 1]."""
        row, column = centres
        down, right = offsets
        height, width = planes.shape[2:]
        # The sampler's x and y run from -1 to 1 across the input. Each is a term by row plus a term by column.
        x_by_row = (column + 0.5 - angle.sin() * down) * 2 / width - 1
        x_by_column = angle.cos() * right * 2 / width
        y_by_row = (row + 0.5 + angle.cos() * down) * 2 / height - 1
        y_by_column = angle.sin() * right * 2 / height
        grid = planes.new_empty(len(planes), down.shape[1], right.shape[1], 2)
        torch.add(x_by_row[:, :, None], x_by_column[:, None], out=grid[..., 0])
        torch.add(y_by_row[:, :, None], y_by_column[:, None], out=grid[..., 1])
        return functional.grid_sample(planes, grid, padding_mode=self.padding_mode, align_corners=False)

    def _slices(self, volumes: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        """Sample volumes [B, C, X, Y, Z] along X at `positions` [B, size]."""
        count, channels, length = volumes.shape[:3]
        first = torch.arange(count * channels, device=volumes.device).view(count, channels, 1) * length
        stack = volumes.flatten(0, 2)

        def weighted(index: torch.Tensor) -> torch.Tensor:
            weight = (1 - (positions - index).abs()) * ((index >= 0) & (index < length))
            taken = stack.index_select(0, (first + index.clamp(0, length - 1).long()[:, None]).flatten())
            return taken.view(count, channels, -1, *stack.shape[1:]).mul_(weight[:, None, :, None, None])

        below = positions.floor()
        return weighted(below).add_(weighted(below + 1)) if self.zoom else weighted(below)

    def _blur(self, images: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        """The images take the place of a grouped convolution's channels, so that each has its own kernel."""
        draws = torch.rand(len(images), 1, 1, generator=generator, device=images.device) * 2 - 1
        sigmas = (draws * self.blur).clamp(min=0.01)
        reach = math.ceil(3 * self.blur)
        distances = torch.arange(-reach, reach + 1, device=images.device)
        kernels = (-0.5 * (distances / sigmas) ** 2).softmax(-1)[:, None]  # [B, 1, 1, taps]
        planes = functional.pad(images.flatten(1, -3), [reach] * 4, mode="replicate").transpose(0, 1)
        planes = functional.conv2d(planes, kernels, groups=len(images))
        planes = functional.conv2d(planes, kernels.mT, groups=len(images))
        return planes.transpose(0, 1).reshape(images.shape)

    def _shade(self, images: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        draws = torch.rand(3, len(images), *[1] * (images.ndim - 1), generator=generator, device=images.device)
        if self.gamma is not None:
            low, high = self.gamma
            images.clamp_(min=1e-8).log_().mul_(low + draws[0] * (high - low)).exp_()  # faster than pow on a CPU
        if self.contrast:
            factor = 1 + (draws[1] * 2 - 1) * self.contrast
            images.mul_(factor).add_((1 - factor) / 2)
        if self.noise:
            # One field for the batch, at each image's own strength: drawing it is the dearest step on a CPU.
            field = torch.randn(images.shape[1:], generator=generator, device=images.device)
            images.addcmul_(field, draws[2] * self.noise)
        if self.invert:
            negative = torch.rand(draws.shape[1:], generator=generator, device=images.device) < self.invert
            images.mul_(1 - 2 * negative).add_(negative)
        return images.clamp_(0, 1)


class RandBatchAugmentd(Randomizable, MapTransform):
    """The dictionary form of `RandBatchAugment`. Every key gets the same draw.

    Args:
        keys: the batches to augment.
        size: the side of the random crop. None keeps the input's shape.
        allow_missing_keys: pass over a key that a batch lacks.
        options: the other arguments of `RandBatchAugment`.

    Example:
        >>> RandBatchAugmentd("image", 8, flip=True)({"image": torch.rand(2, 1, 10, 10)})["image"].shape
        torch.Size([2, 1, 8, 8])
    """

    def __init__(
        self, keys: KeysCollection, size: int | None = None, *, allow_missing_keys: bool = False, **options: Any
    ) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        self.augment = RandBatchAugment(size, **options)

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Self:
        self.augment.set_random_state(seed, state)
        return self

    def randomize(self, data: object = None) -> None:
        self.augment.randomize()

    def __call__(self, data: Mapping[Hashable, torch.Tensor]) -> dict[Hashable, torch.Tensor]:
        self.randomize()
        result = dict(data)
        for key in self.key_iterator(data):
            result[key] = self.augment(data[key], randomize=False)
        return result
