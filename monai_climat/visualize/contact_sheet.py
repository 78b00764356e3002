"""Many small pictures on one page, for checking at a glance that knees were cut out properly."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from monai_climat.data.images.radiograph import resize
from monai_climat.files import atomic

TILE, CAPTION, GAP = 128, 16, 4
COLUMNS, PER_PAGE = 10, 200
MARK = (255, 190, 0)


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """A square grey image in 0..1 as a uint8 tile, small enough to keep one for every knee of a cohort."""
    return (resize(pixels.astype(np.float32), TILE, TILE).clip(0, 1) * 255).astype(np.uint8)


def write_contact_sheet(path: str | Path, tiles: Sequence[tuple[str, np.ndarray]]) -> list[Path]:
    """Write (caption, thumbnail) pairs, 200 a page, as sheet.png, sheet_2.png and so on. Returns the pages.

    A cross marks each tile's centre, which should lie on the middle of the tibial plateau.
    """
    path = Path(path)
    pages = []
    for number, start in enumerate(range(0, len(tiles), PER_PAGE), start=1):
        pages.append(path if number == 1 else path.with_stem(f"{path.stem}_{number}"))
        with atomic(pages[-1]) as partial:
            _page(tiles[start : start + PER_PAGE]).save(partial)
    return pages


def _page(tiles: Sequence[tuple[str, np.ndarray]]) -> Image.Image:
    width, height, middle = TILE + GAP, TILE + CAPTION + GAP, TILE // 2
    page = Image.new("RGB", (min(len(tiles), COLUMNS) * width, math.ceil(len(tiles) / COLUMNS) * height), "white")
    font = ImageFont.load_default(11)
    for index, (caption, pixels) in enumerate(tiles):
        tile = Image.new("RGB", (TILE, TILE + CAPTION), "white")
        tile.paste(Image.fromarray(pixels))
        draw = ImageDraw.Draw(tile)
        draw.line((middle - 4, middle, middle + 4, middle), MARK)
        draw.line((middle, middle - 4, middle, middle + 4), MARK)
        # A long caption loses its start: the end tells the visit and the side.
        draw.text((min(0, TILE - font.getlength(caption)), TILE + 1), caption, "black", font)
        page.paste(tile, (index % COLUMNS * width + GAP // 2, index // COLUMNS * height + GAP // 2))
    return page
