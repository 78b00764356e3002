"""Put a map or a mask back on the image that the network's input was made from."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import CenterSpatialCrop, Compose
from torch.nn import functional

from monai_climat.data.images.radiograph import read_radiograph
from monai_climat.errors import UserError
from monai_climat.transforms.prepare_image import PrepareImage
from monai_climat.transforms.warp import Data, as_meta_tensor


def map_to_original(
    preprocessing: Callable[[Data], object],
    case: Data,
    values: np.ndarray | torch.Tensor,
    input_shape: Sequence[int] | None = None,
    *,
    upright: bool = False,
) -> MetaTensor:
    """Undo the preprocessing's geometry on a map, by `Compose.inverse`.

    Args:
        preprocessing: the dictionary transform that made the network's input. Its steps that move pixels must be
            invertible, as ours and MONAI's are.
        case: the case that it was given, such as ``{"image": path, "side": "L"}``.
        values: a map [*spatial] or a stack of maps [maps, *spatial] that covers the network's input, at any resolution.
            It is interpolated linearly, so a mask comes back as fractions to compare with 0.5.
        input_shape: the spatial shape of the network's input, if that is a centre crop of the prepared image.
        upright: give a DICOM image's map as `LoadRadiograph` turns that image, and not as the file stores it.

    Returns:
        Float32 [rows, columns], or a volume on the file's own voxels with its affine, behind any axis of maps.
        It is 0 where the network saw nothing.

    Example:
        >>> heat = map_to_original(model.preprocessing, {"image": "chest.dcm"}, torch.rand(7, 7))  # doctest: +SKIP
    """
    steps = Compose(preprocessing.steps if isinstance(preprocessing, PrepareImage) else preprocessing)
    data = steps(dict(case))
    prepared = as_meta_tensor(data["image"])
    if not prepared.applied_operations:
        raise UserError(
            "The preprocessing keeps no record of its geometry, so a map cannot be placed on the original image. "
            "Build it of invertible dictionary transforms."
        )
    spatial_dims = prepared.ndim - 1
    maps = torch.as_tensor(np.asarray(values, dtype=np.float32))
    is_stack = maps.ndim > spatial_dims

    crop = CenterSpatialCrop(input_shape or prepared.shape[1:])
    seen = crop(prepared)
    mode = "bilinear" if spatial_dims == 2 else "trilinear"
    maps = functional.interpolate(maps[None] if is_stack else maps[None, None], seen.shape[1:], mode=mode)[0]

    def invert(channels: torch.Tensor) -> MetaTensor:
        uncropped = crop.inverse(MetaTensor(channels).copy_meta_from(seen).clone())
        return steps.inverse({**data, "image": uncropped})["image"]

    result = invert(maps)
    if spatial_dims == 2 and "to_stored" not in prepared.meta:
        if _is_transposed(invert(seen.as_tensor()[:1].float()).numpy()[0], str(case["image"])):
            result = result.transpose(1, 2)
    elif spatial_dims == 2 and upright:
        rows, columns = read_radiograph(str(case["image"])).stored_indices()
        result = result[:, rows, columns]
    return result if is_stack else result[0]


def _is_transposed(loaded: np.ndarray, path: str) -> bool:
    """Whether another loader gave an image as columns x rows. Most of MONAI's readers do, and none records it."""
    original = read_radiograph(path).pixels[0]
    if loaded.shape != loaded.T.shape:
        return loaded.shape != original.shape
    centred = original - original.mean()
    return bool(abs(np.vdot(loaded.T, centred)) > abs(np.vdot(loaded, centred)))
