"""Spread an image's intensities over the full range."""

from collections.abc import Hashable, Sequence

import numpy as np
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform
from monai.utils import TraceKeys

from monai_climat.data.images.radiograph import stretch
from monai_climat.errors import UserError
from monai_climat.transforms.warp import Data, as_meta_tensor, with_pixels


class StretchPercentilesd(MapTransform):
    """Compute ``clip((x - low) / (high - low), 0, 1)`` for two percentiles of each image. A uniform image becomes 0.

    No pixel moves, so `Compose.inverse` passes over this step.

    Args:
        keys: the images, in 2D or 3D.
        percentiles: the percentiles that give `low` and `high`, such as (5, 99). None leaves the images as they are.
        skip_cut_knees: leave alone a knee that `CutKneed` cut from a film, which it has already stretched.
        allow_missing_keys: pass over a key that a case lacks.

    Example:
        >>> StretchPercentilesd("image", (25, 75))({"image": np.arange(5.0)[None]})["image"].tolist()
        [[0.0, 0.0, 0.5, 1.0, 1.0]]
    """

    def __init__(
        self,
        keys: KeysCollection,
        percentiles: Sequence[float] | None,
        *,
        skip_cut_knees: bool = False,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        if percentiles is not None and not (len(percentiles) == 2 and 0 <= percentiles[0] < percentiles[1] <= 100):
            raise UserError(f"percentiles is {percentiles}. Give two rising numbers from 0 to 100, such as [5, 99].")
        self.percentiles = percentiles
        self.skip_cut_knees = skip_cut_knees

    def __call__(self, data: Data) -> dict[Hashable, object]:
        result = dict(data)
        if self.percentiles is None:
            return result
        for key in self.key_iterator(data):
            image = as_meta_tensor(data[key])
            if not (self.skip_cut_knees and _is_cut_from_film(image)):
                result[key] = with_pixels(image, stretch(image.as_tensor().float().numpy(), self.percentiles))
        return result


def _is_cut_from_film(image: MetaTensor) -> bool:
    cuts = [step for step in image.applied_operations if step[TraceKeys.CLASS_NAME] == "CutKneed"]
    return any(not np.array_equal(cut[TraceKeys.EXTRA_INFO]["to_source"], np.eye(3)) for cut in cuts)
