"""Where a finding lies: according to its map, and according to a report.

As on a film, the patient's left is on the image's right.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from monai_climat.data.reports.findings import ABSENT, own_findings, standard_finding
from monai_climat.data.reports.patterns import words
from monai_climat.data.reports.rule_labeller import find_mentions
from monai_climat.data.reports.sections import about_the_image
from monai_climat.data.reports.sentences import split_sentences

GRID = 64  # every map is resampled to this many rows and columns
BOX_LEVEL = 0.5  # a box surrounds the peak, as far as the map stays above this share of it
UPPER_ZONE_END = 0.35  # as a fraction of the image's height
LOWER_ZONE_START = 0.5

Box = tuple[float, float, float, float]  # x, y, width and height, as fractions of the image from its top left

_SIDE_WORDS = {
    "left": words(r"left|lingula\w*|retrocardiac|l[ul]l"),
    "right": words(r"right|middle lobe|r[uml]l"),
    "both": words(r"bilateral\w*|bibas\w+|biapical|both|bases|apices"),
}
_ZONE_WORDS = {
    "upper": words(r"upper|(?:bi)?apical|apex|apices|suprahilar|[lr]ul"),
    "lower": words(r"lower|(?:bi)?bas(?:e|es|al|ilar)|retrocardiac|costophrenic|infrahilar|[lr]ll"),
}


@dataclass(frozen=True)
class Region:
    """What a finding's map shows.

    Attributes:
        box: the surroundings of the map's peak.
        shares: for the side ("left" or "right") and the zone ("upper" or "lower", if either) in which the box's centre
            lies, the share of the map that lies there too.
    """

    box: Box
    shares: dict[str, float]


def find_region(heat: np.ndarray) -> Region | None:
    """The region of a map [rows, columns] that covers the whole upright image; None if the map is flat.

    >>> heat = np.zeros((8, 8))
    >>> heat[6, 1] = 1
    >>> find_region(heat).shares
    {'right': 1.0, 'lower': 1.0}
    """
    picture = Image.fromarray(np.nan_to_num(np.asarray(heat, dtype=np.float32)).clip(0))
    grid = np.asarray(picture.resize((GRID, GRID), Image.Resampling.BILINEAR), dtype=np.float64)
    if np.ptp(grid) <= 1e-3 * grid.max():
        return None
    grid = (grid - grid.mean()).clip(0)  # An even background points nowhere.
    blobs, _ = ndimage.label(grid >= BOX_LEVEL * grid.max())
    rows, columns = ndimage.find_objects(blobs)[blobs.flat[grid.argmax()] - 1]
    box = (
        columns.start / GRID,
        rows.start / GRID,
        (columns.stop - columns.start) / GRID,
        (rows.stop - rows.start) / GRID,
    )

    y, x = (np.indices(grid.shape) + 0.5) / GRID
    at_centre = _places(np.array(box[0] + box[2] / 2), np.array(box[1] + box[3] / 2))
    shares = {
        place: float(grid[inside].sum() / grid.sum()) for place, inside in _places(x, y).items() if at_centre[place]
    }
    return Region(box, {place: round(share, 6) for place, share in shares.items()})


def _places(x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    return {"left": x > 0.5, "right": x < 0.5, "upper": y < UPPER_ZONE_END, "lower": y > LOWER_ZONE_START}


def stated_sides(report: str, findings: Sequence[str]) -> list[str]:
    """The side that a report gives each finding: "left", "right", "both", or "" for none.

    >>> stated_sides("Small left effusion. Bibasilar atelectasis. Edema.", ["effusion", "atelectasis", "edema"])
    ['left', 'both', '']
    """
    return _stated_places(report, findings, _SIDE_WORDS)


def stated_zones(report: str, findings: Sequence[str]) -> list[str]:
    """The zone that a report gives each finding: "upper", "lower", "both", or "" for none."""
    return _stated_places(report, findings, _ZONE_WORDS)


def _stated_places(report: str, findings: Sequence[str], places: dict[str, re.Pattern[str]]) -> list[str]:
    """Each finding's place is read in the clauses that state it."""
    found: dict[str, set[str]] = {}
    own = own_findings(findings)
    for sentence in split_sentences(about_the_image(report, "both")):
        for mention in find_mentions(sentence, own):
            if mention.state != ABSENT:
                named = {place for place, pattern in places.items() if pattern.search(mention.clause)}
                found.setdefault(mention.finding, set()).update(named)
    by_finding = [found.get(standard_finding(finding) or finding, set()) for finding in findings]
    return ["both" if len(named) > 1 else "".join(named) for named in by_finding]
