"""Many small pictures with captions on one page, for checking at a glance what a network is given."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import count, islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from monai_climat.data.images.radiograph import resize
from monai_climat.files import atomic

TILE = 128
LINE_HEIGHT = 16
GAP = 4
PAGE_WIDTH = 1320
PER_PAGE = 200
MARK_COLOUR = (255, 190, 0)

Tile = tuple[str, np.ndarray]


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """A square grey image in 0..1 as a small uint8 picture."""
    return (resize(pixels.astype(np.float32), TILE, TILE).clip(0, 1) * 255).astype(np.uint8)


def write_contact_sheet(path: str | Path, tiles: Iterable[Tile], *, title: str = "", cross: bool = True) -> list[Path]:
    """Write 200 tiles a page, as sheet.png, sheet_2.png and so on. Returns the pages.

    Args:
        path: the first page.
        tiles: pairs of a caption and a uint8 picture, grey or RGB. The pictures are of one size. A caption may have
            several lines, and a line that is too long loses its start, since the end of a file's name tells most.
        title: a line at the top of each page.
        cross: mark each picture's centre, which in a cut knee should lie on the middle of the tibial plateau.
    """
    path = Path(path)
    remaining = iter(tiles)
    pages = []
    for number in count(1):
        if not (on_page := list(islice(remaining, PER_PAGE))):
            break
        pages.append(path if number == 1 else path.with_stem(f"{path.stem}_{number}"))
        with atomic(pages[-1]) as partial:
            _page(on_page, title, cross).save(partial, compress_level=1)
    return pages


def _page(tiles: Sequence[Tile], title: str, cross: bool) -> Image.Image:
    font = ImageFont.load_default(12)
    height, width = tiles[0][1].shape[:2]
    caption_height = LINE_HEIGHT * max(len(caption.split("\n")) for caption, _ in tiles)
    step_x = width + GAP
    step_y = height + caption_height + GAP
    columns = min(len(tiles), max(PAGE_WIDTH // step_x, 1))
    top = LINE_HEIGHT + GAP if title else 0
    page_width = max(columns * step_x, math.ceil(font.getlength(title)) + GAP)
    is_grey = not cross and tiles[0][1].ndim == 2  # a grey page is written three times as fast
    page = Image.new("L" if is_grey else "RGB", (page_width, top + math.ceil(len(tiles) / columns) * step_y), "white")
    draw = ImageDraw.Draw(page)
    draw.text((GAP // 2, GAP), title, "black", font)

    @cache
    def written(line: str) -> Image.Image:
        strip = Image.new(page.mode, (width, LINE_HEIGHT), "white")
        ImageDraw.Draw(strip).text((min(0, width - font.getlength(line)), 1), line, "black", font)
        return strip

    for index, (caption, pixels) in enumerate(tiles):
        row, column = divmod(index, columns)
        x = column * step_x + GAP // 2
        y = top + row * step_y + GAP // 2
        page.paste(Image.fromarray(pixels), (x, y))
        for number, line in enumerate(caption.split("\n")):
            page.paste(written(line), (x, y + height + number * LINE_HEIGHT))
        if cross:
            x += width // 2
            y += height // 2
            draw.line((x - 4, y, x + 4, y), MARK_COLOUR)
            draw.line((x, y - 4, x, y + 4), MARK_COLOUR)
    return page
