"""Load a 2D image the way a viewer shows it."""

from collections.abc import Hashable
from pathlib import Path

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import Transform

from monai_climat.data.images.radiograph import read_radiograph
from monai_climat.errors import UserError
from monai_climat.transforms.warp import AffineInverse, Data


class LoadRadiograph(Transform):
    """Load DICOM, PNG, JPEG or TIFF as a float32 MetaTensor of 1 x rows x columns, upright and with bone bright.

    DICOM goes through its modality LUT, its VOI LUT or window, and its polarity. Then
    ``x = (x - min) / (max - min)``, so the encoding makes no difference. The affine holds the pixel spacing, and
    ``meta["spacing_known"]`` says whether the file gave one. The result does not depend on itk being installed.

    Args:
        colour: give 3 x rows x columns, keeping a photograph's colours.

    Example:
        >>> image = LoadRadiograph()("knee.dcm")  # doctest: +SKIP
    """

    def __init__(self, *, colour: bool = False) -> None:
        self.colour = colour

    def __call__(self, filename: str | Path) -> MetaTensor:
        image = read_radiograph(filename, colour=self.colour)
        meta = {
            "affine": torch.from_numpy(np.diag([*(image.spacing or (1, 1)), 1.0, 1.0])),
            "filename_or_obj": str(filename),
            "original_channel_dim": 0,
            "side": image.side,
            "spacing_known": bool(image.spacing),
            "stored_shape": image.stored_shape,
            "to_stored": image.to_stored,
        }
        return MetaTensor(torch.from_numpy(image.pixels), meta=meta)


class LoadRadiographd(AffineInverse):
    """The dictionary form of `LoadRadiograph`. Its inverse turns an image back as a DICOM file stores it.

    If a DICOM file names its side, that fills a blank side in the case, and a case of the other side is refused.

    Args:
        keys: the paths to load.
        colour: give three channels, keeping a photograph's colours.
        side_key: the key of the case's side.
        allow_missing_keys: pass over a key that a case lacks.

    Example:
        >>> LoadRadiographd("image")({"image": "knee.dcm"})["image"].shape  # doctest: +SKIP
        torch.Size([1, 2048, 2494])
    """

    def __init__(
        self,
        keys: KeysCollection,
        colour: bool = False,
        *,
        side_key: Hashable = "side",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.side_key = side_key
        self.colour = colour

    def __call__(self, data: Data) -> dict[Hashable, object]:
        result = dict(data)
        for key in self.key_iterator(data):
            image = LoadRadiograph(colour=self.colour)(str(data[key]))
            if tagged := image.meta["side"]:
                if {tagged, data.get(self.side_key)} == {"L", "R"}:
                    raise UserError(
                        f"{data[key]}: its DICOM laterality is {tagged}, but the side is {data[self.side_key]}. "
                        "Correct the side, or give the image of that side."
                    )
                result[self.side_key] = data.get(self.side_key) or tagged
            result[key] = self.record(image, image.meta["stored_shape"], image.meta["to_stored"])
        return result
