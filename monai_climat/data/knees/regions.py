"""The region of a film that shows one knee: from BoneFinder points or a box, and cut out as the paper does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from monai_climat.data.images.radiograph import Radiograph, resize, stretch
from monai_climat.errors import UserError
from monai_climat.files import atomic

REGION_MM = 140.0
PERCENTILES = (5, 99)
PLATEAU_ENDS = (47, 63)  # indices into BoneFinder's points
PLATEAU_CENTRE = 55
MAX_POINT_FILE_BYTES = 100_000


@dataclass(frozen=True)
class Knee:
    """A square region, in the film's pixels from its top left corner.

    (`x`, `y`) is the centre of the tibial plateau, `width` the square's side in columns, and `angle` the plateau's
    slope in degrees, positive when it falls to the right.
    """

    x: float
    y: float
    width: float
    angle: float = 0.0


def read_points(path: str | Path) -> np.ndarray:
    """The [points, 2] x and y of a BoneFinder .pts file, in millimetres."""
    with Path(path).open("rb") as file:
        text = file.read(MAX_POINT_FILE_BYTES).decode("utf-8", errors="replace")
    header, opening, rest = text.partition("{")
    body, closing, _ = rest.partition("}")
    remedy = "Run BoneFinder on this film again."
    if not (opening and closing):
        raise UserError(f"{path}: no list of points between {{ and }}, so it is cut short or no point file. {remedy}")
    points = []
    for number, line in enumerate(body.split("\n"), start=header.count("\n") + 1):
        try:
            point = [float(word) for word in line.split()]
        except ValueError:
            point = [math.nan]
        if len(point) == 2 and all(abs(value) < 1e6 for value in point):
            points.append(point)
        elif point:
            raise UserError(f"{path}, line {number}: {line.strip()[:40]!r} is not a pair of coordinates. {remedy}")
    if len(points) <= max(PLATEAU_ENDS):
        raise UserError(f"{path}: holds {len(points)} points, too few for BoneFinder's knee model. {remedy}")
    return np.array(points)


def knee_from_points(path: str | Path, film: Radiograph, side: str) -> Knee:
    """The 140 mm region that a point file gives. A right knee's points were placed on the mirrored film."""
    points = read_points(path)
    if film.spacing is None:
        raise UserError(f"{path}: its points are in mm, but the film gives no pixel spacing. Use the original DICOM.")
    row_mm, column_mm = film.spacing
    if side == "R":
        points[:, 0] = film.pixels.shape[2] * column_mm - points[:, 0]
    left, right = sorted(points[list(PLATEAU_ENDS)].tolist())
    angle = math.degrees(math.atan2(right[1] - left[1], right[0] - left[0]))
    x, y = points[PLATEAU_CENTRE].tolist()
    knee = Knee(x / column_mm, y / row_mm, REGION_MM / column_mm, angle)
    return _on_film(knee, film, f"{path}: the plateau's centre")


def knee_from_box(film: Radiograph, box: Sequence[float]) -> Knee:
    """The region centred on a box (x1, y1, x2, y2) in pixels: 140 mm if the film gives its spacing, else the box's."""
    x1, y1, x2, y2 = map(float, box)
    name = f"The box ({x1:g}, {y1:g}, {x2:g}, {y2:g})"
    side = max(x2 - x1, y2 - y1)
    if not (min(x2 - x1, y2 - y1) > 1 and side <= 2 * max(film.pixels.shape)):
        raise UserError(f"{name} is empty or far larger than the film. Give left, top, right and bottom in pixels.")
    width = REGION_MM / film.spacing[1] if film.spacing else side
    return _on_film(Knee((x1 + x2) / 2, (y1 + y2) / 2, width), film, f"{name}: its centre")


def cut_knee(film: Radiograph, knee: Knee, size: int = 700) -> np.ndarray:
    """The region as float32 [size, size] in 0..1: levelled, clipped to percentiles 5-99, and not mirrored.

    What lies beyond the film is black and takes no part in the percentiles.
    """
    region, _ = resample_region(film, knee, (size, size))
    return stretch_region(region)


def stretch_region(region: np.ndarray) -> np.ndarray:
    """Stretch a region to 0..1 between its percentiles, in place, and make its NaNs black."""
    seen = ~np.isnan(region)
    if seen.any():
        region[seen] = stretch(region[seen], PERCENTILES)
    return np.nan_to_num(region, copy=False)


def resample_region(film: Radiograph, knee: Knee, shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """A levelled rectangle of `shape` (rows, columns) that is centred on the region and as wide as it.

    Returns its pixels, which are NaN beyond the film, and the 3 x 3 matrix that takes their (row, column, 1) to the
    film's. It may be no higher than it is wide.
    """
    rows, columns = shape
    # Pairs are (x, y) from here on, as Pillow has them.
    centre = np.array([knee.x, knee.y])
    sides = np.array([knee.width, knee.width / pixel_aspect(film)])
    start = np.maximum(centre - 0.75 * sides, 0).astype(int)  # 0.75 leaves room for any rotation
    stop = np.ceil(centre + 0.75 * sides).astype(int)
    plane = grey_plane(film)[start[1] : stop[1], start[0] : stop[0]]

    # Shrink first, because the rotation does not antialias.
    shrunk_size = np.ceil(np.multiply(plane.shape[::-1], np.minimum(columns / sides, 1))).astype(int)
    shrink = shrunk_size / plane.shape[::-1]
    shrunk = Image.fromarray(resize(plane, shrunk_size[1], shrunk_size[0]))

    cos = math.cos(math.radians(knee.angle))
    sin = math.sin(math.radians(knee.angle))
    linear = (sides / columns)[:, None] * [[cos, -sin], [sin, cos]]
    corner = centre - linear @ [columns / 2, rows / 2]
    to_shrunk = (shrink[:, None] * np.column_stack([linear, corner - start])).ravel().tolist()
    region = shrunk.transform(
        (columns, rows), Image.Transform.AFFINE, to_shrunk, Image.Resampling.BICUBIC, fillcolor=math.nan
    )
    to_film = np.eye(3)
    to_film[:2, :2] = linear[::-1, ::-1]
    to_film[:2, 2] = (corner + linear @ [0.5, 0.5] - 0.5)[::-1]  # an index is its pixel's centre
    return np.array(region), to_film


def write_knee(path: str | Path, pixels: np.ndarray) -> None:
    """Save a cut knee as an 8-bit PNG."""
    with atomic(path, durable=False) as partial:
        Image.fromarray((pixels * 255 + 0.5).astype(np.uint8)).save(partial, format="PNG", compress_level=1)


def grey_plane(film: Radiograph) -> np.ndarray:
    """[rows, columns]: the mean of the channels."""
    return film.pixels.mean(axis=0) if len(film.pixels) > 1 else film.pixels[0]


def pixel_aspect(film: Radiograph) -> float:
    """A pixel's height over its width."""
    return film.spacing[0] / film.spacing[1] if film.spacing else 1.0


def _on_film(knee: Knee, film: Radiograph, what: str) -> Knee:
    rows, columns = film.pixels.shape[1:]
    if not (0 <= knee.x < columns and 0 <= knee.y < rows):
        raise UserError(f"{what} lies outside the film of {columns} x {rows} pixels. Check that they belong together.")
    return knee
