"""Cut the band around a knee's joint, at one scale."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from monai.config import KeysCollection

from monai_climat.data.images.radiograph import Radiograph
from monai_climat.data.knees.joint_outline import Joint
from monai_climat.data.knees.joint_search import FoundJoints, search_joints
from monai_climat.data.knees.localiser import BOTH_KNEES
from monai_climat.data.knees.regions import Knee, pixel_aspect, resample_region
from monai_climat.errors import UserError
from monai_climat.transforms.warp import Data, Warpd, side_of

NO_JOINT = "no knee joint was found"
ABOVE_PLATEAU = 0.04  # tibial widths from the plateau up to the band's centre
MOST_ENLARGEMENT = 6  # a smaller joint shows no detail, and is often a chance match on something else
DARKEST = 1 / 255  # 0 is kept for what lies beyond the image


class CutJointd(Warpd):
    """Find a knee's joint and cut a level band around it, scaled by the tibia's width. Invertible.

    The image may be a crop of any shape, or a film of one or both knees. On a film of both, the patient's right knee is
    taken to be on the image's left. A negative is turned so that bone is bright. The result has one channel, and is 0
    only beyond the image's edge. An image with nothing like a joint in it is refused, and so is a joint that would have
    to be enlarged more than six times.

    Args:
        keys: the images, each [channels, rows, columns] in 0..1.
        size: the band's rows and columns. It is at most as high as it is wide.
        span: the band's width in tibial widths.
        side_key: the key of the side, "L" or "R". Only a film of both knees needs it.
        allow_missing_keys: pass over a key that a case lacks.

    Example:
        >>> film = LoadRadiographd("image")({"image": "film.dcm", "side": "R"})  # doctest: +SKIP
        >>> CutJointd("image", (128, 288))(film)["image"].shape  # doctest: +SKIP
        torch.Size([1, 128, 288])
    """

    def __init__(
        self,
        keys: KeysCollection,
        size: Sequence[int],
        span: float = 1.2,
        side_key: Hashable = "side",
        *,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        if np.shape(size) != (2,) or not 0 < size[0] <= size[1]:
            raise UserError(f"The band's size is {size}. Give its rows and at least as many columns, as in [128, 288].")
        if not span > 0:
            raise UserError(f"The band's span is {span}. Give a number of tibial widths above 0, such as 1.2.")
        self.size = tuple(size)
        self.span = span
        self.side_key = side_key

    def warp(self, image: Radiograph, data: Data) -> tuple[np.ndarray, np.ndarray]:
        found = search_joints(image)
        joint = _joint_of(found, side_of(data, self.side_key))
        min_width = self.size[1] / self.span / MOST_ENLARGEMENT
        if joint.width < min_width:
            raise UserError(
                f"{NO_JOINT} that is large enough: the best match has a tibia of {math.floor(joint.width)} pixels, and "
                f"{math.ceil(min_width)} are needed. If this is a knee, give the image at a higher resolution."
            )
        y = joint.y - ABOVE_PLATEAU * joint.width / pixel_aspect(image)
        band, to_source = resample_region(image, Knee(joint.x, y, self.span * joint.width, joint.angle), self.size)
        if found.negative:
            band = 1 - band
        return np.nan_to_num(band.clip(DARKEST, 1))[None], to_source


def _joint_of(found: FoundJoints, side: str) -> Joint:
    if not found.joints:
        raise UserError(f"{NO_JOINT}. Give an upright frontal radiograph of a knee that is not replaced.")
    if not found.two_legs:
        return found.joints[""]
    if not side:
        raise UserError(BOTH_KNEES)
    if side not in found.joints:
        raise UserError(
            f"shows two legs, but {NO_JOINT} on side {side}. If that knee is not replaced, cut it out first."
        )
    return found.joints[side]
