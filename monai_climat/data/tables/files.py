"""The rows of a CSV or Excel file as lists of text, from the header on, within the size limits."""

import csv
import gzip
import io
import unicodedata
import zipfile
import zlib
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING

from monai_climat import limits
from monai_climat.data.tables.cells import as_text
from monai_climat.errors import UserError

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet.worksheet import Worksheet

UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".sav", ".dta", ".sas7bdat", ".xpt", ".rds", ".rdata", ".parquet")
DELIMITERS = ",;\t|"
HEADER_ROWS = 100
MAX_LINE_BYTES = 4 * 1024**2

Rows = Generator[tuple[int, list[str]], None, None]


class MissingColumnError(UserError):
    """No header with the expected columns was found."""


def column_name(header: object) -> str:
    """A header as it is compared: lower case, with single spaces and composed accents."""
    return " ".join(unicodedata.normalize("NFC", str(header)).replace("\ufeff", "").lower().split())


def is_excel(path: Path) -> bool:
    """Whether a table is read as a workbook."""
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read_rows(path: Path, expected: Collection[str]) -> Rows:
    """Yield (row number, cells), the header first. The header is the first row that holds the expected columns."""
    if not path.is_file():
        reason = "is a folder" if path.is_dir() else "does not exist"
        raise UserError(f"The table {path} {reason}. Give the path of a .csv or .xlsx file.")
    if path.suffix.lower() in UNREADABLE:
        raise UserError(f"{path}: {path.suffix} files cannot be read. Save the table as .xlsx or as CSV UTF-8.")
    wanted = {column_name(name) for name in expected}
    read = _excel_rows if is_excel(path) else _text_rows
    try:
        yield from read(path, wanted)
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20].decode("ascii", "replace")
        raise UserError(
            f"{path} is not UTF-8 text (near {near!r}). Save it as 'CSV UTF-8' or as .xlsx, which keep accents."
        ) from None
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is damaged or not a {path.suffix} file ({error}). Save or copy it again.") from None


def too_large(path: Path, amount: str) -> UserError:
    """The error for a table that is over a limit."""
    return UserError(f"{path} holds more than {amount}, which is the limit. Keep only the rows and columns you need.")


def _text_rows(path: Path, wanted: set[str]) -> Rows:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as binary:
        lines = _count_lines(path, binary)
        binary.seek(0)
        file = io.TextIOWrapper(binary, encoding="utf-8-sig", newline="")
        head = list(islice(file, HEADER_ROWS))
        readings = {mark: [next(_split(path, [line], mark, strict=False)) for line in head] for mark in DELIMITERS}
        found = _headers(path, readings, wanted)
        delimiter = min(found, key=lambda mark: (found[mark], -len(readings[mark][found[mark]])))
        start = found[delimiter]

        def records() -> Iterator[list[str]]:
            file.seek(0)
            return _split(path, islice(file, start, None), delimiter, first=start + 1)

        if lines > limits.MAX_ROWS and any(True for _ in islice(records(), limits.MAX_ROWS + 1, None)):
            raise too_large(path, f"{limits.MAX_ROWS:,} rows")
        yield from enumerate(records(), start + 1)


def _count_lines(path: Path, file: IO[bytes] | gzip.GzipFile) -> int:
    """Count the lines without keeping them, and refuse a file that would not fit in memory."""
    size = 0
    lines = 0
    while block := file.read(MAX_LINE_BYTES):
        ends = max(block.count(b"\n"), block.count(b"\r"))
        size += len(block)
        lines += ends
        if size > limits.MAX_TABLE_BYTES:
            raise too_large(path, f"{limits.MAX_TABLE_BYTES:,} bytes")
        if not ends and len(block) == MAX_LINE_BYTES:
            raise too_large(path, f"{MAX_LINE_BYTES:,} bytes in one line")
    return lines


def _split(
    path: Path, lines: Iterable[str], delimiter: str, *, strict: bool = True, first: int = 1
) -> Iterator[list[str]]:
    done = 0
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict):
            yield row
            done += 1
    except csv.Error as error:
        raise UserError(
            f"{path}, row {first + done}: a quotation mark is not closed where the cell ends, or the cell is too long "
            f"({error}). Correct the quotation marks, or save the table as .xlsx."
        ) from None


def _headers(path: Path, readings: dict[str, list[list[str]]], wanted: set[str]) -> dict[str, int]:
    """For each way to read the file (a delimiter, or a sheet) that shows the header, the header's position."""
    found: dict[str, int] = {}
    nearest: list[str] = []
    for key, rows in readings.items():
        for position, row in enumerate(rows):
            names = [name for cell in row if (name := column_name(cell))]
            if names and wanted <= set(names):
                found[key] = position
                break
            nearest = max(nearest, names, key=lambda names: (len(wanted.intersection(names)), len(names)))
    if found:
        return found
    if not nearest:
        raise UserError(f"{path} is empty. It needs a header row, then one row for each case.")
    if len(nearest) == 1 and wanted <= set(nearest[0].replace('"', " ").split()):
        raise UserError(
            f"{path}: its columns are separated by spaces, as R's write.table does by default. "
            "Save it as CSV, in R with write.csv(table, file, row.names = FALSE)."
        )
    missing = ", ".join(f"'{name}'" for name in sorted(wanted.difference(nearest)))
    raise MissingColumnError(
        f"{path} has no column {missing}. Its header seems to be: {', '.join(nearest)[:300]!r}. "
        "Rename or add the column."
    )


def _excel_rows(path: Path, wanted: set[str]) -> Rows:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.MAX_TABLE_BYTES:
            raise too_large(path, f"{limits.MAX_TABLE_BYTES:,} bytes")
    try:
        with (
            closing(openpyxl.load_workbook(path, read_only=True)) as book,
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as results,
        ):
            titles = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
            heads = {title: list(islice(_sheet_rows(book[title], results[title]), HEADER_ROWS)) for title in titles}
            found = _headers(path, heads, wanted)
            if len(found) > 1:
                raise UserError(
                    f"{path}: the sheets {list(found)} could each be the table. Keep one, or save it as CSV."
                )
            ((title, start),) = found.items()
            for number, row in enumerate(islice(_sheet_rows(book[title], results[title]), start, None)):
                if number > limits.MAX_ROWS:
                    raise too_large(path, f"{limits.MAX_ROWS:,} rows")
                yield start + 1 + number, row
    except (UserError, MemoryError):
        raise
    except Exception as error:  # On a damaged workbook openpyxl raises errors of every type.
        raise zipfile.BadZipFile(" ".join(str(error).split())[:200]) from error


def _sheet_rows(sheet: "Worksheet", results: "Worksheet") -> Iterator[list[str]]:
    """A sheet's rows. The results of formulas are read from the first formula on; one never calculated stays text."""
    for view in (sheet, results):
        view.reset_dimensions()  # Some programs state a wrong size, which would cut the table short.
    calculated = None
    for number, row in enumerate(sheet.iter_rows()):
        if calculated is None and any(cell.data_type == "f" for cell in row):
            calculated = islice(results.iter_rows(), number, None)
        if calculated is not None:
            pairs = zip(row, next(calculated), strict=True)
            row = [cell if result.value is None and result.data_type == "n" else result for cell, result in pairs]
        yield [_shown(cell) for cell in row]


def _shown(cell: "ReadOnlyCell") -> str:
    """A cell as text. The number 7 in the format 000 is the id 007."""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return as_text(cell.value)
