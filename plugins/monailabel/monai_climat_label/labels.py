"""Reading the label that a client sends: a file of grades or a report, or the names of 3D Slicer's segments."""

import re
from pathlib import Path

from monai_climat.errors import UserError
from monai_climat_label.values import MAX_JSON_BYTES, Json, json_object

LABEL_SUFFIXES = (".json", ".txt")


def is_mask(file: Path) -> bool:
    """Whether a submitted file is a viewer's segmentation, and so holds no grade or report."""
    return file.suffix.lower() not in LABEL_SUFFIXES


def read_label_file(file: Path) -> Json:
    """The values in a .json file, or the report in a .txt file."""
    if is_mask(file):
        return {}
    if file.stat().st_size > MAX_JSON_BYTES:
        raise UserError(f"The label file is over the limit of {MAX_JSON_BYTES:,} bytes.")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError("The label file is not UTF-8 text. Save it as that.") from None
    if file.suffix.lower() == ".json":
        return json_object(text, "The label file")
    return {"report": text.strip()}


def read_segment_names(segments: object, columns: list[str]) -> Json:
    """The values that segments are named after. 3D Slicer sends nothing else with a mask.

    >>> read_segment_names([{"name": "attention"}, {"name": "KL 3"}, {"name": "side: left"}], ["kl", "side"])
    {'kl': '3', 'side': 'left'}
    """
    values: Json = {}
    for segment in segments if isinstance(segments, list) else []:
        name = str(segment.get("name", "")) if isinstance(segment, dict) else ""
        found = re.fullmatch(r"\s*(\w+)[\s:=]+(\S.*?)\s*", name, re.DOTALL)
        if not found or found[1].lower() not in columns:
            continue
        column = found[1].lower()
        if values.setdefault(column, found[2]) != found[2]:
            raise UserError(f"Two segments give different values for {column}. Delete one of them.")
    return values
