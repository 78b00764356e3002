"""Fit an image of any shape into a square without distorting it."""

import numpy as np
from monai.config import KeysCollection

from monai_climat.data.images.radiograph import Radiograph, resize
from monai_climat.errors import UserError
from monai_climat.transforms.warp import Data, Warpd


class FitToSquared(Warpd):
    """Scale a whole 2D image in 0..1 to fit a square, in its true proportions, and centre it on black. Invertible.

    The proportions follow the pixel spacing if the file gave one. Shrinking is antialiased.

    Args:
        keys: the images, each [channels, rows, columns].
        size: the square's side in pixels.
        allow_missing_keys: pass over a key that a case lacks.

    Example:
        >>> FitToSquared("image", 4)({"image": np.ones((1, 4, 8))})["image"][0, :, 0].tolist()
        [0.0, 1.0, 1.0, 0.0]
    """

    def __init__(self, keys: KeysCollection, size: int, *, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        if size < 1:
            raise UserError(f"The image size is {size}. Give a number of pixels above 0.")
        self.size = size

    def warp(self, image: Radiograph, data: Data) -> tuple[np.ndarray, np.ndarray]:
        shape = np.array(image.pixels.shape[1:])
        extent = shape * (image.spacing or 1)
        rows, columns = (max(1, round(self.size * length / extent.max())) for length in extent)
        top = (self.size - rows) // 2
        left = (self.size - columns) // 2
        square = np.zeros((len(image.pixels), self.size, self.size), np.float32)
        for channel, plane in zip(square, image.pixels, strict=True):
            channel[top : top + rows, left : left + columns] = resize(plane, rows, columns)

        step = shape / (rows, columns)
        to_source = np.diag([*step, 1])
        to_source[:2, 2] = (0.5 - np.array([top, left])) * step - 0.5
        return square.clip(0, 1, out=square), to_source
