"""Find knee joints by matching a drawn outline to the directions of an image's edges. Nothing here is learned.

The outline has six parts on each side of the joint. Each part scores how well the edges under it face its way, and
may slide a little, which allows for the width of the gap, the shape of the bones and a tilt. Only directions count,
so exposure and contrast do not. The match is tried at every position and over a range of sizes.
"""

import math
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from scipy import ndimage

from monai_climat.data.images.radiograph import resize

WIDTH = 48  # the image is scaled so that the tibia that is sought is this many pixels wide
MARGIN = WIDTH * 2 // 3  # pixels that the outline reaches from its centre
SIZE_STEP = 1.12  # the ratio of one size that is tried to the one before
MATCHES_PER_SIZE = 4
DIRECTIONS = 8  # over half a turn; the other half are their negatives
TILT = 2  # pixels that each half of the joint may slide up or down
CLUTTER_WEIGHT = 0.4
MIN_TIBIA_PIXELS = 30  # a narrower tibia cannot be recognised
MAX_HEIGHT = 8  # in image widths; a taller image is no film of legs


@dataclass(frozen=True)
class Part:
    """A stretch of outline on the joint's right half.

    `path` is (x, y) in tibial widths from the plateau's centre, with y down. Bone lies to the right of someone who
    walks along it on the screen. The part may slide by `slack` pixels in x and y.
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
    smallest = max(smallest, MIN_TIBIA_PIXELS / columns)
    if smallest > largest or rows * aspect > MAX_HEIGHT * columns:
        return []
    joints = []
    for step in range(math.ceil(math.log(largest / smallest, SIZE_STEP)) + 1):
        new_columns = round(WIDTH / (smallest * SIZE_STEP**step))
        new_rows = max(2, round(new_columns * rows * aspect / columns))
        scaled = resize(plane, new_rows, new_columns)
        if step == 0 and new_columns < columns:
            plane = scaled  # the later sizes are smaller still, and are quicker to make from this one
        for match in _match_one_size(scaled):
            x = match.x * columns / new_columns
            y = match.y * rows / new_rows
            joints.append(Joint(x, y, WIDTH * columns / new_columns, match.angle, match.score))
    return sorted(joints, key=lambda joint: -joint.score)


def _match_one_size(image: np.ndarray) -> list[Joint]:
    """The best few matches, apart from each other, for a tibia of `WIDTH` pixels."""
    edges = _edge_maps(image)
    half_scores = []
    plateau_scores = []
    for mirror in (-1, 1):
        scores = [_part_score(edges, part, mirror) for part in PARTS]
        total = sum(part.weight * _max_filter(score, *part.slack) for part, score in zip(PARTS, scores, strict=True))
        half_scores.append(_max_filter(np.asarray(total), 0, TILT).clip(0) / sum(part.weight for part in PARTS))
        plateau_scores.append(scores[PARTS.index(PLATEAU)])
    joint_scores = np.sqrt(half_scores[0] * half_scores[1]) - CLUTTER_WEIGHT * _clutter(edges)

    between_plateaus = (PLATEAU.path[0][0] + PLATEAU.path[-1][0]) * WIDTH
    joints = []
    for _ in range(MATCHES_PER_SIZE):
        y, x = divmod(int(joint_scores.argmax()), joint_scores.shape[1])
        left, right = (_peak(score[:, x], y, TILT + PLATEAU.slack[1]) for score in plateau_scores)
        angle = math.degrees(math.atan2(right - left, between_plateaus))
        joints.append(Joint(x + 0.5, (left + right) / 2 + 0.5, WIDTH, angle, float(joint_scores[y, x])))
        joint_scores[max(0, y - MARGIN) : y + MARGIN, max(0, x - MARGIN) : x + MARGIN] = -1
    return joints


def _edge_maps(image: np.ndarray) -> np.ndarray:
    """[directions, rows, columns] with a margin of zeros: near 1 where a clear edge brightens in that direction."""
    down, right = np.gradient(ndimage.gaussian_filter(image, 0.6))
    length = np.hypot(right, down) + 1e-9
    clarity = length / (length + ndimage.uniform_filter(length, WIDTH // 2) + 0.001)
    angles = np.arange(DIRECTIONS, dtype=np.float32)[:, None, None] * np.float32(np.pi / DIRECTIONS)
    cosine = np.cos(angles) * (right / length) + np.sin(angles) * (down / length)
    return np.pad(cosine * cosine * cosine * clarity, ((0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)))


def _part_score(edges: np.ndarray, part: Part, mirror: int) -> np.ndarray:
    """The mean edge along a part, for every position of the joint."""
    total = np.zeros_like(edges[0, MARGIN:-MARGIN, MARGIN:-MARGIN])
    rows, columns = total.shape
    points = _part_pixels(part, mirror)
    for x, y, direction in points:
        window = edges[direction % DIRECTIONS, y : y + rows, x : x + columns]
        if direction < DIRECTIONS:
            total += window
        else:
            total -= window
    return total / len(points)


def _clutter(edges: np.ndarray) -> np.ndarray:
    """How much level edge lies above and below the joint. Femur and tibia have little; ribs and noise have much."""
    level = ndimage.uniform_filter(np.abs(edges[DIRECTIONS // 2]), (WIDTH // 3, WIDTH * 2 // 3))[:, MARGIN:-MARGIN]
    rows = len(level) - 2 * MARGIN
    offset = WIDTH * 2 // 5
    return (level[MARGIN - offset :][:rows] + level[MARGIN + offset :][:rows]) / 2


@cache
def _part_pixels(part: Part, mirror: int) -> list[tuple[int, int, int]]:
    """The part's pixels (x, y), counted from the margin's corner, each with the direction in which the bone lies."""
    points = []
    for start, end in pairwise(np.array(part.path) * WIDTH):
        dx, dy = end - start
        direction = round(math.atan2(dx, -dy * mirror) / math.pi * DIRECTIONS) % (2 * DIRECTIONS)
        count = math.ceil(math.hypot(dx, dy) / 1.3)
        for x, y in start + np.outer((np.arange(count) + 0.5) / count, end - start):
            points.append((MARGIN + mirror * round(x), MARGIN + round(y), direction))
    return points


def _max_filter(scores: np.ndarray, x: int, y: int) -> np.ndarray:
    """The best score within x columns and y rows. For so short a reach this is faster than SciPy's filter."""
    best = scores.copy()
    for view, reach in ((best.T, x), (best, y)):
        for _ in range(reach):
            pairs = np.maximum(view[1:], view[:-1])
            view[1:] = pairs
            np.maximum(view[:-1], pairs, out=view[:-1])
    return best


def _peak(profile: np.ndarray, around: int, reach: int) -> float:
    """Where a profile peaks near an index, to a fraction of a pixel, by a parabola through three points."""
    start = max(0, around - reach)
    index = start + int(profile[start : around + reach + 1].argmax())
    if not 0 < index < len(profile) - 1:
        return index
    before, at, after = profile[index - 1 : index + 2].tolist()
    curvature = 2 * at - before - after
    if curvature <= 0:
        return index
    return index + min(max((after - before) / (2 * curvature), -0.5), 0.5)
