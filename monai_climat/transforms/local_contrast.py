"""Give every part of a radiograph about the same brightness and contrast."""

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform
from scipy import ndimage

from monai_climat.errors import UserError
from monai_climat.transforms.warp import Data, as_meta_tensor, with_pixels

DEVIATIONS = 6  # standard deviations from black to white


class NormalizeLocalContrastd(MapTransform):
    """Subtract the local mean and divide by the local spread, so that raw and enhanced radiographs look alike.

    With ``d = x - local_mean(x)``, the result is ``clip(1/2 + d / (6 * s), 0, 1)``, where ``s ** 2`` is the average of
    the local and the whole image's mean of ``d ** 2``. The second keeps the noise of an even area from being amplified.
    Pixels that are exactly 0 are taken for padding: they stay 0, and count in no mean.

    Args:
        keys: the images, each [channels, rows, columns].
        window: how far the triangular window reaches each way, as a fraction of the image's width.
        allow_missing_keys: pass over a key that a case lacks.

    Example:
        >>> image = np.random.default_rng(0).uniform(0.1, 1, (1, 32, 64))
        >>> normalise = NormalizeLocalContrastd("image")
        >>> faint = normalise({"image": 0.4 + image / 10})["image"]
        >>> np.allclose(faint, normalise({"image": image})["image"], atol=1e-4)
        True
    """

    def __init__(self, keys: KeysCollection, window: float = 0.2, *, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        if not 0 < window <= 1:
            raise UserError(f"window is {window}. Give a fraction of the image's width, such as 0.2.")
        self.window = window

    def __call__(self, data: Data) -> Data:
        result = dict(data)
        for key in self.key_iterator(data):
            image = as_meta_tensor(data[key])
            planes = image.as_tensor().float().numpy(force=True)
            result[key] = with_pixels(image, np.stack([self._normalise(plane) for plane in planes]))
        return result

    def _normalise(self, plane: np.ndarray) -> np.ndarray:
        inside = (plane != 0).astype(np.float32)
        size = int(self.window * plane.shape[1]) // 2 * 2 + 1  # an odd window is centred

        def smooth(values: np.ndarray) -> np.ndarray:
            return ndimage.uniform_filter(ndimage.uniform_filter(values, size, mode="constant"), size, mode="constant")

        coverage = np.maximum(smooth(inside), 1e-6)
        detail = (plane - smooth(plane) / coverage) * inside
        local_variance = smooth(detail**2) / coverage
        overall_variance = (detail**2).sum() / max(inside.sum(), 1)
        spread = np.sqrt((local_variance.clip(0) + overall_variance) / 2 + 1e-10)
        return (0.5 + detail / (DEVIATIONS * spread)).clip(0, 1) * inside
