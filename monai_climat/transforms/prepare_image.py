"""From a row of a table to the compact array that a network is trained on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from monai_climat.data.images.radiograph import Radiograph, fit_square, read_radiograph, stretch
from monai_climat.data.knees.localiser import knees_on
from monai_climat.data.knees.regions import Knee, cut_knee
from monai_climat.errors import UserError
from monai_climat.transforms.load_volume import LoadVolume


class PrepareImage(Transform):
    """All the deterministic preprocessing of one case, ``{"image": path, "side": "L" | "R" | ""}``.

    A 2D image is read as by :class:`LoadRadiograph`, fitted into a square without distortion, and given as uint8
    [channels, size, size]. A volume is read by :class:`LoadVolume` and given as float16 [1, size, size, size] in
    0..1. The other kind of image is refused. Calls from several threads are safe.

    Args:
        size: the side of the result.
        spatial_dims: 2 or 3.
        colour: give three channels, keeping a photograph's colours (2D).
        spacing: the voxel's side in mm (3D).
        mirror_right: mirror the cases whose side is "R", so that both sides look alike (2D).
        knee: cut the knee of the case's side out of a whole film. A knee that is already cut stays as it is (2D).
        knee_span: the cut's side in tibial widths, to match knees that were cut by another rule. None is 140 mm.
        percentiles: clip to these, such as (5, 99), and stretch to the full range. A knee cut from a film always is.

    Example:
        >>> PrepareImage(256, knee=True, mirror_right=True)({"image": "film.dcm", "side": "R"})  # doctest: +SKIP
    """

    def __init__(
        self,
        size: int,
        *,
        spatial_dims: int = 2,
        colour: bool = False,
        spacing: float = 1.5,
        mirror_right: bool = False,
        knee: bool = False,
        knee_span: float | None = None,
        percentiles: Sequence[float] | None = None,
    ) -> None:
        if spatial_dims not in (2, 3) or size < 1:
            raise UserError(f"An image's spatial_dims is {spatial_dims} and its size {size}. Give 2 or 3, and above 0.")
        if percentiles is not None and not (len(percentiles) == 2 and 0 <= percentiles[0] < percentiles[1] <= 100):
            raise UserError(f"percentiles is {percentiles}. Give two rising numbers from 0 to 100, such as [5, 99].")
        self.size = size
        self.spatial_dims = spatial_dims
        self.colour = colour
        self.spacing = spacing
        self.mirror_right = mirror_right
        self.knee = knee
        self.knee_span = knee_span
        self.percentiles = percentiles

    def __call__(self, case: Mapping[str, Any]) -> torch.Tensor:
        path, side = case["image"], case.get("side") or ""
        if side not in ("L", "R", ""):
            raise UserError(f"{path}: its side is '{side}'. Give L or R, or leave it blank.")
        if self.spatial_dims == 3:
            return LoadVolume(spacing=self.spacing, size=self.size)(path).as_tensor().half()
        pixels = self._square(path, side)
        if self.mirror_right and side == "R":
            pixels = pixels[..., ::-1]
        return torch.from_numpy((pixels * 255 + 0.5).astype(np.uint8))

    def _square(self, path: str, side: str) -> np.ndarray:
        image = read_radiograph(path, colour=self.colour)
        if self.knee and (knee := self._knee(image, path, side)):
            return np.repeat(cut_knee(image, knee, self.size)[None], len(image.pixels), axis=0)
        pixels = fit_square(image, self.size)
        return stretch(pixels, self.percentiles) if self.percentiles else pixels

    def _knee(self, image: Radiograph, path: str, side: str) -> Knee | None:
        """The region to cut, or None for a knee that is already cut."""
        try:
            knees = knees_on(image, side, span=self.knee_span)
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
        if knees and side not in knees:
            raise UserError(f"{path}: shows both knees, but no side is given. Give the side, L or R.")
        return knees.get(side)
