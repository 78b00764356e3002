"""What the importers of chest X-ray collections share."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from monai_climat import limits
from monai_climat.data.imported import Imported, Ledger
from monai_climat.errors import UserError


def find_file(folder: Path, *patterns: str) -> Path | None:
    """The shallowest match within three levels. The images' own folders, which are huge, lie deeper or hold files."""
    matches = (sorted(folder.glob("*/" * depth + pattern)) for depth in range(3) for pattern in patterns)
    return next((paths[0] for paths in matches if paths), None)


def unknown_layout(source: Path, wanted: str) -> UserError:
    """The error for a source without the wanted files."""
    names = sorted(path.name for path in source.iterdir()) if source.is_dir() else [source.name]
    found = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "") or "nothing"
    return UserError(f"Looked in {source} for {wanted}, and found {found}. Give the folder of the download.")


def close_studies(ledger: Ledger, rows: pd.DataFrame, studies: Iterable[str], *, section: str = "auto") -> Imported:
    """Drop what cannot be used from a row for each image, and account for every one of `studies`.

    When no image at all is on disk, only the reports were downloaded: the rows stay, with the paths to be filled.
    """
    studies = list(dict.fromkeys(studies))
    ledger.count("studies found", len(studies))
    listed = set(rows["study"])
    ledger.drop("studies", [study for study in studies if study not in listed], "no image is listed")
    length = rows["report"].str.len()
    empty = "the report is empty" if section in ("auto", "both") else f"the report has no {section}"
    too_long = f"the report is over {limits.MAX_REPORT_CHARACTERS:,} characters"
    ledger.drop("studies", rows["study"][length.isna()].unique(), "no report")
    ledger.drop("studies", rows["study"][length == 0].unique(), empty)
    ledger.drop("studies", rows["study"][length > limits.MAX_REPORT_CHARACTERS].unique(), too_long)
    rows = rows[length.between(1, limits.MAX_REPORT_CHARACTERS).to_numpy(bool)]

    on_disk = rows["image"].map(os.path.isfile).to_numpy(bool)
    if on_disk.any():
        ledger.drop("images", rows["image"][~on_disk], "the file is missing")
        kept = set(rows["study"][on_disk])
        ledger.drop("studies", [study for study in rows["study"].unique() if study not in kept], "no image file")
        rows = rows[on_disk]
    else:
        ledger.count("images not found: put them where the table says, or import again with --images", len(rows))
    ledger.count("studies kept", rows["study"].nunique())
    ledger.count("images kept", len(rows))
    return ledger.close(rows.sort_values(["subject", "study", "image"], ignore_index=True), name="studies.csv")
