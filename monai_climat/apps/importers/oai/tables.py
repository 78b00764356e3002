"""Finding OAI's tables, and reading the few columns that are needed from their text or SAS files."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from monai_climat import limits
from monai_climat.apps.importers.download import Download
from monai_climat.apps.importers.oai.cells import parse_id
from monai_climat.apps.importers.source_table import SourceTable, unknown_columns
from monai_climat.data.tables.cells import TEXT, as_text, clean, each, plain_numbers
from monai_climat.data.tables.files import HEADER_ROWS
from monai_climat.data.tables.table import read_table
from monai_climat.errors import UserError

KNEE = ["subject", "side"]
VISIT = [*KNEE, "months"]
SUFFIXES = (".txt", ".sas7bdat", ".csv", ".xlsx")  # in order of preference


def months_of(code: int) -> int:
    """The month of a visit code: 0, 12, 18, 24, 30, 36, and then yearly."""
    return (0, 12, 18, 24, 30, 36)[code] if code < 6 else 12 * (code - 2)


@dataclass(frozen=True)
class Tables:
    """The files to read; `readings` and `clinical` by visit code."""

    readings: dict[int, Path]
    clinical: dict[int, Path]
    enrollees: Path | None
    outcomes: Path | None


def find_tables(download: Download) -> Tables:
    """Choose one copy of each table, and record those that are absent. Only the readings are required."""
    suffix = rf"\.(?:{'|'.join(suffix[1:] for suffix in SUFFIXES)})"

    def numbered(name: str) -> dict[int, Path]:
        copies = defaultdict(list)
        for path, match in download.named(name + suffix).items():
            copies[int(match[1] or 0)].append(path)
        best = {code: download.best_copy(copies[code], _preference) for code in sorted(copies)}
        return {code: path for code, path in best.items() if path}

    readings = numbered(r"kxr_sq_bu(\d\d)")
    clinical = numbered(r"allclinical(\d\d)")
    if not readings:
        raise download.unknown_layout(
            "the readings kxr_sq_bu00.txt, kxr_sq_bu01.txt and so on (or .sas7bdat)",
            "Give the unzipped folder of OAI's tables, and any other folder of films with --images.",
        )
    tables = Tables(readings, clinical, numbered("enrollees()").get(0), numbered("outcomes(99)").get(99))
    drop = download.ledger.drop
    drop("files", map(str, download.named(r"kxr_sq_rel_bu.*")), "re-reads for reliability are not labels")
    absent = [f"AllClinical{code:02}" for code in sorted({0, *readings}) if code not in clinical]
    drop("tables", absent, "AllClinical not found, so this visit's variables are blank")
    if not tables.enrollees:
        drop("tables", ["Enrollees"], "Enrollees not found, so site and sex are blank")
    if not tables.outcomes:
        drop("tables", ["Outcomes99"], "Outcomes99 not found, so only .P marks a replacement")
    return tables


def _preference(path: Path) -> int:
    return SUFFIXES.index(path.suffix.lower())


def read_oai_table(path: Path, *, required: list[str], optional: list[str]) -> SourceTable:
    """The column `id` and those named, in lower case. At least one of the optional ones must be there."""
    if path.stat().st_size > limits.MAX_TABLE_BYTES:
        raise UserError(f"{path} is over the limit of {limits.MAX_TABLE_BYTES:,} bytes. Use OAI's own table.")
    wanted = ["id", *required, *optional]
    read = _read_sas if path.suffix.lower() == ".sas7bdat" else _read_text
    header, cells = read(path, wanted)
    missing = [column for column in ("id", *required) if column not in cells]
    if missing or (optional and not set(optional) & set(cells)):
        raise unknown_columns(path, missing or optional, header)
    cells = cells.dropna(how="all")
    if cells["id"].isna().any():
        raise UserError(f"{path}, row {cells['id'].isna().idxmax()}: the ID is blank. Fill it in, or remove the row.")
    table = SourceTable(path, plain_numbers(cells, cells.columns))
    table.cells["id"] = table.convert("id", parse_id, dtype=object)
    return table


def read_person_table(path: Path, *, required: list[str], optional: list[str]) -> SourceTable:
    """A table with a row for each person. Repeated rows must agree."""
    cells = read_oai_table(path, required=required, optional=optional).cells.drop_duplicates()
    repeats = cells["id"][cells["id"].duplicated()]
    if len(repeats):
        raise UserError(
            f"{path}, row {repeats.index[0]}: ID {repeats.iloc[0]} has an earlier row that differs. Keep one."
        )
    return SourceTable(path, cells)


def _read_text(path: Path, wanted: list[str]) -> tuple[list[str], pd.DataFrame]:
    """OAI's own text is unquoted and its comments are not always UTF-8. Any other table was saved by its user."""
    rows = {}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = list(islice(file, HEADER_ROWS)) or [""]
        headers = [[name.strip().lower() for name in line.split("|")] for line in head]
        start = next((number for number, names in enumerate(headers) if "id" in names), 0)
        header_line = head[start]
        header = headers[start]
        if len(header) == 1 or '"' in header_line:
            table = read_table(path, expected=["id"])
            return list(table), table[table.columns.intersection(wanted)]
        if repeated := [name for name in wanted if header.count(name) > 1]:
            raise UserError(f"{path} has more than one column {repeated[0].upper()}. Remove all but one.")
        places = {name: header.index(name) for name in wanted if name in header}
        named = len(header) if header[-1] else len(header) - 1  # The header may end in a delimiter.
        for number, line in enumerate(chain(head[start + 1 :], file), start=start + 2):
            cells = line.split("|")
            if not line.strip("| \t\n\x1a") or line == header_line:
                continue
            if len(cells) < named or "".join(cells[len(header) :]).strip():
                raise UserError(
                    f"{path}, row {number}: {len(cells)} cells under a header of {len(header)}, so the file is cut "
                    "short or a cell holds a '|'. Download it again, or correct the row."
                )
            rows[number] = [clean(cells[place]) for place in places.values()]
    return header, pd.DataFrame(list(rows.values()), list(rows), list(places), dtype=TEXT)


def _read_sas(path: Path, wanted: list[str]) -> tuple[list[str], pd.DataFrame]:
    """Cells as the text files write them. pandas' reader would lose the letter of a missing code, and with it `.P`."""
    import pyreadstat

    try:
        _, about = pyreadstat.read_sas7bdat(path, metadataonly=True, encoding="latin1")
        names = [name for name in about.column_names if name.lower() in wanted]
        columns, _ = pyreadstat.read_sas7bdat(
            path, usecols=names or None, user_missing=True, encoding="latin1", output_format="dict"
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise UserError(f"{path} cannot be read as a SAS table ({error}). Download it again.") from error
    cells = {}
    for name in names:
        dot = "" if about.readstat_variable_types[name] == "string" else "."
        texts = [dot + value if isinstance(value, str) else as_text(value) for value in columns[name]]
        cells[name.lower()] = each(texts, clean)
    table = pd.DataFrame(cells, dtype=TEXT)
    return about.column_names, table.set_axis(table.index + 1)
