"""FDG-PET scans: finding them, and giving each visit the best one taken near its date."""

import re
from pathlib import Path

import pandas as pd

from monai_climat.apps.importers.adni.columns import days, letters
from monai_climat.apps.importers.download import Download
from monai_climat.apps.importers.source_table import SourceTable
from monai_climat.data.images.files import probe_image
from monai_climat.data.imported import Ledger
from monai_climat.data.tables.table import read_table
from monai_climat.errors import UserError

LEVELS = (  # the preferred first
    "Coreg, Avg, Std Img and Vox Siz, Uniform Resolution",
    "Coreg, Avg, Std Img and Vox Siz, Uniform 6mm Res",
    "Coreg, Avg, Standardized Image and Voxel Size",
    "Co-registered, Averaged",
)
LAYOUT = "scans in folders like PTID/DESCRIPTION/YYYY-MM-DD_HH_MM_SS.0/I12345"
FOLDER = re.compile(r"/(\d{3}_S_\d{4,})/([^/]+)/(\d{4}-\d\d-\d\d)[^/]*/[IS]\d+$", re.IGNORECASE)
IMAGE_ID = re.compile(r"[/_]I(\d+)(?:\.[a-z.]+|/[^/]+)$")
VOLUMES = (".nii", ".nii.gz", ".hdr")
COLLECTION = ["image data id", "subject", "description", "acq date"]


def match_scans(download: Download, visits: pd.DataFrame, max_days: int) -> pd.Series:
    """A path or "" for each visit. A scan goes to the nearest visit by date, which takes its best readable level."""
    ledger = download.ledger
    scans = _find_scans(download)

    def without(rows: pd.Series, reason: str) -> pd.DataFrame:
        ledger.drop("scans", scans["path"][rows], reason)
        return scans[~rows]

    scans["level"] = scans["description"].map(_level).astype(float)
    for description, paths in scans["path"][scans["level"].isna()].groupby(scans["description"]):
        ledger.drop("scans", paths, "not an averaged FDG scan", detail=description)
    scans = scans.dropna(subset="level")
    scans = without(~scans["subject"].isin(visits["subject"]), "this person has no visit in the tables")
    dated = visits[["subject", "day"]].dropna().astype({"subject": object}).sort_values("day")
    scans = pd.merge_asof(
        scans.astype({"subject": object, "day": float}).sort_values("day"),
        dated.assign(visit=dated.index, visit_day=dated["day"]),
        on="day",
        by="subject",
        direction="nearest",
    )
    scans["gap"] = (scans["day"] - scans["visit_day"]).abs()
    scans = without(~(scans["gap"] <= max_days), f"no visit within {max_days} days (--max_days)")

    chosen: dict[int, str] = {}
    for scan in scans.sort_values(["level", "gap", "path"]).itertuples():
        if scan.visit in chosen:
            ledger.drop("scans", [scan.path], "this visit has a scan of a preferred level, or a nearer one")
        elif _is_volume(scan.path, ledger):
            chosen[int(scan.visit)] = scan.path
            ledger.count(f"scans used: {LEVELS[int(scan.level)]}", 1)
    return pd.Series([chosen.get(visit, "") for visit in visits.index], visits.index, object)


def _level(description: str) -> int | None:
    """The whole description must be a level's: amyloid and tau scans have the same words after their tracer."""
    plain, *levels = (letters(text).removeprefix("fdg") for text in (description, *LEVELS))
    return levels.index(plain) if plain in levels else None


def _is_volume(path: str, ledger: Ledger) -> bool:
    try:
        if probe_image(path).spatial_dims != 3:
            raise UserError("It is a single slice.")
    except UserError as error:
        ledger.drop("scans", [path], "unreadable", detail=str(error))
        return False
    return True


def _find_scans(download: Download) -> pd.DataFrame:
    """Path, subject, description and day: from the folders' names, or else the image id and a collection table."""
    listed = _read_collections(download)
    scans = []
    unplaced = []
    found_ids = set()
    for folder, names in download.folders.items():
        placed = FOLDER.search(folder)
        paths = [f"{folder}/{name}" for name in names if name.lower().endswith(VOLUMES)]
        if not paths and names and (placed or any(name.lower().endswith(".dcm") for name in names)):
            paths = [folder]
        for path in paths:
            image_id = _image_id([f"{folder}/{name}" for name in names] if path == folder else [path])
            found_ids.add(image_id)
            date = pd.to_datetime(placed[3], format="%Y-%m-%d", errors="coerce") if placed else pd.NaT
            if placed and date is not pd.NaT:
                scans.append((path, placed[1].upper(), placed[2], (date - pd.Timestamp(0)).days))
            elif image_id in listed:
                scans.append((path, *listed[image_id]))
            else:
                unplaced.append(path)
    ledger = download.ledger
    ledger.count("scans found", len(scans) + len(unplaced))
    ledger.drop("scans", unplaced, "neither its folders nor a collection table say whose it is", detail=LAYOUT)
    absent = [f"I{number} of {scan[0]}" for number, scan in listed.items() if number not in found_ids]
    ledger.drop("listed scans", absent, "in the collection table, but no file has its image id")
    return pd.DataFrame(scans, columns=["path", "subject", "description", "day"])


def _image_id(files: list[str]) -> str:
    """The one id in the names of a scan's files or their folder; empty if there is none, or more."""
    ids = {match[1] for file in files if (match := IMAGE_ID.search(file))}
    return ids.pop() if len(ids) == 1 else ""


def _read_collections(download: Download) -> dict[str, tuple[str, str, float]]:
    """Subject, description and day by image id. A collection table has whatever name its user gave the collection."""
    listed = {}
    for path in filter(_is_collection, download.named(r".*\.csv")):
        cells = read_table(path, expected=COLLECTION)[COLLECTION]
        cells["acq date"] = cells["acq date"].str.replace(r"^(\d\d?)/(\d\d?)/(\d{4})$", r"\3-\1-\2", regex=True)
        cells["acq date"] = days(SourceTable(path, cells), "acq date")
        download.ledger.drop("rows", SourceTable(path, cells).places()[cells.isna().any(axis=1)], "a cell is blank")
        for number, subject, description, day in cells.dropna().to_numpy():
            listed[number.upper().removeprefix("I")] = (subject.upper(), description, day)
    return listed


def _is_collection(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4096).lower()
    return b"image data id" in start and b"acq date" in start
