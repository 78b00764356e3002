"""Reading a table as people save it, and writing one that a spreadsheet opens safely."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.data.problems import Problem, raise_problems
from monai_climat.data.tables.cells import NUMBER, TEXT, as_text, clean, each
from monai_climat.data.tables.files import Rows, column_name, is_excel, read_rows, too_large
from monai_climat.errors import UserError
from monai_climat.files import atomic
from monai_climat.limits import MAX_TABLE_BYTES

UNNAMED = "unnamed: "
MAX_CELLS = MAX_TABLE_BYTES // 8
CELLS_AT_ONCE = 200_000
FORMULA = re.compile(r"['\s]*[=+\-@]")


def read_table(path: str | Path, *, expected: Collection[str]) -> pd.DataFrame:
    """Read a CSV, TSV, gzipped or .xlsx table as text.

    The header is the first row that holds the `expected` columns; it also settles the delimiter or the sheet. Headers
    come in lower case, cells without surrounding spaces, and blanks, `NA` and `.` as NaN. The index is the row number
    that a spreadsheet shows. Blank rows and repeats of the header are no cases.

    Args:
        path: the file.
        expected: the names of columns that the table must have, in any letter case.
    """
    rows = read_rows(Path(path), expected)
    _, header = next(rows)
    names = _names(header, str(path))
    cases = _cases(rows, header, Path(path))
    parts = []
    while part := list(islice(cases, CELLS_AT_ONCE // len(names) + 1)):
        numbers, cells = zip(*part, strict=True)
        cleaned = each(np.array(cells, dtype=object).ravel(), _read_cell).reshape(len(part), len(names))
        parts.append(pd.DataFrame(cleaned, index=numbers, columns=names, dtype=TEXT).dropna(how="all"))
    table = pd.concat(parts) if parts else pd.DataFrame(columns=names, dtype=TEXT)
    return table.drop(columns=[name for name in names if name.startswith(UNNAMED) and table[name].isna().all()])


def as_table(source: pd.DataFrame | Mapping | Iterable[Mapping], *, name: str) -> pd.DataFrame:
    """A frame, or one or several cases in memory, in the form that `read_table` gives. Rows count from 1."""
    if not isinstance(source, pd.DataFrame):
        cases = [source] if isinstance(source, Mapping) else list(source)
        if not all(isinstance(case, Mapping) for case in cases):
            raise UserError(f"Each case in {name} must map column names to values, such as {{'age': 61}}.")
        cells = [dict(zip(_names(case, name), case.values(), strict=True)) for case in cases]
        source = pd.DataFrame(cells, dtype=object)
    columns = {
        column: [clean(as_text(value)) for value in source.iloc[:, position].array]
        for position, column in enumerate(_names(source.columns, name))
    }
    return pd.DataFrame(columns, index=range(1, len(source) + 1), dtype=TEXT)


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write a CSV file atomically. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = frame.copy(deep=False)
    for name in frame.select_dtypes(exclude=["number", "bool", "datetime"]):
        safe[name] = each(frame[name], _inert)
    with atomic(path) as partial:
        safe.rename(columns=_inert).to_csv(partial, index=False, lineterminator="\r\n", encoding="utf-8")


def resolve_paths(column: pd.Series, base: Path) -> pd.Series:
    """Absolute paths for a column of paths relative to the folder `base`, with either slash; "" where blank."""
    folder = os.path.abspath(base)

    def resolve(text: str) -> str:
        return os.path.normpath(os.path.join(folder, text.strip('"').replace("\\", "/"))) if text else ""

    return pd.Series(each(column, resolve, missing=""), index=column.index, name=column.name, dtype=TEXT)


def _names(header: Iterable[object], source: str) -> list[str]:
    names = [column_name(_read_text(str(cell))) or f"{UNNAMED}{position}" for position, cell in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{source} has more than one column '{repeated[0]}'. Rename or remove all but one.")
    return names


def _cases(rows: Rows, header: list[str], path: Path) -> Iterator[tuple[int, list[str]]]:
    """The rows at the header's width. A text row with fewer cells may have lost one, so it earns a warning."""
    width = len(header)
    named = max(position for position, name in enumerate(header, start=1) if name.strip())
    short_rows = []
    all_one_longer = True
    for number, cells in rows:
        if number * width > MAX_CELLS:
            raise too_large(path, f"{MAX_CELLS:,} cells")
        all_one_longer &= len(cells) == width + 1 or not cells
        if len(cells) != width:
            if extra := [cell for cell in cells[width:] if cell.strip()]:
                raise _beyond_header(f"{path}, row {number}", extra[0], width, row_names=all_one_longer)
            if not any(cell.strip() for cell in cells):
                continue
            if len(cells) < named and not is_excel(path):
                short_rows.append(number)
            cells = cells[:width] + [""] * (width - len(cells))
        if cells != header:
            yield number, cells
    message = "the row has fewer cells than the header, so its last columns count as blank."
    remedy = "Check that no cell is left out and that the file is complete."
    raise_problems(Problem(str(path), number, message=message, remedy=remedy, fatal=False) for number in short_rows)


def _beyond_header(place: str, value: str, width: int, *, row_names: bool) -> UserError:
    remedy = "Put quotation marks around any cell that holds the delimiter (a decimal comma too), or name the column."
    if row_names:
        remedy = f"If R's write.table put row names before each row, save it with row.names = FALSE. If not: {remedy}"
    return UserError(f"{place}: the value {value[:60]!r} lies beyond the header's {width} columns. {remedy}")


def _inert(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) and not NUMBER.fullmatch(value) else value


def _read_text(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def _read_cell(text: str) -> str | None:
    return clean(_read_text(text).replace("\r\n", "\n"))
