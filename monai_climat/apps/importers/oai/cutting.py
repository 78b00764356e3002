"""Cutting one visit's knees out of its films, once, and the contact sheets that show the result."""

import hashlib
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from monai_climat.apps.importers.oai.film_index import IMAGE_NAME, Film, sides_shown
from monai_climat.data.archives import is_archive, unpack
from monai_climat.data.images.files import file_kind, open_dicom, reading
from monai_climat.data.images.radiograph import Radiograph, read_radiograph
from monai_climat.data.knees.localiser import locate_knees
from monai_climat.data.knees.regions import Knee, cut_knee, knee_from_box, knee_from_points, write_knee
from monai_climat.errors import UserError
from monai_climat.visualize.contact_sheet import PER_PAGE, thumbnail, write_contact_sheet

OTHER_SERIES = "not a fixed-flexion knee film"
NOT_NEEDED = "its knees are replaced, unread or have another image"

Box = tuple[float, ...]


@dataclass
class VisitCutter:
    """Tries the films of one visit, the latest first, until each wanted side has been cut.

    A knee's file name ends in a digest of what it was cut from. So a rerun finds it, unless the film, its points or its
    box have changed.

    Attributes:
        name: the start of each knee's file name.
        films: the visit's films.
        wanted: the sides that need an image.
        boxes: the user's box for a side, if there is one.
        has_prosthesis: whether either knee has been replaced.
        folder: where the knees are written.
        knees: after `run`, each side's file and how its knee was found.
        dropped: after `run`, the arguments of `Ledger.drop` for each thing left out: things, item, reason, detail.
    """

    name: str
    films: list[Film]
    wanted: list[str]
    boxes: dict[str, Box]
    has_prosthesis: bool
    folder: Path
    knees: dict[str, tuple[Path, str]] = field(default_factory=dict)
    dropped: list[tuple[str, str, str, str]] = field(default_factory=list)

    def run(self) -> "VisitCutter":
        """Cut the knees, and return this cutter with its results."""
        for film in sorted(self.films, key=lambda film: film.key, reverse=True):
            shown = "LR" if film.description is None else sides_shown(film.description)
            sides = [side for side in self.wanted if side in shown and side not in self.knees]
            if not sides:
                self.dropped.append(("images", str(film.path), NOT_NEEDED, ""))
                continue
            try:
                self._cut(film, sides)
            except UserError as error:
                self.dropped.append(("images", str(film.path), "unreadable", str(error)))
        return self

    def _cut(self, film: Film, sides: list[str]) -> None:
        files = {side: self._file(film, side) for side in sides}
        self.knees |= {side: file for side, file in files.items() if file[0].is_file() and file[0].stat().st_size}
        if all(side in self.knees for side in sides):
            return
        with TemporaryDirectory() as scratch:
            opened = _OpenFilm(film, Path(scratch), self.has_prosthesis)
            sides = [side for side in sides if side in opened.sides and side not in self.knees]
            if not opened.sides:
                self.dropped.append(("images", str(film.path), OTHER_SERIES, opened.description))
            elif not sides and not any(files[side] == self.knees.get(side) for side in files):
                self.dropped.append(("images", str(film.path), NOT_NEEDED, ""))
            for side in sides:
                pixels = opened.pixels
                try:
                    knee = self._place(opened, film, side)
                except UserError as error:
                    reason = f"could not be placed by {files[side][1]}"
                    self.dropped.append(("knees", f"{film.path} {side}", reason, str(error)))
                else:
                    write_knee(files[side][0], cut_knee(pixels, knee))
                    self.knees[side] = files[side]

    def _place(self, opened: "_OpenFilm", film: Film, side: str) -> Knee:
        if side in film.points:
            return knee_from_points(film.points[side], opened.pixels, side)
        if side in self.boxes:
            return knee_from_box(opened.pixels, self.boxes[side])
        return opened.locate(side)

    def _file(self, film: Film, side: str) -> tuple[Path, str]:
        """A knee's file, and the method by which it is placed."""
        with reading(film.path):
            sources = [film.path, film.points[side]] if side in film.points else [film.path]
            stamps = [(source.stat().st_size, source.stat().st_mtime_ns) for source in sources]
        method = "boxes" if side in self.boxes else "the localiser"
        if side in film.points:
            method = "BoneFinder points"
        return self.folder / f"{self.name}_{side}_{_digest((film.key, stamps, self.boxes.get(side)))}.png", method


class _OpenFilm:
    """A film's DICOM file, taken out of its archive if need be. The pixels are decoded only when they are wanted."""

    def __init__(self, film: Film, scratch: Path, has_prosthesis: bool) -> None:
        self.path = film.path
        self.has_prosthesis = has_prosthesis
        if is_archive(film.path):
            with reading(film.path):
                members = unpack(film.path, scratch, keep=lambda name: bool(IMAGE_NAME.fullmatch(Path(name).name)))
            if not members:
                raise UserError("The archive holds no image file such as 001. Download it again.")
            self.path = min(members)
        with reading(self.path):
            header = open_dicom(self.path, pixels=False) if file_kind(self.path) == "dicom" else {}
        self.description = film.description or str(header.get("SeriesDescription") or "")
        self.sides = sides_shown(self.description) if self.description else "LR"

    @cached_property
    def pixels(self) -> Radiograph:
        return read_radiograph(self.path)

    def locate(self, side: str) -> Knee:
        try:
            return self._located[side]
        except UserError:
            if not (self.has_prosthesis and self.sides == "LR"):
                raise
        # The other knee is metal and need not look like a joint, so this knee's half of the film is searched alone.
        middle = self.pixels.pixels.shape[2] // 2
        start = middle if side == "L" else 0
        knee = locate_knees(replace(self.pixels, pixels=self.pixels.pixels[:, :, start : start + middle]), side)[side]
        return replace(knee, x=knee.x + start)

    @cached_property
    def _located(self) -> dict[str, Knee]:
        return locate_knees(self.pixels, self.sides)


def write_sheets(knees: list[Path], folder: Path, pool: Executor) -> int:
    """Draw the pages that are not there yet, remove those that are out of date, and give their number."""
    groups = [knees[start : start + PER_PAGE] for start in range(0, len(knees), PER_PAGE)]
    pages = {
        folder / f"sheet_{number:03}_{_digest([knee.name for knee in group])}.png": group
        for number, group in enumerate(groups, start=1)
    }

    def draw(page: Path) -> None:
        tiles = [(knee.stem.rpartition("_")[0], thumbnail(read_radiograph(knee).pixels[0])) for knee in pages[page]]
        write_contact_sheet(page, tiles)

    list(pool.map(draw, [page for page in pages if not page.exists()]))
    for old in set(folder.glob("sheet_???_????????.png")) - set(pages):
        old.unlink()
    return len(pages)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]
