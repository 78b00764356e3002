"""An image for each knee visit: ready-cut if there is one, or else cut from that visit's films."""

import os
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from monai_climat.apps.importers.download import Download
from monai_climat.apps.importers.oai.cells import parse_id
from monai_climat.apps.importers.oai.cutting import OTHER_SERIES, Box, VisitCutter, write_sheets
from monai_climat.apps.importers.oai.film_index import Film, list_films, series_key, sides_shown
from monai_climat.apps.importers.oai.tables import VISIT
from monai_climat.apps.importers.source_table import SourceTable
from monai_climat.data.cohort.identifiers import SIDES
from monai_climat.data.imported import Ledger
from monai_climat.data.tables.cells import NUMBER, fold_case, plain_numbers, why_no_number
from monai_climat.data.tables.table import read_table
from monai_climat.errors import UserError

READY_CUT = r"([0-9]+)_([0-9]{2,3})_([LR])\.png"
LAYOUTS = "ID/YYYYMMDD/BARCODE.tar.gz, ID/YYYYMMDD/BARCODE/001 and ID_00_L.png"
CORNERS = ["x1", "y1", "x2", "y2"]
MAX_THREADS = 16

Visit = tuple[str, str, int]  # subject, side, months


def find_images(download: Download, visits: pd.DataFrame, boxes: Path | None, output_dir: Path) -> list[str]:
    """A path or "" for each row of `visits`. A replaced knee gets none."""
    ledger = download.ledger
    keys = list(visits[VISIT].itertuples(index=False, name=None))
    replaced = dict(zip(keys, visits["replaced"], strict=True))
    ready = download.named(READY_CUT)
    films = list_films(download)
    own = (output_dir / "knees", output_dir / "contact_sheets")
    others = download.named(r".*\.(png|dcm|tar\.gz)|001").keys() - ready.keys()
    strays = sorted(path for path in others if path.parent not in own and not series_key(path.parent.as_posix()))
    ledger.drop("files", map(str, strays), f"looks like an image, but is none of {LAYOUTS}")
    given_boxes = {} if boxes is None else _read_boxes(boxes)
    ledger.count("images found", len(ready) + len(films))

    images = _ready_cut_knees(ready, replaced, ledger)
    cutters = {}
    for (subject, months), candidates in sorted(_films_by_visit(films, replaced, ledger).items()):
        knees = {side: (subject, side, months) for side in "LR"}
        cutters[subject, months] = VisitCutter(
            f"{subject}_{months:02}",
            candidates,
            wanted=[side for side, key in knees.items() if not replaced.get(key, True) and key not in images],
            boxes={side: given_boxes.pop(key) for side, key in knees.items() if key in given_boxes},
            has_prosthesis=any(replaced.get(key) for key in knees.values()),
            folder=output_dir / "knees",
        )
    ledger.drop("boxes", [f"{s} {side} month {months}" for s, side, months in given_boxes], "no film of this visit")
    images |= _cut_knees(cutters, output_dir, ledger)
    return [str(images.get(key, "")) for key in keys]


def _ready_cut_knees(
    ready: dict[Path, re.Match[str]], replaced: dict[Visit, bool], ledger: Ledger
) -> dict[Visit, Path]:
    images: dict[Visit, Path] = {}
    for path, name in ready.items():
        key = (name[1], name[3].upper(), int(name[2]))
        if key not in replaced:
            ledger.drop("images", [str(path)], "no reading of this visit")
        elif replaced[key]:
            ledger.drop("images", [str(path)], "the knee is replaced")
        elif images.setdefault(key, path) != path:
            ledger.drop("images", [str(path)], "another image of this visit was used")
    return images


def _films_by_visit(
    films: list[Film], replaced: dict[Visit, bool], ledger: Ledger
) -> dict[tuple[str, int], list[Film]]:
    by_visit: dict[tuple[str, int], list[Film]] = defaultdict(list)
    for film in films:
        subject = film.key[0]
        if film.description is not None and not sides_shown(film.description):
            ledger.drop("images", [str(film.path)], OTHER_SERIES, detail=film.description)
        elif film.months is None:
            ledger.drop("images", [str(film.path)], "no folder such as 12m or 1.C.2 gives its visit")
        elif not any((subject, side, film.months) in replaced for side in "LR"):
            ledger.drop("images", [str(film.path)], "no reading of this visit")
        else:
            by_visit[subject, film.months].append(film)
    return by_visit


def _cut_knees(cutters: dict[tuple[str, int], VisitCutter], output_dir: Path, ledger: Ledger) -> dict[Visit, Path]:
    """Run the cutters in parallel, and draw the contact sheets."""
    images = {}
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        results = tqdm(
            pool.map(VisitCutter.run, cutters.values()), "Cutting knees", len(cutters), delay=2, disable=None
        )
        for (subject, months), result in zip(cutters, results, strict=True):
            for things, item, reason, detail in result.dropped:
                ledger.drop(things, [item], reason, detail=detail)
            for side, (path, method) in result.knees.items():
                ledger.count(f"knees cut by {method}", 1)
                images[subject, side, months] = path
        if images:
            pages = write_sheets(list(images.values()), output_dir / "contact_sheets", pool)
            ledger.count("pages in contact_sheets/ to look through", pages)
    return images


def _read_boxes(path: Path) -> dict[Visit, Box]:
    columns = [*VISIT, *CORNERS]
    cells = plain_numbers(read_table(path, expected=columns)[columns], ["months", *CORNERS])
    if len(blank := cells.index[cells.isna().any(axis="columns")]):
        raise UserError(f"{path}, row {blank[0]}: a cell is blank. Fill in {', '.join(columns)}, or remove the row.")
    table = SourceTable(path, cells)
    parsers = {"subject": parse_id, "side": _side} | dict.fromkeys(["months", *CORNERS], _number)
    rows = pd.DataFrame({name: table.convert(name, parse, dtype=object) for name, parse in parsers.items()})
    boxes: dict[Visit, Box] = {}
    for row, subject, side, months, *box in rows.itertuples():
        if boxes.setdefault((subject, side, round(months)), tuple(box)) != tuple(box):
            raise UserError(f"{path}, row {row}: an earlier row gives this knee and visit another box. Keep one.")
    return boxes


def _side(text: str) -> str:
    for side, spellings in SIDES.items():
        if fold_case(text) in spellings:
            return side
    raise UserError(f"{text[:60]!r} is not a side. Write L or R.")


def _number(text: str) -> float:
    if not NUMBER.fullmatch(text):
        raise UserError(f"{text[:60]!r}: {why_no_number(text)} Write a plain number.")
    return float(text)
