"""The studies of a folder, kept up to date without making a reader wait."""

import os
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fastapi import HTTPException

from monai_climat.data.images.files import file_kind
from monai_climat.errors import user_message
from monai_climat_label.studies import SUFFIXES, Study, find_table, inside, listed_studies, unlisted_studies

PATIENCE_SECONDS = 0.2  # for which a request waits for a new scan, before it goes on with the last one
FEW_FOLDERS = 500  # with more, even looking for a change is not waited for
SCANNING_SHARE = 0.05  # of the time, at most, goes on looking for new files


@dataclass(frozen=True)
class Scan:
    """The studies by id, and when each folder and the table had last changed as they were read."""

    studies: dict[str, Study]
    modified: dict[str, int]

    @cached_property
    def people(self) -> dict[str, list[Study]]:
        """Each person's studies. Those of the table are in order of side and time."""
        people = defaultdict(list)
        for study in self.studies.values():
            if study.person:
                people[study.person].append(study)
        return dict(people)

    def is_outdated(self) -> bool:
        return any(_modified(path) != modified for path, modified in self.modified.items())


class Catalogue:
    """Finds studies by id, and refuses every path outside the folder.

    Args:
        folder: the resolved studies folder.
        table: the cohort table; by default the one in the folder, if any.
        skip: a subfolder that holds no studies.

    Attributes:
        problem: why the folder could not be scanned again, such as a table that was edited wrongly. Otherwise "".
        scans: how often it was scanned again.
    """

    def __init__(self, folder: Path, table: Path | None, *, skip: Path) -> None:
        self.folder = folder
        self.problem = ""
        self.scans = 0
        self._table = table
        self._skip = skip
        self._scanning = threading.Lock()
        self._next_check = 0.0
        self._listed: tuple[list[Study], set[str]] = ([], set())
        self._scan = Scan({}, {})
        self._scan = self._read()

    @property
    def studies(self) -> dict[str, Study]:
        """The studies at the last scan: the table's, and then the images that it does not name."""
        return self._scan.studies

    def current(self) -> dict[str, Study]:
        """The studies, with any new files. In a large folder those appear a little later."""
        if time.monotonic() >= self._next_check and not self._scanning.locked():
            scanner = threading.Thread(target=self.refresh, daemon=True)
            scanner.start()
            if len(self._scan.modified) <= FEW_FOLDERS:
                scanner.join(PATIENCE_SECONDS)
        return self.studies

    def refresh(self) -> None:
        """Scan the folder again if anything in it has changed."""
        with self._scanning:
            started = time.monotonic()
            try:
                if self._scan.is_outdated():
                    self._scan = self._read()
                    self.scans += 1
                self.problem = ""
            except Exception as error:
                self.problem = user_message(error) or type(error).__name__
            seconds = time.monotonic() - started
            self._next_check = started + seconds / SCANNING_SHARE

    def add(self, study: Study) -> None:
        """List an upload at once."""
        self._scan = Scan({**self.studies, study.id: self.studies.get(study.id, study)}, self._scan.modified)

    def of_person(self, person: str) -> list[Study]:
        """The studies of one person."""
        return self._scan.people.get(person, [])

    def series(self, study: Study, side: str) -> list[Study]:
        """The table's visits of this study's person on one side, in order of time. Empty without times."""
        if study.time is None:
            return []
        side = side if study.side else ""
        return [other for other in self.of_person(study.person) if other.time is not None and other.side == side]

    def study(self, id: str) -> Study:
        """The study with this id, with this path, or whose file has this name without its suffix."""
        study = self.studies.get(id) or self._search(id)
        self.require_inside(study)
        return study

    def is_inside(self, study: Study) -> bool:
        """Whether none of a study's files is, or links to, a file outside the folder."""
        files = [study.image, study.image.replace(".hdr", ".img")] if study.image else []
        if os.path.isdir(study.image):
            files += map(str, Path(study.image).iterdir())
        return all(inside(file, self.folder) for file in files)

    def require_inside(self, study: Study) -> None:
        """Refuse a study that is not inside the folder."""
        if not self.is_inside(study):
            raise HTTPException(403, f"The image of '{study.id}' is outside the studies folder. Copy it there.")

    def dicom_source(self, study: Study) -> str:
        """The DICOM file or series that a study came from: its image, or the one in the table's column `dicom`."""
        table = self._table or find_table(self.folder)
        named = study.row.get("dicom")
        source = os.path.join(table.parent, str(named)) if table and named else study.image
        is_there = os.path.exists(source) and self.is_inside(Study(study.id, source))
        return source if is_there and file_kind(Path(source)) in ("dicom", "folder") else ""

    def _search(self, name: str) -> Study:
        if "\0" in name or not inside(self.folder / name, self.folder):
            raise HTTPException(403, "That path is outside the studies folder. Upload the image instead.")
        name = Path(os.path.relpath(self.folder / name, self.folder)).as_posix()
        found = self._named(name) or self._named(file_name(name))
        if not found:
            self.refresh()
            found = self._named(name) or self._named(file_name(name))
        if not found:
            raise HTTPException(404, f"The study '{name}' is not in the studies folder.")
        if len(found) > 1:
            raise HTTPException(422, f"The study '{name}' could mean {' or '.join(study.id for study in found)}.")
        return found[0]

    def _named(self, name: str) -> list[Study]:
        studies = self.studies
        if name in studies:
            return [studies[name]]
        return [studies[id] for id in studies if id.startswith(name) and id[len(name) :].lower() in SUFFIXES]

    def _read(self) -> Scan:
        modified = {str(self.folder): _modified(str(self.folder))}
        table = self._table or find_table(self.folder)
        if table is None:
            self._listed = ([], set())
        else:
            modified[str(table)] = _modified(str(table))
            if modified[str(table)] != self._scan.modified.get(str(table)):
                self._listed = listed_studies(table, self.folder)
        studies = list(self._listed[0])
        for root, subfolders, names in os.walk(self.folder):
            here = Path(root)
            subfolders[:] = sorted(name for name in subfolders if name[0] != "." and here / name != self._skip)
            modified |= {str(here / name): _modified(str(here / name)) for name in subfolders}
            studies += unlisted_studies(here, names, self.folder, self._listed[1])
        return Scan({study.id: study for study in studies}, modified)


def file_name(name: str) -> str:
    """The name under which an upload is kept. 3D Slicer's names have a colon, which Windows forbids."""
    return name.replace(":", "_")


def _modified(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except FileNotFoundError:
        return 0
