"""What the text of a cell means: missing, a number, or a label that may be spelled in several ways."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

TEXT = pd.StringDtype("python", na_value=np.nan)
MISSING = frozenset({"", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "#null!"})
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)

Cell = TypeVar("Cell")

# Stata's and SAS's special missing values, perhaps with a label, and REDCap's missing data codes.
_MISSING_CODE = re.compile(r"\.[a-z_]?([.:] .*)?|unk|nask|asku|navu", re.IGNORECASE)
# REDCap's other codes could be real categories, so they count only among numbers.
_MISSING_NUMBER = re.compile(r"ni|nav|msk|inv|np", re.IGNORECASE)
_BEYOND_LIMIT = re.compile(r"[<>≤≥]=? ?[\d.,]+")
# A code with its value label, as statistics programs export it: "2: mild", "2. mild", "[2] mild" or "mild (2)".
_CODE = r"(?P<code>-?\d+(?:\.\d+)?)"
_LABELLED = (
    re.compile(rf"[\[(]?{_CODE}(?: ?[\]):.,=–-] ?| )(?P<words>[^\W\d].*)"),
    re.compile(rf"(?P<words>[^\W\d].*) \({_CODE}\)"),
)
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{0} '’\u00a0\u202f]\d{{3}})+"
_STYLES = {
    ".": re.compile(rf"({_GROUPED.format(',')}|[+-]?\d*)(?:\.(\d*))?([eE][+-]?\d{{1,3}})?", re.ASCII),
    ",": re.compile(rf"({_GROUPED.format('.')}|[+-]?\d*)(?:,(\d*))?([eE][+-]?\d{{1,3}})?", re.ASCII),
}


def as_text(value: object) -> str:
    """A value from Python or Excel as it would be typed; empty where it is missing."""
    if isinstance(value, str):
        return value
    if value is None or pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    return str(value)


def clean(text: str) -> str | None:
    """A cell without its surrounding spaces; None where it stands for a missing value."""
    text = text.strip()
    if not text.isascii():
        text = text.strip("\u200b\ufeff").strip()
    return None if text.lower() in MISSING else text


def each(
    column: Collection[Cell | None],
    function: Callable[[Cell], object],
    *,
    missing: object = None,
    dtype: DTypeLike = object,
) -> np.ndarray:
    """Apply a function once to each distinct cell of a column, and give `missing` for the blank ones."""
    codes, distinct = pd.factorize(np.asarray(column, dtype=object))
    return np.array([*map(function, distinct), missing], dtype=dtype)[codes]


def without_missing_codes(column: pd.Series) -> pd.Series:
    """A column in which the codes for "missing" of Stata, SAS and REDCap, such as `.a` and `UNK`, are blank."""
    words = [cell for cell in column.dropna().unique() if not NUMBER.fullmatch(cell)]
    codes = list(filter(_MISSING_CODE.fullmatch, words))
    if len(words) < column.nunique() and all(word in codes or _MISSING_NUMBER.fullmatch(word) for word in words):
        codes = words
    return column.mask(column.isin(codes))


def holds_numbers(column: pd.Series) -> bool:
    """Whether a column is one of numbers, so that any words in it are more likely mistakes than categories."""
    counts = column.value_counts()
    numeric = np.array([bool(NUMBER.fullmatch(cell)) or len(_readings(cell)) > 1 for cell in counts.index], dtype=bool)
    if numeric.any() and any(map(_BEYOND_LIMIT.fullmatch, counts.index)):
        return True
    return bool(2 * counts[numeric].sum() >= counts.sum() or numeric.sum() > min(10, 2 * (~numeric).sum()))


def to_number(text: str) -> float:
    """The value of a number written with a decimal point; NaN for any other text, or beyond float32."""
    number = float(text) if NUMBER.fullmatch(text) else np.nan
    return number if abs(number) < 3e38 else np.nan


def to_numbers(column: Collection[str | None]) -> np.ndarray:
    """A column of text as float64, NaN where it is blank or no number. See `plain_numbers` for decimal commas."""
    return each(column, to_number, missing=np.nan, dtype=np.float64)


def fold_case(text: str) -> str:
    """The form in which ids are compared: letter case and spacing do not count, but `007` is not `7`."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def label(text: str) -> str:
    """The form in which grades and categories are compared: `2.0` is `2`, and `Sévère ` is `sévère`."""
    if NUMBER.fullmatch(text):
        return f"{float(text) + 0.0:.15g}"
    return fold_case(text)


def code_and_words(name: str) -> tuple[float, str]:
    """A grade's number and its words, such as (2.0, "mild") for `2: mild`. The number is NaN if it has none."""
    if NUMBER.fullmatch(name):
        return float(name), ""
    for pattern in _LABELLED:
        if match := pattern.fullmatch(name):
            return float(match["code"]), match["words"]
    return np.nan, name


def positions(column: Collection[str | None], names: Sequence[str]) -> np.ndarray:
    """The position of each cell among these grades or categories. A blank or unknown cell is -1."""
    index = {label(name): position for position, name in enumerate(names)}
    return each(column, lambda text: index.get(label(text), -1), missing=-1, dtype=np.int64)


def usual_spellings(column: pd.Series) -> dict[str, str]:
    """For each label in a column, its most frequent spelling, whatever the order of the rows."""
    counts = column.value_counts().to_dict()
    rarest_first = sorted(counts, key=lambda text: (counts[text], text))
    return {label(text): label(text) if NUMBER.fullmatch(text) else text for text in rarest_first}


def why_no_number(text: str) -> str:
    """The cause, for a message about a cell that should be a number."""
    if len(_readings(text)) > 1:
        return "the comma is ambiguous: it may mark decimals or thousands."
    return "this is not a number."


def plain_numbers(table: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """Rewrite the numbers in these columns with a decimal point and no thousands separator.

    `1,234` has two readings. The other cells of its column decide, or else those of the table; where they do not,
    it stays as it is and so is no number.
    """
    distinct = {name: table[name].dropna().unique().tolist() for name in columns}
    marks = {name: _decimal_marks(cells) for name, cells in distinct.items()}
    everywhere = set().union(*marks.values())
    table = table.copy(deep=False)
    for name, cells in distinct.items():
        own = marks[name] or everywhere
        changes = {cell: new for cell in cells if (new := _plain(cell, own)) != cell}
        if changes:
            table[name] = table[name].map(changes).fillna(table[name]).astype(TEXT)
    return table


def _readings(text: str) -> dict[str, str]:
    """For each decimal mark with which the text is a number, that number in plain form."""
    text = text.replace("\u2212", "-")
    found = {}
    for mark, style in _STYLES.items():
        if match := style.fullmatch(text):
            whole, fraction, exponent = match.groups()
            plain = re.sub(r"[^\d+-]", "", whole) + (f".{fraction}" if fraction else "") + (exponent or "")
            if NUMBER.fullmatch(plain):
                found[mark] = plain
    return found


def _decimal_marks(cells: list[str]) -> set[str]:
    """The decimal marks that these cells prove to be in use."""
    return {mark for mark in _STYLES if any(mark in cell and set(_readings(cell)) == {mark} for cell in cells)}


def _plain(text: str, marks: set[str]) -> str:
    """A cell as a plain number if it has one reading with these decimal marks, and otherwise unchanged."""
    if "," not in marks and NUMBER.fullmatch(text):
        return text
    readings = _readings(text)
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    return readings[next(iter(marks))] if readings and len(marks) == 1 else text
