"""Cut one knee out of a whole film."""

from collections.abc import Hashable

import numpy as np
from monai.config import KeysCollection

from monai_climat.data.images.radiograph import Radiograph
from monai_climat.data.knees.localiser import BOTH_KNEES, knees_on
from monai_climat.data.knees.regions import resample_region, stretch_region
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
            raise UserError(BOTH_KNEES)
        region, to_source = resample_region(image, knees[side], (self.size, self.size))
        return np.repeat(stretch_region(region)[None], len(image.pixels), axis=0), to_source
