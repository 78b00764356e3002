"""Finding the studies in a folder: its images, and the rows of its table if it has one."""

import os
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import pandas as pd

from monai_climat.data.cohort.visits import inspect_cohort
from monai_climat.data.images.dicom import laterality
from monai_climat.data.images.files import file_kind, open_dicom, reading
from monai_climat.data.problems import raise_problems
from monai_climat.data.reports.studies import inspect_studies
from monai_climat.data.tables.table import read_table, resolve_paths
from monai_climat.errors import UserError
from monai_climat_label.values import Values, table_rows, without_nulls

TABLES = ("visits.csv", "visits.xlsx", "studies.csv", "studies.xlsx")
PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".jp2")
SUFFIXES = (*PICTURES, ".nii", ".nii.gz", ".hdr", ".hdr.gz", ".dcm", ".dicom")
END_COLUMNS = ("end_time_years", "end_status")
SLICED_MODALITIES = ("PT", "CT", "MR", "NM")


@dataclass(frozen=True, eq=False)
class Study:
    """An image, a row of the table, or both.

    Attributes:
        id: the image's path within the folder; for a row without an image of its own, its subject, side and time.
        image: an absolute path, or "".
        row: the cells of its row in the table, None where blank. Empty if the table does not list it.
        person: the table's subject, or else the DICOM patient id, or "".
        side: "L", "R" or "", from the table or else from the DICOM header.
        time: years since the person's first visit, if the table has times.
        date: the DICOM study date as YYYYMMDD, or "".
        end: when and how the person's follow-up ended, if the table says so in columns.
    """

    id: str
    image: str = ""
    row: Values = field(default_factory=dict)
    person: str = ""
    side: str = ""
    time: float | None = None
    date: str = ""
    end: Values = field(default_factory=dict)

    @cached_property
    def search_text(self) -> str:
        """What a search is compared with."""
        return f"{self.id} {self.person}".casefold()


@dataclass(frozen=True)
class Header:
    """What the worklist needs of a DICOM header. `stack` is the series' id, if the file is one slice of a volume."""

    person: str = ""
    side: str = ""
    date: str = ""
    stack: str = ""


def inside(path: str | Path, folder: Path) -> bool:
    """Whether a path, with links followed, lies in a resolved folder."""
    return Path(os.path.realpath(path)).is_relative_to(folder)


def find_table(folder: Path) -> Path | None:
    """The cohort table that a folder holds under one of the usual names."""
    return next((folder / name for name in TABLES if (folder / name).is_file()), None)


def listed_studies(table: Path, folder: Path) -> tuple[list[Study], set[str]]:
    """The table's studies, and the real path of every image that it names, lateral views included."""
    cells = read_table(table, expected=["subject"])
    rows = table_rows(_read_rows(table, cells).replace("", None))
    named = resolve_paths(cells["image"], table.parent) if "image" in cells else []
    real_paths = {image: os.path.realpath(image) for image in named if image}
    images = [real_paths.get(row.pop("image"), "") for row in rows]
    uses = Counter(images)
    prefix = os.path.join(folder, "")
    studies = []
    for image, row in zip(images, rows, strict=True):
        person = str(row["subject"])
        side = str(row.get("side") or "")
        time = float(row["time"] or 0) if "time" in row else None
        if uses[image] == 1 and image.startswith(prefix):
            id = image.removeprefix(prefix).replace(os.sep, "/")
        else:
            visit = str(row["study"]) if time is None else f"{time:g}y"
            id = " ".join(filter(None, [person, side, visit]))
        end = without_nulls({name: row.pop(name, None) for name in END_COLUMNS})
        studies.append(Study(id, image, row, person, side, time, end=end))
    return studies, set(real_paths.values())


def _read_rows(table: Path, cells: pd.DataFrame) -> pd.DataFrame:
    if "report" in cells or ("study" in cells and "view" in cells):
        studies, problems = inspect_studies(table, need_reports=False)
        rows = studies.frame[["subject", "study", "image", "report"]]
    else:
        cohort = inspect_cohort(table)
        problems = cohort.problems
        ends = cohort.visits.reindex(columns=["subject", "side", "time", "end_status"])[~cohort.is_visit]
        rows = cohort.visits[cohort.is_visit].drop(columns=["row", "split", "end_status"], errors="ignore")
        rows = rows.merge(ends.rename(columns={"time": "end_time_years"}), how="left", on=["subject", "side"])
    raise_problems(problem for problem in problems if problem.fatal)
    return rows.astype(object)


def unlisted_studies(here: Path, names: list[str], folder: Path, listed: set[str]) -> list[Study]:
    """The images among the files `names` of the subfolder `here`, apart from those whose real paths are `listed`."""
    if str(here) in listed:
        return []
    files = [here / name for name in sorted(names) if not name.startswith(".") and name != "DICOMDIR"]
    files = [file for file in files if str(file) not in listed and not _links_to(file, listed)]
    dicom = [file for file in files if _is_dicom(file) and inside(file, folder)]
    if _is_series(dicom, check_all=here == folder):
        header = read_header(dicom[0])
        studies = [Study(here.relative_to(folder).as_posix(), str(here), person=header.person, date=header.date)]
    else:
        studies = [image_study(file, folder) for file in dicom]
    others = {file for file in files if file.name.lower().endswith(SUFFIXES)} - set(dicom)
    return [Study(file.relative_to(folder).as_posix(), str(file)) for file in sorted(others)] + studies


def image_study(file: Path, folder: Path) -> Study:
    """The study of one image file that the table does not list."""
    header = read_header(file)
    id = file.relative_to(folder).as_posix()
    return Study(id, str(file), person=header.person, side=header.side, date=header.date)


def _links_to(file: Path, listed: set[str]) -> bool:
    return bool(listed) and file.is_symlink() and os.path.realpath(file) in listed


def _is_dicom(file: Path) -> bool:
    if file.name.lower().endswith(SUFFIXES):
        return file.suffix.lower() in (".dcm", ".dicom") and file.is_file()
    return file.is_file() and os.access(file, os.R_OK) and file_kind(file) == "dicom"


def _is_series(files: list[Path], *, check_all: bool) -> bool:
    """Whether DICOM files are the slices of one volume.

    Three headers settle it, since a cohort may have a million slices. `check_all` is for the folder that takes uploads.
    """
    if len(files) < 2:
        return False
    checked = files if check_all else [files[0], files[len(files) // 2], files[-1]]
    stack = read_header(files[0]).stack
    return bool(stack) and all(read_header(file).stack == stack for file in checked)


def read_header(file: Path) -> Header:
    """A file's DICOM header. It is empty for any other file: a damaged image is reported when it is opened."""
    return _read_header(file, file.stat().st_mtime_ns)


@lru_cache(maxsize=200_000)
def _read_header(file: Path, modified: int) -> Header:
    try:
        with reading(file):
            if file_kind(file) != "dicom":
                return Header()
            tags = open_dicom(file, pixels=False)
            is_slice = tags.get("Modality") in SLICED_MODALITIES and "ImagePositionPatient" in tags
            is_slice = is_slice and int(tags.get("NumberOfFrames") or 1) == 1
            return Header(
                person=str(tags.get("PatientID") or ""),
                side=laterality(file, tags),
                date=str(tags.get("StudyDate") or ""),
                stack=str(tags.get("SeriesInstanceUID") or "unnamed") if is_slice else "",
            )
    except UserError:
        return Header()
