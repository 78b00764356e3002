"""Putting the classifier's maps and a draft's boxes on the original image."""

import warnings
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw

from monai_climat.data.images.radiograph import read_radiograph
from monai_climat.data.reports.drafts import CheckedDraft
from monai_climat.data.reports.findings import plain_name
from monai_climat.errors import UserError
from monai_climat.transforms import map_to_original
from monai_climat.visualize.overlays import overlay

PICTURE_HEIGHT = 512
COLOURS = ("#ffd400", "#4cc9f0", "#ff7b54", "#9be564", "#e0aaff")


def maps_on_original(preprocessing: Callable, image: str, maps: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
    """Each of the `wanted` maps over the whole upright image of this file. The others are flat, and show no region."""
    placed = [np.zeros((1, 1), dtype=np.float32)] * len(maps)
    if not wanted.any():
        return placed
    try:
        heats = map_to_original(preprocessing, {"image": image}, maps[wanted], upright=True).numpy()
    except UserError as error:
        warnings.warn(f"The findings get no regions. {error}", stacklevel=2)
        return placed
    for index, heat in zip(np.flatnonzero(wanted), heats, strict=True):
        placed[index] = heat
    return placed


def draw_regions(image: str, draft: CheckedDraft) -> Image.Image:
    """The upright image of this file, with a named box for each finding that the draft states."""
    picture = Image.fromarray(overlay(read_radiograph(image).pixels, size=PICTURE_HEIGHT))
    canvas = ImageDraw.Draw(picture)
    boxed = [(sentence, sentence.box) for sentence in draft.sentences if sentence.box]
    for index, (sentence, box) in enumerate(boxed):
        colour = COLOURS[index % len(COLOURS)]
        x, y, width, height = np.multiply(box, picture.size * 2)
        canvas.rectangle((x, y, x + width, y + height), outline=colour, width=2)
        label = f"{plain_name(sentence.finding)} {sentence.probability:.0%}"
        canvas.text((6, 6 + 18 * index), label, fill=colour, font_size=14, stroke_width=2, stroke_fill="black")
    return picture
