"""ADNI's table names, and the meaning of their cells, in ADNIMERGE's terms."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.apps.importers.download import Download
from monai_climat.apps.importers.source_table import SourceTable
from monai_climat.data.cohort.dates import read_days
from monai_climat.data.imported import Ledger
from monai_climat.data.problems import raise_problems
from monai_climat.data.tables.cells import NUMBER, TEXT, each, label, plain_numbers, why_no_number
from monai_climat.data.tables.files import MissingColumnError
from monai_climat.data.tables.table import read_table
from monai_climat.errors import UserError

MRI = ["hippocampus", "wholebrain", "entorhinal", "fusiform", "midtemp", "icv"]
RAVLT = ["ravlt_immediate", "ravlt_learning", "ravlt_forgetting", "ravlt_perc_forgetting"]
ECOG_DOMAINS = ["mem", "lang", "visspat", "plan", "organ", "divatt", "total"]
ECOG = [f"ecog{who}{domain}" for who in ("pt", "sp") for domain in ECOG_DOMAINS]
FLUID = ["abeta", "tau", "ptau"]
NUMBERS = ["pteducat", "apoe4", *MRI, "cdrsb", "adas11", "mmse", "moca", "faq", *RAVLT, *ECOG, *FLUID]
SIGNED = RAVLT[1:]  # differences, in which -1 and -4 are values

CATEGORIES = {  # in the order of the separate tables' codes, from 1
    "ptgender": ["Male", "Female"],
    "ptmarry": ["Married", "Widowed", "Divorced", "Never married", "Unknown"],
    "ptraccat": ["Am Indian/Alaskan", "Asian", "Hawaiian/Other PI", "Black", "White", "More than one", "Unknown"],
    "ptethcat": ["Hisp/Latino", "Not Hisp/Latino", "Unknown"],
}
VARIABLES = [*CATEGORIES, *NUMBERS]

DIAGNOSES = {"1": "CN", "cn": "CN", "nl": "CN", "2": "MCI", "mci": "MCI", "3": "AD", "ad": "AD", "dementia": "AD"}
# DXCHANGE of ADNI GO and 2, as the code of the current diagnosis: 4 is "NL to MCI", 9 is "dementia to NL".
CHANGES = {"4": "2", "5": "3", "6": "3", "7": "1", "8": "2", "9": "1"}
MISSING_CODES = ("-1", "-4", "unknown")


def find_table(download: Download, name: str) -> Path | None:
    """The newest of the files like `NAME.csv` and `All_Subjects_NAME_01Jan2025.csv`."""
    release = r"(?:_\d\d_\d\d_\d\d)?"
    downloaded = r"(?:(?:_downloaded)?_(\d{1,2}[a-z]{3}\d{4}|[\d_-]{8,10}))?"
    copies = download.named(rf"(?:.*_)?{name}{release}{downloaded}(?: ?\(\d\))?\.(?:csv|xlsx)")

    def newest_first(path: Path) -> int:
        for form in ("%d%b%Y", "%Y%m%d"):
            with suppress(ValueError):
                return -datetime.strptime(re.sub("[_-]", "", copies[path][1] or ""), form).toordinal()
        return 0

    return download.best_copy(copies, newest_first)


def read_adni_table(
    path: Path, expected: list[str], wanted: Collection[str], ledger: Ledger, ptids: Mapping[str, str] | None = None
) -> SourceTable:
    """Some columns of a table, however R or TADPOLE names them, for the rows whose person is known.

    Args:
        path: the table.
        expected: the columns that it must have.
        wanted: further columns, which it may lack.
        ledger: where rows without a person are recorded.
        ptids: the PTID of each RID, with which a table needs no PTID of its own.
    """
    try:
        cells = read_table(path, expected=["ptid", *expected])
    except MissingColumnError:
        if not ptids:
            raise
        cells = read_table(path, expected=["rid", *expected])
        cells["ptid"] = pd.Series(each(cells["rid"], lambda rid: ptids.get(label(rid))), cells.index, TEXT)
    known = {letters(name): name for name in ("ptid", *expected, *wanted)}
    plain = {name: letters(name.removesuffix("_upennbiomk9_04_19_17")) for name in cells}
    names = {name: known[plain[name]] for name in cells if plain[name] in known}
    cells = cells[list(names)].rename(columns=names)
    cells = cells.loc[:, ~cells.columns.duplicated()]
    table = SourceTable(path, plain_numbers(cells, [name for name in cells if "date" not in name]))
    ledger.count(f"rows found in {path.name}", len(cells))
    table.cells["ptid"] = table.convert("ptid", _subject, dtype=object)
    ledger.drop("rows", table.places()[table.cells["ptid"].isna()], "the PTID is blank, or the RID is not in DXSUM")
    return SourceTable(path, table.cells.dropna(subset="ptid"))


def letters(text: str) -> str:
    """A name without the spaces, dots, commas and underscores that vary between ADNI's files."""
    return re.sub(r"[\W_]", "", text).lower()


def numbers(table: SourceTable, column: str) -> pd.Series:
    """A column as numbers, NaN for a missing code. A censored value such as `>1700` is its limit."""

    def parse(text: str) -> float:
        if label(text) == "unknown" or (label(text) in MISSING_CODES and column not in SIGNED):
            return np.nan
        number = text.lstrip("<>= ") if column.startswith(tuple(FLUID)) else text
        if not NUMBER.fullmatch(number):
            raise UserError(f"{text[:60]!r}: {why_no_number(text)} Correct it, or leave the cell blank.")
        return float(number)

    return table.convert(column, parse)


def categories(table: SourceTable, column: str) -> pd.Series:
    """ADNIMERGE's words for words and codes alike. One that it does not have stays a category of its own."""
    words = CATEGORIES[column]
    known = {label(word): word for word in words} | {str(code): word for code, word in enumerate(words, start=1)}

    def parse(text: str) -> str | None:
        word = known.get(label(text), f"code {label(text)}" if NUMBER.fullmatch(text) else text)
        if column == "ptraccat" and "|" in text:
            return "More than one"
        return None if word == "Unknown" or label(text) in MISSING_CODES else word

    return table.convert(column, parse, dtype=object)


def diagnoses(table: SourceTable, column: str, ledger: Ledger) -> pd.Series:
    """CN, MCI or AD. Of a transition such as `NL to MCI`, the state after "to" is the current one."""
    states = table.convert(column, lambda text: label(text).rpartition(" to ")[2], dtype=object)
    if column == "dxchange":
        states = states.replace(CHANGES)
    unknown = states.notna() & ~states.isin([*DIAGNOSES, *MISSING_CODES])
    for value, places in table.places()[unknown].groupby(table.cells[column][unknown]):
        ledger.drop("diagnoses", places, f"{value[:40]!r} is not CN, NL, MCI, Dementia, AD, 1, 2 or 3")
    return states.map(DIAGNOSES).astype(object)


def days(table: SourceTable, column: str) -> pd.Series:
    """Dates as days since 1970."""
    dates = table.convert(column, lambda text: None if text in MISSING_CODES else text, dtype=object)
    if dates.isna().all():
        return dates.astype(float)
    values, problems = read_days(pd.DataFrame({column: dates, "row": dates.index}), str(table.path), column)
    raise_problems(problems)
    return pd.Series(values, dates.index)


def _subject(text: str) -> str:
    if not re.fullmatch(r"[0-9]{3}_S_[0-9]{4,}", text.upper()):
        raise UserError(f"looked for an id like 002_S_0295, but found {text[:60]!r}. Correct it.")
    return text.upper()
