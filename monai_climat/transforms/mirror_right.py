"""Make right and left sides look alike."""

from collections.abc import Hashable

import numpy as np
from monai.config import KeysCollection

from monai_climat.data.images.radiograph import Radiograph
from monai_climat.transforms.warp import Data, Warpd, side_of


class MirrorRightd(Warpd):
    """Mirror a 2D image left to right if the case's side is "R". Invertible.

    Args:
        keys: the images, each [channels, rows, columns].
        side_key: the key of the side, which is "L", "R", blank or absent.
        allow_missing_keys: pass over a key that a case lacks.

    Example:
        >>> MirrorRightd("image")({"image": np.array([[[0.0, 1.0]]]), "side": "R"})["image"].tolist()
        [[[1.0, 0.0]]]
    """

    def __init__(self, keys: KeysCollection, side_key: Hashable = "side", *, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        self.side_key = side_key

    def warp(self, image: Radiograph, data: Data) -> tuple[np.ndarray, np.ndarray]:
        if side_of(data, self.side_key) != "R":
            return image.pixels, np.eye(3)
        last_column = image.pixels.shape[2] - 1
        return image.pixels[..., ::-1], np.array([[1.0, 0, 0], [0, -1, last_column], [0, 0, 1]])
