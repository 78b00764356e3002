"""Cut one knee out of a whole film."""

import math
from collections.abc import Hashable

import numpy as np
from monai.config import KeysCollection

from monai_climat.data.images.radiograph import Radiograph
from monai_climat.data.knees.localiser import knees_on
from monai_climat.data.knees.regions import cut_knee, pixel_aspect
from monai_climat.errors import UserError
from monai_climat.transforms.warp import Data, Warpd, side_of


class CutKneed(Warpd):
    """Cut the knee of the case's side out of a film of one or both knees. Invertible.

    The cut is a square around the joint, turned so that the tibial plateau is level, and stretched between its 5th and
    99th percentiles. A knee that is already cut passes unchanged, so `FitToSquared` should follow. An image in which
    no joint is found with confidence is refused.

    Args:
        keys: the images, each [channels, rows, columns].
        size: the cut's side in pixels.
        span: the cut's side in tibial widths, to match knees that were cut by another rule. None is 140 mm.
        side_key: the key of the side, "L" or "R". A film of both knees needs it.
        allow_missing_keys: pass over a key that a case lacks.

    Example:
        >>> film = LoadRadiographd("image")({"image": "film.dcm", "side": "R"})  # doctest: +SKIP
        >>> CutKneed("image", 256)(film)["image"].shape  # doctest: +SKIP
        torch.Size([1, 256, 256])
    """

    def __init__(
        self,
        keys: KeysCollection,
        size: int,
        span: float | None = None,
        side_key: Hashable = "side",
        *,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.size = size
        self.span = span
        self.side_key = side_key

    def warp(self, image: Radiograph, data: Data) -> tuple[np.ndarray, np.ndarray]:
        side = side_of(data, self.side_key)
        knees = knees_on(image, side, span=self.span)
        if not knees:
            return image.pixels, np.eye(3)
        if side not in knees:
            raise UserError("shows both knees, but no side is given. Give the side, L or R.")
        knee = knees[side]
        pixels = np.repeat(cut_knee(image, knee, self.size)[None], len(image.pixels), axis=0)

        cos = math.cos(math.radians(knee.angle))
        sin = math.sin(math.radians(knee.angle))
        step = knee.width / self.size
        linear = np.diag([step / pixel_aspect(image), step]) @ [[cos, sin], [-sin, cos]]
        to_source = np.eye(3)
        to_source[:2, :2] = linear
        to_source[:2, 2] = np.array([knee.y, knee.x]) - 0.5 - linear @ np.full(2, (self.size - 1) / 2)
        return pixels, to_source
