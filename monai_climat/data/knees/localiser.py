"""Decide where the knees are on a film, or that it is not safe to say."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monai_climat.data.images.radiograph import Radiograph, read_radiograph
from monai_climat.data.knees.joint_outline import Joint, find_joints
from monai_climat.data.knees.regions import REGION_MM, Knee, grey_plane, pixel_aspect
from monai_climat.errors import UserError

USUAL_SPAN = 1.75  # tibial widths in 140 mm, for a typical tibia of 80 mm on the film
# The least and greatest width of a tibia, as fractions of the image's.
WIDTHS_TWO_KNEES = (0.09, 0.48)
WIDTHS_ONE_KNEE = (0.09, 0.9)
WIDTHS_CUT_KNEE = (0.4, 1.0)
FAINT_SCORE = 0.35  # what each joint of a pair needs
SURE_SCORE = 0.4  # what a single joint, or the mean of a pair, needs
FAINT_LEAD = 0.04  # and how far each must be ahead of any match elsewhere on the film
SURE_LEAD = 0.12
SURELY_CUT_PIXELS = 320  # a square picture this small is a cut knee
MAX_CUT_PIXELS = 1024
MAX_CUT_MM = 200
BOTH_KNEES = "shows both knees, but no side is given. Give the side, L or R."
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
        joint = _only_joint(film, _search(film, WIDTHS_ONE_KNEE))
        if joint is None:
            raise UserError(UNSURE.format(what="exactly one knee joint"))
        return _regions(film, {sides: joint}, span)
    pair = best_pair(film, _search(film, WIDTHS_TWO_KNEES))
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
    if square and columns <= SURELY_CUT_PIXELS and not image.spacing:
        return {}
    width_mm = columns * image.spacing[1] if image.spacing else 0
    if height < 1.3 and width_mm < MAX_CUT_MM:
        large = _search(image, WIDTHS_CUT_KNEE)
        if large and large[0].score >= FAINT_SCORE and _is_central(image, large[0]):
            return {}
    matches = _search(image, WIDTHS_ONE_KNEE)
    if pair := best_pair(image, matches):
        return _regions(image, pair, span)
    joint = _only_joint(image, matches)
    # Off centre, it may be one knee of two, and then not the one that is asked for.
    if joint and _is_central(image, joint):
        return _regions(image, {side: joint}, span)
    off_centre = bool(matches) and matches[0].score >= SURE_SCORE and not _is_central(image, matches[0])
    if square and columns <= MAX_CUT_PIXELS and width_mm < MAX_CUT_MM and not off_centre:
        return {}
    raise UserError(UNSURE.format(what="the knee joints"))


def is_bilateral(path: str | Path) -> bool:
    """Whether the localiser finds two knees in an image file. A file that cannot be read is a UserError."""
    image = read_radiograph(path)
    try:
        return len(knees_on(image, "")) == 2
    except UserError:
        return False


class Framing(NamedTuple):
    """How a cohort's knees were cut.

    Attributes:
        span: how many tibial widths they span, or None if that is about 140 mm. A model that was trained on tighter or
            wider cuts should be given films cut likewise.
        joints_at_mid_height: nearly all have a joint within a fifth of their height of the middle.
    """

    span: float | None
    joints_at_mid_height: bool


def measure_framing(knees: Sequence[np.ndarray]) -> Framing:
    """The framing of cut knees [C, size, size], judged by the joints that are found for sure."""
    found = [(knee.shape[-1], joint) for knee in knees if (joint := _cut_joint(knee))]
    span = float(np.median([side / joint.width for side, joint in found])) if found else USUAL_SPAN
    is_usual = abs(span / USUAL_SPAN - 1) < 0.15
    central = sum(abs(joint.y / side - 0.5) < 0.2 for side, joint in found)
    return Framing(None if is_usual else round(span, 2), central > 0.9 * len(knees))


def fit_knee_span(knees: Iterable[np.ndarray]) -> float | None:
    """How many tibial widths the first 32 of these cut knees [C, size, size] span; None if it is about 140 mm."""
    return measure_framing(list(islice(knees, 32))).span


def _cut_joint(knee: np.ndarray) -> Joint | None:
    """A cut knee's joint, if that is found for sure."""
    plane = np.asarray(knee[0], np.float32)
    matches = find_joints(plane / max(plane.max(), 1), *WIDTHS_CUT_KNEE)
    return matches[0] if matches and matches[0].score >= SURE_SCORE else None


def _search(film: Radiograph, widths: tuple[float, float]) -> list[Joint]:
    return find_joints(grey_plane(film), *widths, aspect=pixel_aspect(film))


def best_pair(film: Radiograph, matches: list[Joint]) -> dict[str, Joint]:
    """The best two joints of about one size, side by side, under "R" and "L". Empty if anything else comes close."""

    def plausible(one: Joint, other: Joint) -> bool:
        narrow, wide = sorted((one.width, other.width))
        beside = abs(one.x - other.x) > narrow and abs(one.y - other.y) * pixel_aspect(film) < 1.5 * wide
        return beside and wide < 1.3 * narrow

    candidates = [match for match in matches if match.score >= FAINT_SCORE]
    pairs = [pair for pair in combinations(candidates, 2) if plausible(*pair)]
    if not pairs:
        return {}
    strong, weak = max(pairs, key=lambda pair: pair[0].score + pair[1].score)
    rival = _best_score_elsewhere(film, matches, strong, weak)
    mean = (strong.score + weak.score) / 2
    if weak.score < rival + FAINT_LEAD or mean < max(SURE_SCORE, rival + SURE_LEAD):
        return {}
    return dict(zip("RL", sorted((strong, weak), key=lambda joint: joint.x), strict=True))


def _only_joint(film: Radiograph, matches: list[Joint]) -> Joint | None:
    """The best match, if nothing else on the film comes close."""
    if matches and matches[0].score >= max(SURE_SCORE, _best_score_elsewhere(film, matches, matches[0]) + SURE_LEAD):
        return matches[0]
    return None


def _best_score_elsewhere(film: Radiograph, matches: list[Joint], *chosen: Joint) -> float:
    for match in matches:
        distances = (math.hypot(match.x - j.x, (match.y - j.y) * pixel_aspect(film)) / j.width for j in chosen)
        if min(distances) > 0.8:
            return match.score
    return 0.0


def _is_central(film: Radiograph, joint: Joint) -> bool:
    return abs(joint.x / film.pixels.shape[2] - 0.5) < 0.13


def _regions(film: Radiograph, joints: dict[str, Joint], span: float | None) -> dict[str, Knee]:
    tibia = float(np.mean([joint.width for joint in joints.values()]))
    width = tibia * (span or USUAL_SPAN)
    # A spacing by which the tibia is no human one is a placeholder, or dates from before the film was scaled.
    if span is None and film.spacing and 40 < tibia * film.spacing[1] < 140:
        width = REGION_MM / film.spacing[1]
    return {side: Knee(joint.x, joint.y, width, joint.angle) for side, joint in joints.items()}
