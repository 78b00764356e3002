"""R2Gen's annotation.json, which carries the split that most papers use for IU X-Ray and MIMIC-CXR."""

import re
from pathlib import Path

import pandas as pd

from monai_climat.apps.importers.study_rows import close_studies, find_file, unknown_layout
from monai_climat.data.imported import Imported, Ledger
from monai_climat.data.tables.table import resolve_paths
from monai_climat.errors import UserError
from monai_climat.files import read_json

SPLITS = ("train", "val", "test")


def import_r2gen(source: Path, output_dir: Path, *, images: Path | None = None) -> Imported:
    """Import R2Gen's annotation.

    Args:
        source: annotation.json, or a folder that holds it.
        output_dir: not used, since the images stay where they are.
        images: the folder that the annotation's paths start from. By default it is `images`, beside the annotation.
    """
    path = source if source.is_file() else find_file(source, "annotation.json")
    if path is None:
        raise unknown_layout(source, "annotation.json")
    entries = read_annotation(path)
    rows = entries.explode("image", ignore_index=True).dropna(subset="image").drop_duplicates()
    rows["image"] = resolve_paths(rows["image"], images or path.parent / "images")
    return close_studies(Ledger(), rows, entries["study"])


def read_annotation(path: Path) -> pd.DataFrame:
    """A row for each entry: subject, study, image (a list), report and split."""
    try:
        annotation = read_json(path)
        rows = [_row(entry, split) for split in SPLITS for entry in annotation[split]]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is not an R2Gen annotation ({type(error).__name__}: {error}). It must be JSON with the lists "
            "train, val and test, whose entries have an id, a report and an image_path."
        ) from None
    return pd.DataFrame(rows, columns=["subject", "study", "image", "report", "split"], dtype=object)


def _row(entry: dict, split: str) -> tuple[str, str, list[str], str, str]:
    """MIMIC's entries are images, with their subject and study. IU's are studies, each of another person."""
    name = str(entry["id"])
    iu_study = re.match(r"CXR(\d+)_", name)
    study = str(entry.get("study_id", iu_study[1] if iu_study else name))
    paths = entry["image_path"]
    images = [paths] if isinstance(paths, str) else [str(path) for path in paths]
    return str(entry.get("subject_id", study)), study, images, " ".join((entry["report"] or "").split()), split
