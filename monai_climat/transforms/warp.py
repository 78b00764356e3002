"""What the invertible image transforms share: each records an affine map, and one resampling undoes it."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, MapTransform
from monai.utils import TraceKeys

from monai_climat.data.images.radiograph import Radiograph
from monai_climat.errors import UserError

Data = Mapping[Hashable, object]


class AffineInverse(MapTransform, InvertibleTransform):
    """A dictionary transform whose effect on the geometry is one affine map, which `inverse` undoes."""

    def record(self, image: MetaTensor, source_shape: tuple[int, ...], to_source: np.ndarray) -> MetaTensor:
        """Note on a result how it was made. `to_source` takes its homogeneous pixel indices to the source's."""
        operation = self.get_transform_info()
        operation[TraceKeys.ORIG_SIZE] = source_shape
        operation[TraceKeys.EXTRA_INFO] = {"to_source": to_source}
        image.push_applied_operation(operation)
        return image

    def inverse(self, data: Data) -> dict[Hashable, object]:
        """Interpolate each image linearly onto the grid that it came from, with 0 where it was cut away."""
        from scipy import ndimage

        result = dict(data)
        for key in self.key_iterator(data):
            image = as_meta_tensor(data[key]).clone()
            operation = self.pop_transform(image)
            shape = tuple(map(int, operation[TraceKeys.ORIG_SIZE]))
            from_source = np.linalg.inv(np.asarray(operation[TraceKeys.EXTRA_INFO]["to_source"]))
            pixels = image.as_tensor().float().numpy(force=True)
            if shape != pixels.shape[1:] or not np.allclose(from_source, np.eye(len(from_source))):
                ones = np.ones(pixels.shape[1:], np.uint8)
                inside = ndimage.affine_transform(ones, from_source, output_shape=shape, order=0, mode="grid-constant")
                channels = [
                    ndimage.affine_transform(channel, from_source, output_shape=shape, order=1, mode="nearest")
                    for channel in pixels
                ]
                pixels = np.stack(channels) * inside
            result[key] = with_pixels(image, pixels, from_source)
        return result


class Warpd(AffineInverse):
    """The base of an invertible transform of 2D images. A subclass defines `warp`, and keeps no state between calls.

    Args:
        keys: the images, each [channels, rows, columns] as `LoadRadiographd` gives them.
        allow_missing_keys: pass over a key that a case lacks.

    Example:
        >>> class TopHalfd(Warpd):
        ...     def warp(self, image, data):
        ...         return image.pixels[:, : image.pixels.shape[1] // 2], np.eye(3)
        >>> TopHalfd("image")({"image": torch.rand(1, 8, 6)})["image"].shape
        torch.Size([1, 4, 6])
    """

    @abstractmethod
    def warp(self, image: Radiograph, data: Data) -> tuple[np.ndarray, np.ndarray]:
        """The new pixels, and the 3 x 3 matrix that takes their (row, column, 1) to the same place in `image`."""

    def __call__(self, data: Data) -> dict[Hashable, object]:
        result = dict(data)
        for key in self.key_iterator(data):
            image = as_meta_tensor(data[key])
            try:
                pixels, to_source = self.warp(self._radiograph(image), data)
            except UserError as error:
                raise UserError(f"{image.meta.get('filename_or_obj', key)}: {error}") from error
            result[key] = self.record(with_pixels(image, pixels, to_source), tuple(image.shape[1:]), to_source)
        return result

    def _radiograph(self, image: MetaTensor) -> Radiograph:
        pixels = image.as_tensor().float().numpy(force=True)
        if pixels.ndim != 3:
            raise UserError(f"{type(self).__name__} got the shape {pixels.shape}. Give [channels, rows, columns].")
        if not image.meta.get("spacing_known"):
            return Radiograph(pixels)
        row_mm, column_mm = np.linalg.norm(image.affine.numpy()[:2, :2], axis=0).tolist()
        return Radiograph(pixels, (row_mm, column_mm))


def as_meta_tensor(image: object) -> MetaTensor:
    return image if isinstance(image, MetaTensor) else MetaTensor(image)


def with_pixels(image: MetaTensor, pixels: np.ndarray, to_image: np.ndarray | None = None) -> MetaTensor:
    """New pixels with an image's metadata and history. `to_image` takes their indices to the image's, if they moved."""
    meta = dict(image.meta)
    if to_image is not None:
        change = np.eye(len(image.affine))
        dims = len(to_image) - 1
        change[:dims, :dims] = to_image[:dims, :dims]
        change[:dims, -1] = to_image[:dims, -1]
        meta["affine"] = torch.from_numpy(image.affine.numpy() @ change)
    tensor = torch.from_numpy(np.ascontiguousarray(pixels))
    return MetaTensor(tensor, meta=meta, applied_operations=list(image.applied_operations))


def side_of(data: Data, side_key: Hashable) -> str:
    """A case's side: "L", "R", or "" if it has none."""
    side = str(data.get(side_key) or "")
    if side not in ("L", "R", ""):
        raise UserError(f"the side is '{side}'. Give L or R, or leave it blank.")
    return side
