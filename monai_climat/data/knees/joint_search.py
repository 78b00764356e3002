"""Find the joint in any frontal knee image: a crop of any shape, a negative, or a film of one or both knees."""

import math
from dataclasses import dataclass, replace

import numpy as np

from monai_climat.data.images.radiograph import Radiograph
from monai_climat.data.knees.joint_outline import Joint, find_joints
from monai_climat.data.knees.localiser import best_pair
from monai_climat.data.knees.regions import grey_plane, pixel_aspect

# The least and greatest width of a tibia, as fractions of the image's. Two knees do not fit at the first.
FILLING_WIDTHS = (0.6, 1.0)
CROP_WIDTHS = (0.3, 0.53)
FILM_WIDTHS = (0.09, 0.27)
CLEAR_SCORE = 0.48  # a match this good ends the search
MIN_SCORE = 0.3
# A small joint has many more places in which to match by chance, so it needs more, and a lead over any large one.
MIN_FILM_SCORE = 0.4
FILM_LEAD = 0.1
MIN_NEGATIVE_SCORE = 0.45
NEGATIVE_LEAD = 0.05
FLAT_STRETCH = 1.5  # a worn joint, or a picture that was squeezed to a fixed size, matches better when made taller
SCORE_SCALE = 0.03  # a match that is this much worse than the best has 1/e of its weight


@dataclass(frozen=True)
class FoundJoints:
    """What an image shows.

    `joints` holds a lone knee under "". With `two_legs` it holds those of "R" (on the image's left) and "L" that were
    found. `negative` says that bone is dark.
    """

    joints: dict[str, Joint]
    two_legs: bool = False
    negative: bool = False

    @property
    def score(self) -> float:
        return max((joint.score for joint in self.joints.values()), default=0.0)


def search_joints(image: Radiograph) -> FoundJoints:
    """The knee joints in an image, which may be none. The negative is tried if the image itself matches poorly."""
    found = _search(image)
    if found.score >= CLEAR_SCORE:
        return found
    inverted = _search(replace(image, pixels=1 - image.pixels))
    if inverted.score > max(found.score + NEGATIVE_LEAD, MIN_NEGATIVE_SCORE):
        return replace(inverted, negative=True)
    return found


def _search(image: Radiograph) -> FoundJoints:
    """Search from large joints to small ones, because most images are crops and large joints are quick to try."""
    plane = grey_plane(image)
    aspect = pixel_aspect(image)
    matches = find_joints(plane, *FILLING_WIDTHS, aspect=aspect)
    if matches and matches[0].score >= CLEAR_SCORE and matches[0].width > 0.75 * plane.shape[1]:
        return FoundJoints({"": _average_around(matches[0], matches)})

    matches += find_joints(plane, *CROP_WIDTHS, aspect=aspect)
    is_crop = any(match.score >= CLEAR_SCORE and abs(match.x / plane.shape[1] - 0.5) < 0.1 for match in matches)
    small = [] if is_crop else find_joints(plane, *FILM_WIDTHS, aspect=aspect)
    everywhere = sorted(matches + small, key=lambda match: -match.score)
    pair = best_pair(image, everywhere)
    if pair and not _is_part_of_a_larger_joint(list(pair.values()), matches):
        return FoundJoints({side: _average_around(joint, everywhere) for side, joint in pair.items()}, two_legs=True)

    matches += find_joints(plane, CROP_WIDTHS[0], FILLING_WIDTHS[1], aspect=aspect * FLAT_STRETCH)
    needed = max([MIN_FILM_SCORE, *(match.score + FILM_LEAD for match in matches)])
    matches += [match for match in small if match.score >= needed]
    best = max(matches, key=lambda match: match.score, default=None)
    if best is None or best.score < MIN_SCORE:
        return FoundJoints({})
    joint = _average_around(best, matches)
    if not _has_leg_opposite(plane, joint, aspect):
        return FoundJoints({"": joint})
    if joint.score < MIN_FILM_SCORE:
        return FoundJoints({})
    joints = {_side_by_position(plane, joint): joint}
    for match in everywhere:
        if match.score >= MIN_FILM_SCORE and _are_side_by_side(joint, match, aspect):
            joints.setdefault(_side_by_position(plane, match), _average_around(match, everywhere))
    return FoundJoints(joints, two_legs=True)


def _average_around(best: Joint, matches: list[Joint]) -> Joint:
    """The mean of the matches of one joint, weighted by score. It is steadier than the best, whose size is a step."""
    near = [match for match in matches if math.hypot(match.x - best.x, match.y - best.y) < 0.15 * best.width]
    near = [match for match in near if 0.6 < match.width / best.width < 1.6]
    weights = np.exp([(match.score - best.score) / SCORE_SCALE for match in near])
    values = [(match.x, match.y, match.width, match.angle) for match in near]
    x, y, width, angle = np.average(values, axis=0, weights=weights).tolist()
    return Joint(x, y, width, angle, best.score)


def _is_part_of_a_larger_joint(pair: list[Joint], matches: list[Joint]) -> bool:
    """The two compartments of one worn knee can each pass for a small joint."""
    width = max(joint.width for joint in pair)
    score = sum(joint.score for joint in pair) / 2
    return any(match.width > 2 * width and match.score > score - FILM_LEAD for match in matches)


def _has_leg_opposite(plane: np.ndarray, joint: Joint, aspect: float) -> bool:
    """Whether a joint's mirror place in the image is clear of it, and about as bright."""
    if abs(joint.x - plane.shape[1] / 2) < 0.7 * joint.width:
        return False
    half_height = joint.width / aspect / 2
    rows = slice(max(0, int(joint.y - half_height)), math.ceil(joint.y + half_height))
    columns = slice(max(0, int(joint.x - joint.width / 2)), math.ceil(joint.x + joint.width / 2))
    here = plane[rows, columns]
    opposite = plane[:, ::-1][rows, columns]
    return bool(opposite.mean() > 0.5 * here.mean() and opposite.std() > 0.2 * here.std())


def _are_side_by_side(one: Joint, other: Joint, aspect: float) -> bool:
    same_size = 0.75 < other.width / one.width < 1.33
    return same_size and abs(one.x - other.x) > one.width and abs(one.y - other.y) * aspect < one.width


def _side_by_position(plane: np.ndarray, joint: Joint) -> str:
    return "R" if joint.x < plane.shape[1] / 2 else "L"
