"""Which files of a download are OAI images, whose they are, and what the download's indexes call them."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from monai_climat.apps.importers.download import Download
from monai_climat.apps.importers.oai.tables import months_of
from monai_climat.data.archives import is_archive
from monai_climat.data.tables.table import read_table

SERIES = re.compile(r"(?:^|/)(?P<subject>[0-9]+)/(?P<date>[0-9]{8})(?:/(?P<barcode>[0-9]+))?(?:\.[a-z.]+|/0*1|/)?$")
RELEASE = re.compile(r"([0-9]{1,2})\.[A-Z]\.[0-9]+", re.IGNORECASE)
MONTHS = re.compile(r"([0-9]{1,3})m", re.IGNORECASE)
IMAGE_NAME = re.compile(r"[0-9]+|.*\.dcm", re.IGNORECASE)
POINT_FILES = {"L": "001.pts", "R": "001_f.pts"}
INDEXES = {
    r"contents\.csv": ("folder", "seriesdescription"),
    r"image03\.(txt|csv)": ("image_file", "image_description"),
}

Key = tuple[str, str, str]  # subject, date and barcode; no barcode if an archive was unpacked in place


@dataclass(frozen=True)
class Film:
    """One series: an archive, or its first unpacked file. `description` is None if no index lists it."""

    path: Path
    key: Key
    months: int | None
    description: str | None
    points: dict[str, Path]


def list_films(download: Download) -> list[Film]:
    """Every series under `ID/YYYYMMDD/`, whatever it shows. An unpacked copy stands for its archive."""
    paths: dict[Key, Path] = {}
    points: dict[Key, dict[str, Path]] = {}
    for folder, names in download.folders.items():
        if not (key := series_key(folder)):
            continue
        for name in filter(is_archive, names):
            paths.setdefault((*key[:2], key[2] or name.partition(".")[0]), Path(folder, name))
        if first := next(filter(IMAGE_NAME.fullmatch, names), None):
            paths[key] = Path(folder, first)
        points.setdefault(key, {}).update({s: Path(folder, name) for s, name in POINT_FILES.items() if name in names})
    series_a_day = Counter(key[:2] for key in paths)
    for key in paths:  # points beside an archive are its own if it is the only one there
        if not points.get(key) and series_a_day[key[:2]] == 1:
            points[key] = points.pop((*key[:2], ""), {})
    unused = [str(path) for key in points.keys() - paths.keys() for path in points[key].values()]
    download.ledger.drop("point files", sorted(unused), "no film has the same ID/YYYYMMDD/BARCODE")
    descriptions = _descriptions(download) if paths else {}
    return [Film(path, key, _months(path), descriptions.get(key), points.get(key, {})) for key, path in paths.items()]


def sides_shown(description: str) -> str:
    """The sides, "LR", "L" or "R", of a fixed-flexion knee film; empty for any other series."""
    words = " ".join(description.lower().split())
    if "pa fixed flexion" not in words:
        return ""
    return "R" if "right" in words else "L" if "left" in words else "LR"


def series_key(path: str) -> Key | None:
    """The subject, date and barcode in a path, or None if it is not laid out as a series."""
    match = SERIES.search(path.replace("\\", "/"))
    return (match["subject"], match["date"], match["barcode"] or "") if match else None


def _months(path: Path) -> int | None:
    """From the nearest folder that is a release, which begins with the visit code, or a month."""
    for folder in reversed(path.parts):
        if release := RELEASE.fullmatch(folder):
            return months_of(int(release[1]))
        if months := MONTHS.fullmatch(folder):
            return int(months[1])
    return None


def _descriptions(download: Download) -> dict[Key, str]:
    found = {}
    for name, columns in INDEXES.items():
        for path in download.named(name):
            for place, description in read_table(path, expected=columns)[list(columns)].dropna().to_numpy():
                if key := series_key(place):
                    found[key] = description
    return found
