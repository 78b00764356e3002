"""Decide where the knees are on a film, or that it is not safe to say."""

import math
from collections.abc import Iterable
from itertools import combinations, islice
from pathlib import Path

import numpy as np

from monai_climat.data.images.radiograph import Radiograph, read_radiograph
from monai_climat.data.knees.joint_outline import Joint, find_joints
from monai_climat.data.knees.regions import REGION_MM, Knee, pixel_aspect
from monai_climat.errors import UserError

USUAL_SPAN = 1.75  # tibial widths in 140 mm, for a typical tibia of 80 mm on the film
# The tibia's width as a fraction of the image's.
OF_TWO, OF_ONE, OF_CUT = (0.09, 0.48), (0.09, 0.9), (0.4, 1.0)
# Scores: what each joint of a pair needs, what a single joint or a pair's mean needs, and their leads over any rival.
FAINT, SURE = 0.35, 0.4
FAINT_LEAD, SURE_LEAD = 0.04, 0.12
SMALL_PIXELS, WIDEST_CUT_PIXELS = 320, 1024
WIDEST_CUT_MM = 200
UNSURE = (
    "the localiser cannot find {what} with confidence. Check that this is an upright frontal knee film with bone "
    "bright; if so, cut the knees out first, or import it with BoneFinder points or boxes."
)


def locate_knees(film: Radiograph, sides: str = "LR", *, span: float | None = None) -> dict[str, Knee]:
    """The regions on a bilateral film, or with `sides` "L" or "R" on a film of one knee. UserError when unsure.

    The patient's right knee is taken to be on the image's left. A region's side is `span` tibial widths; by default
    it is 140 mm, judged from the tibia if the film gives no spacing.
    """
    if sides in ("L", "R"):
        joint = _only_joint(film, _search(film, OF_ONE))
        if joint is None:
            raise UserError(UNSURE.format(what="exactly one knee joint"))
        return _regions(film, {sides: joint}, span)
    pair = _pair(film, _search(film, OF_TWO))
    if not pair:
        raise UserError(UNSURE.format(what="two knee joints"))
    return _regions(film, pair, span)


def knees_on(image: Radiograph, side: str, *, span: float | None = None) -> dict[str, Knee]:
    """The regions to cut from any knee image: two, one under the key `side`, or none if it is already cut.

    An image in which nothing is found for sure is refused, unless it has the size and shape of a cut knee: those
    include replaced and destroyed joints, and are not to be lost.
    """
    rows, columns = image.pixels.shape[1:]
    height = rows * pixel_aspect(image) / columns
    square = 0.9 < height < 1.1
    if square and columns <= SMALL_PIXELS and not image.spacing:
        return {}
    width_mm = columns * image.spacing[1] if image.spacing else 0
    filling = next(iter(_search(image, OF_CUT)), None)
    if filling and filling.score >= FAINT and _central(image, filling) and height < 1.3 and width_mm < WIDEST_CUT_MM:
        return {}
    matches = _search(image, OF_ONE)
    if pair := _pair(image, matches):
        return _regions(image, pair, span)
    joint = _only_joint(image, matches)
    # Off centre, it may be one knee of two, and then not the one that is asked for.
    if joint and _central(image, joint):
        return _regions(image, {side: joint}, span)
    aside = any(match.score >= SURE and not _central(image, match) for match in matches[:1])
    if square and columns <= WIDEST_CUT_PIXELS and width_mm < WIDEST_CUT_MM and not aside:
        return {}
    raise UserError(UNSURE.format(what="the knee joints"))


def is_bilateral(path: str | Path) -> bool:
    """Whether the localiser finds two knees in an image file. A file that cannot be read is a UserError."""
    image = read_radiograph(path)
    try:
        return len(knees_on(image, "")) == 2
    except UserError:
        return False


def fit_knee_span(knees: Iterable[np.ndarray]) -> float | None:
    """How many tibial widths the first 32 of these cut knees [C, size, size] span; None if it is about 140 mm.

    A model that was trained on tighter or wider cuts should be given films cut likewise.
    """
    spans = [side / joint.width for side, joint in map(_cut_joint, islice(knees, 32)) if joint]
    span = float(np.median(spans)) if spans else USUAL_SPAN
    return None if abs(span / USUAL_SPAN - 1) < 0.15 else round(span, 2)


def joints_at_mid_height(knees: Iterable[np.ndarray]) -> bool:
    """Whether nearly all these cut knees [C, size, size] have a joint within a fifth of their height of the middle."""
    central = [bool(joint and abs(joint.y / side - 0.5) < 0.2) for side, joint in map(_cut_joint, knees)]
    return sum(central) > 0.9 * len(central)


def _cut_joint(knee: np.ndarray) -> tuple[int, Joint | None]:
    """A cut knee's side in pixels, and its joint if that is found for sure."""
    plane = np.asarray(knee[0], np.float32)
    best = find_joints(plane / max(plane.max(), 1), *OF_CUT)[:1]
    return len(plane), best[0] if best and best[0].score >= SURE else None


def _search(film: Radiograph, widths: tuple[float, float]) -> list[Joint]:
    plane = film.pixels.mean(axis=0) if len(film.pixels) > 1 else film.pixels[0]
    return find_joints(plane, *widths, aspect=pixel_aspect(film))


def _pair(film: Radiograph, matches: list[Joint]) -> dict[str, Joint]:
    """The best two joints of about one size, side by side, if nothing else on the film comes close."""

    def plausible(one: Joint, other: Joint) -> bool:
        narrow, wide = sorted((one.width, other.width))
        beside = abs(one.x - other.x) > narrow and abs(one.y - other.y) * pixel_aspect(film) < 1.5 * wide
        return beside and wide < 1.3 * narrow

    pairs = [pair for pair in combinations([m for m in matches if m.score >= FAINT], 2) if plausible(*pair)]
    if not pairs:
        return {}
    strong, weak = max(pairs, key=lambda pair: pair[0].score + pair[1].score)
    rival, mean = _rival(film, matches, strong, weak), (strong.score + weak.score) / 2
    if weak.score < rival + FAINT_LEAD or mean < max(SURE, rival + SURE_LEAD):
        return {}
    return dict(zip("RL", sorted((strong, weak), key=lambda joint: joint.x), strict=True))


def _only_joint(film: Radiograph, matches: list[Joint]) -> Joint | None:
    if matches and matches[0].score >= max(SURE, _rival(film, matches, matches[0]) + SURE_LEAD):
        return matches[0]
    return None


def _rival(film: Radiograph, matches: list[Joint], *chosen: Joint) -> float:
    """The best score away from the chosen joints."""
    for match in matches:
        distances = (math.hypot(match.x - j.x, (match.y - j.y) * pixel_aspect(film)) / j.width for j in chosen)
        if min(distances) > 0.8:
            return match.score
    return 0.0


def _central(film: Radiograph, joint: Joint) -> bool:
    return abs(joint.x / film.pixels.shape[2] - 0.5) < 0.13


def _regions(film: Radiograph, joints: dict[str, Joint], span: float | None) -> dict[str, Knee]:
    tibia = float(np.mean([joint.width for joint in joints.values()]))
    width = tibia * (span or USUAL_SPAN)
    # A spacing by which the tibia is no human one is a placeholder, or dates from before the film was scaled.
    if span is None and film.spacing and 40 < tibia * film.spacing[1] < 140:
        width = REGION_MM / film.spacing[1]
    return {side: Knee(joint.x, joint.y, width, joint.angle) for side, joint in joints.items()}
