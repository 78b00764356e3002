"""Pictures of an image, plain or under a heat map. A volume is shown as three slices."""

import numpy as np
from PIL import Image

HEAT_COLOURS = np.array([(40, 20, 120), (190, 50, 110), (250, 140, 30), (255, 245, 130)])
HEAT_OPACITY = 0.6


def overlay(image: np.ndarray, heat: np.ndarray | None = None, *, size: int = 256) -> np.ndarray:
    """Draw an image as uint8 [size, columns, 3], under a heat map if one is given.

    The colour runs from clear to yellow with (heat - lowest) / highest, so even heat leaves the image plain.

    Args:
        image: [channels, *spatial], either uint8 or in 0..1. A volume in RAS order gives its sagittal, coronal and
            axial slices side by side, through the hottest place inside the body or else through the centre.
        heat: a grid of any resolution that covers the image.
        size: the picture's height in pixels.
    """
    image = np.asarray(image)
    if image.dtype == np.uint8:
        image = image / np.float32(255)
    if heat is not None:
        heat = np.nan_to_num(np.asarray(heat, dtype=np.float32)).clip(0)
        heat = (heat - heat.min()) / (heat.max() or 1)
    return _blend(image, heat, size) if image.ndim == 3 else _three_slices(image, heat, size)


def _three_slices(volume: np.ndarray, heat: np.ndarray | None, size: int) -> np.ndarray:
    grid = volume.shape[1:] if heat is None else heat.shape
    cell_centres = [
        ((np.arange(cells) + 0.5) * voxels / cells).astype(int)
        for cells, voxels in zip(grid, volume.shape[1:], strict=True)
    ]
    peak = np.array(grid) // 2
    if heat is not None and heat.any():
        brightness = volume[0][np.ix_(*cell_centres)]
        heat_in_body = np.where(brightness >= brightness.mean(), heat, -1)
        peak = np.array(np.unravel_index(heat_in_body.argmax(), grid))
    slices = []
    for axis, cell in enumerate(peak):
        plane = np.rot90(volume.take(cell_centres[axis][cell], axis + 1), axes=(1, 2))
        slices.append(_blend(plane, None if heat is None else np.rot90(heat.take(cell, axis)), size))
    return np.hstack(slices)


def _blend(image: np.ndarray, heat: np.ndarray | None, size: int) -> np.ndarray:
    shape = (max(1, round(size * image.shape[2] / image.shape[1])), size)
    planes = image if len(image) == 3 else image[:1]
    picture = np.stack([_resize(plane, shape) for plane in planes], axis=-1)
    picture = np.broadcast_to(picture * 255, (*picture.shape[:2], 3))
    if heat is not None:
        level = _resize(heat, shape)
        stops = np.linspace(0, 1, len(HEAT_COLOURS))
        colour = np.stack([np.interp(level, stops, channel) for channel in HEAT_COLOURS.T], axis=-1)
        picture = picture + HEAT_OPACITY * level[..., None] * (colour - picture)
    return picture.round().astype(np.uint8)


def _resize(plane: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    picture = Image.fromarray(np.ascontiguousarray(plane, dtype=np.float32))
    return np.asarray(picture.resize(shape, Image.Resampling.BILINEAR)).clip(0, 1)
