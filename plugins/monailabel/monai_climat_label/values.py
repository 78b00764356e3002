"""The values that clients send and tables hold, and how a client's JSON is read."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import pandas as pd

from monai_climat.data.cohort.identifiers import SIDES
from monai_climat.errors import UserError

Cell: TypeAlias = str | float | None
Values: TypeAlias = dict[str, Cell]
"""The cells of one visit or study by column name. None is a value that is not known."""
Json: TypeAlias = dict[str, Any]
"""A request or an answer, as MONAI Label passes it."""

MAX_JSON_BYTES = 1024**2
SIDE_NAMES = {"L": "left", "R": "right"}


def json_object(text: str | bytes, what: str) -> Json:
    """Parse a client's JSON object. `what` names it in a refusal."""
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
        json.dumps(value, ensure_ascii=False).encode()  # refuses half of a surrogate pair, which no file could hold
    except (ValueError, RecursionError) as error:
        raise UserError(f"{what} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise UserError(f'{what} must be a JSON object, such as {{"age": 61}}.')
    return value


def _finite(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError(f"{text} is no number; write null for a value that is not known")
    return float(text)


def entered(params: Json, names: list[str]) -> Values:
    """The cells called `names` among a client's parameters.

    An empty text is a field that was left alone, as 3D Slicer sends it. A null says that the value is not known.
    """
    cells: Values = {}
    for key, cell in params.items():
        name = key.strip().lower()
        if name not in names or cell == "":
            continue
        if isinstance(cell, dict | list):
            raise UserError(f"'{name}' must be one number or text.")
        cells[name] = _side(cell) if name == "side" else cell
    return cells


def _side(cell: Cell) -> Cell:
    if cell is None:
        return None
    for side, spellings in SIDES.items():
        if str(cell).strip().lower() in spellings:
            return side
    raise UserError(f"'{cell}' is not a side. Give L or R.")


def without_nulls(values: Mapping[str, Cell]) -> Values:
    """The cells that are known."""
    return {name: cell for name, cell in values.items() if cell is not None}


def table_rows(table: pd.DataFrame) -> list[Values]:
    """A table's rows, with None for each missing cell, so that JSON can carry them."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def fingerprint(*parts: object) -> str:
    """A digest of JSON values. It names the label files, so it must never change."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(json.dumps(part, sort_keys=True, default=str).encode())
    return hasher.hexdigest()
