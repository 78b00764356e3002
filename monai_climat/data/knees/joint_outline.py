"""Find knee joints by matching a drawn outline to the directions of an image's edges. Nothing here is learned.

The outline has six parts on each side of the joint. Each part scores how well the edges under it face its way, and
may slide a little, which allows for the width of the gap, the shape of the bones and a tilt. Only directions count,
so exposure and contrast do not. The match is tried at every position and over a range of sizes.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from monai_climat.data.images.radiograph import resize

WIDTH = 48  # pixels across the tibia at which every size is matched
SIZE_STEP = 1.12
DIRECTIONS = 8  # over half a turn; the other half are their negatives
TILT = 2  # pixels that each half of the joint may slide up or down
CLUTTER = 0.4  # weight of the level edges that should not be there
FEWEST_PIXELS = 30  # across a tibia that can still be recognised
TALLEST = 8  # times its width that an image can be high, and still be a film of legs
MARGIN = WIDTH * 2 // 3


@dataclass(frozen=True)
class Part:
    """A stretch of outline on the joint's right half, in tibial widths from the plateau's centre, with y down.

    Bone lies to the right of someone walking along `path` on the screen. `slack` is in pixels, (x, y).
    """

    path: tuple[tuple[float, float], ...]
    slack: tuple[int, int]
    weight: float


PLATEAU = Part(((0.18, 0.01), (0.28, 0.03), (0.44, 0.03)), (0, 1), 1.0)
PARTS = (
    PLATEAU,
    Part(((0.06, -0.06), (0.18, 0.01)), (1, 1), 0.7),  # tibial spine
    Part(((0.43, -0.04), (0.32, -0.025), (0.2, -0.05)), (1, 2), 1.0),  # femoral condyle
    Part(((0.19, -0.055), (0.04, -0.14)), (1, 2), 1.0),  # intercondylar notch
    Part(((0.5, -0.3), (0.49, -0.1)), (3, 0), 0.6),  # side of the femur
    Part(((0.5, 0.06), (0.49, 0.16), (0.45, 0.26)), (3, 0), 0.6),  # side of the tibia
)


@dataclass(frozen=True)
class Joint:
    """A match: the plateau's centre in pixels, the tibia's width in columns, its slope in degrees, a score below 1."""

    x: float
    y: float
    width: float
    angle: float
    score: float


def find_joints(plane: np.ndarray, smallest: float, largest: float, *, aspect: float = 1.0) -> list[Joint]:
    """Matches, best first, for tibias between two fractions of the image's width. One joint matches at several sizes.

    `aspect` is a pixel's height over its width.
    """
    rows, columns = plane.shape
    smallest = max(smallest, FEWEST_PIXELS / columns)
    if smallest > largest or rows * aspect > TALLEST * columns:
        return []
    level, matches = plane, []
    for step in range(math.ceil(math.log(largest / smallest, SIZE_STEP)) + 1):
        across = round(WIDTH / (smallest * SIZE_STEP**step))
        down = max(2, round(across * rows * aspect / columns))
        scaled = resize(level, down, across)
        level = scaled if step == 0 and across < columns else level
        for x, y, angle, score in _matches(scaled):
            matches.append(Joint(x * columns / across, y * rows / down, WIDTH * columns / across, angle, score))
    return sorted(matches, key=lambda match: -match.score)


def _matches(image: np.ndarray, count: int = 4) -> list[tuple[float, float, float, float]]:
    """The best few (x, y, angle, score) at one size."""
    edges = _edges(image)
    halves, plateaus = [], []
    for mirror in (-1, 1):
        fits = [_fit(edges, part, mirror) for part in PARTS]
        slid = (part.weight * _slide(fit, *part.slack) for part, fit in zip(PARTS, fits, strict=True))
        halves.append(_slide(np.asarray(sum(slid)), 0, TILT) / sum(part.weight for part in PARTS))
        plateaus.append(fits[0])
    scores = np.sqrt(halves[0].clip(0) * halves[1].clip(0)) - CLUTTER * _clutter(edges)
    found = []
    for _ in range(count):
        y, x = divmod(int(scores.argmax()), scores.shape[1])
        left, right = (_peak(plateau[:, x], y, TILT + PLATEAU.slack[1]) for plateau in plateaus)
        angle = math.degrees(math.atan2(right - left, (PLATEAU.path[0][0] + PLATEAU.path[-1][0]) * WIDTH))
        found.append((x + 0.5, (left + right) / 2 + 0.5, angle, float(scores[y, x])))
        scores[max(0, y - MARGIN) : y + MARGIN, max(0, x - MARGIN) : x + MARGIN] = -1
    return found


def _edges(image: np.ndarray) -> np.ndarray:
    """[directions, rows, columns] with a margin of zeros: near 1 where a clear edge brightens in that direction."""
    from scipy import ndimage

    down, right = np.gradient(ndimage.gaussian_filter(image, 0.6))
    length = np.hypot(right, down) + 1e-9
    clarity = length / (length + 1.0 * ndimage.uniform_filter(length, WIDTH // 2) + 0.001)
    turns = np.arange(DIRECTIONS, dtype=np.float32)[:, None, None] * np.float32(np.pi / DIRECTIONS)
    cosine = np.cos(turns) * (right / length) + np.sin(turns) * (down / length)
    return np.pad(cosine * cosine * cosine * clarity, ((0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)))


def _fit(edges: np.ndarray, part: Part, mirror: int) -> np.ndarray:
    """The mean edge along a part, for every position of the joint."""
    rows, columns = edges.shape[1] - 2 * MARGIN, edges.shape[2] - 2 * MARGIN
    total = np.zeros((rows, columns), np.float32)
    points = _points(part, mirror)
    for x, y, direction in points:
        window = edges[direction % DIRECTIONS, y : y + rows, x : x + columns]
        (np.add if direction < DIRECTIONS else np.subtract)(total, window, out=total)
    return total / len(points)


def _clutter(edges: np.ndarray) -> np.ndarray:
    """How much level edge lies above and below the joint. Femur and tibia have little; ribs and noise have much."""
    from scipy import ndimage

    level = ndimage.uniform_filter(np.abs(edges[DIRECTIONS // 2]), (WIDTH // 3, WIDTH * 2 // 3))[:, MARGIN:-MARGIN]
    rows, offset = len(level) - 2 * MARGIN, WIDTH * 2 // 5
    return (level[MARGIN - offset :][:rows] + level[MARGIN + offset :][:rows]) / 2


@cache
def _points(part: Part, mirror: int) -> list[tuple[int, int, int]]:
    """The part's pixels, counted from the margin's corner, each with the direction in which the bone lies."""
    points = []
    path = np.array(part.path) * WIDTH
    for start, end in zip(path, path[1:], strict=False):
        dx, dy = end - start
        direction = round(math.atan2(dx, -dy * mirror) / math.pi * DIRECTIONS) % (2 * DIRECTIONS)
        count = math.ceil(math.hypot(dx, dy) / 1.3)
        for x, y in start + np.outer((np.arange(count) + 0.5) / count, end - start):
            points.append((MARGIN + mirror * round(x), MARGIN + round(y), direction))
    return points


def _slide(fit: np.ndarray, x: int, y: int) -> np.ndarray:
    """The best value within x columns and y rows."""
    best = fit.copy()
    for view, reach in ((best.T, x), (best, y)):
        for _ in range(reach):
            pairs = np.maximum(view[1:], view[:-1])
            view[1:] = pairs
            np.maximum(view[:-1], pairs, out=view[:-1])
    return best


def _peak(profile: np.ndarray, around: int, reach: int) -> float:
    """Where a profile peaks near an index, to a fraction of a pixel."""
    start = max(0, around - reach)
    index = start + int(profile[start : around + reach + 1].argmax())
    if not 0 < index < len(profile) - 1:
        return index
    before, at, after = profile[index - 1 : index + 2].tolist()
    bend = 2 * at - before - after
    return index + (min(max((after - before) / (2 * bend), -0.5), 0.5) if bend > 0 else 0)
