"""Finding the studies in a folder: its images, and the rows of its table if it has one."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monai_climat.data.cohort.visits import inspect_cohort
from monai_climat.data.images.files import file_kind, open_dicom, reading
from monai_climat.data.problems import raise_problems
from monai_climat.data.reports.studies import inspect_studies
from monai_climat.data.tables.table import read_table, resolve_paths
from monai_climat.errors import UserError

TABLES = ("visits.csv", "visits.xlsx", "studies.csv", "studies.xlsx")
PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".jp2")
SUFFIXES = (*PICTURES, ".nii", ".nii.gz", ".hdr", ".hdr.gz", ".dcm", ".dicom")
SLICED = ("PT", "CT", "MR", "NM")

Values = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Study:
    """An image, a row of the table, or both.

    Attributes:
        id: the image's path within the folder; for a row without an image of its own, its subject, side and time.
        image: an absolute path, or "".
        values: the row's cells, None where blank.
        track: the visits of the same knee, eye or person, in order of time and this one among them.
    """

    id: str
    image: str = ""
    values: Values = field(default_factory=dict)
    track: list["Study"] = field(default_factory=list, repr=False)


def inside(path: str | Path, folder: Path) -> bool:
    """Whether a path, with links followed, lies in a resolved folder."""
    return Path(os.path.realpath(path)).is_relative_to(folder)


def find_table(folder: Path) -> Path | None:
    return next((folder / name for name in TABLES if (folder / name).is_file()), None)


def find_studies(folder: Path, table: Path | None, *, skip: Path) -> dict[str, Study]:
    """The table's studies, then the images that it does not name. `skip` is a subfolder to leave alone."""
    studies, named = _listed(table, folder) if table else ([], set())
    loose = (image for image in _images(folder, skip) if os.path.realpath(image) not in named)
    studies += [Study(image.relative_to(folder).as_posix(), str(image)) for image in loose]
    return {study.id: study for study in studies}


def _listed(table: Path, folder: Path) -> tuple[list[Study], set[str]]:
    cells = read_table(table, expected=["subject"])
    if "report" in cells or {"study", "view"} <= set(cells):
        found, problems = inspect_studies(table, need_reports=False)
        rows = found.frame[["subject", "study", "image"]]
    else:
        cohort = inspect_cohort(table)
        rows, problems = cohort.visits.drop(columns=["row", "split"]), cohort.problems
    raise_problems(problem for problem in problems if problem.fatal)
    images = [image and os.path.realpath(image) for image in rows["image"]]
    uses, tracks, studies = Counter(images), dict[tuple[str, str], list[Study]](), []
    for image, row in zip(images, rows.drop(columns="image").to_dict("records"), strict=True):
        values = {name: cell if cell == cell and cell != "" else None for name, cell in row.items()}
        person = (row["subject"], values.get("side") or "")
        if image and uses[image] == 1 and Path(image).is_relative_to(folder):
            id = Path(image).relative_to(folder).as_posix()
        else:
            id = " ".join(filter(None, [*person, values.get("study") if "time" not in values else f"{row['time']:g}y"]))
        track = tracks.setdefault(person, []) if "time" in values else []
        track.append(Study(id, image, values, track))
        studies.append(track[-1])
    named = resolve_paths(cells["image"], table.parent) if "image" in cells else []
    return studies, {os.path.realpath(image) for image in named if image}


def _images(folder: Path, skip: Path) -> Iterator[Path]:
    for root, subfolders, names in os.walk(folder):
        here = Path(root)
        subfolders[:] = sorted(name for name in subfolders if name[0] != "." and here / name != skip)
        files = [here / name for name in sorted(names) if name[0] != "." and name != "DICOMDIR"]
        dicom = [file for file in files if _is_dicom(file)]
        others = {file for file in files if file.name.lower().endswith(SUFFIXES)} - set(dicom)
        yield from sorted(others)
        yield from [here] if len(dicom) > 1 and _is_slice(dicom[0]) else dicom


def _is_dicom(file: Path) -> bool:
    if file.name.lower().endswith(SUFFIXES):
        return file.suffix.lower() in (".dcm", ".dicom")
    return file.is_file() and os.access(file, os.R_OK) and file_kind(file) == "dicom"


def _is_slice(file: Path) -> bool:
    header = dicom_header(file)
    return header.get("Modality") in SLICED and int(header.get("NumberOfFrames") or 1) == 1


def dicom_header(path: Path) -> Any:
    """A DICOM file's header, or an empty mapping. An unreadable image is reported when it is asked for."""
    try:
        with reading(path):
            return open_dicom(path, pixels=False) if file_kind(path) == "dicom" else {}
    except UserError:
        return {}
