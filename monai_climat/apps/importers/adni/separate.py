"""The separate tables of newer downloads, joined on person and visit, with ADNIMERGE's variables derived from them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.apps.importers.adni.columns import (
    CATEGORIES,
    MISSING_CODES,
    categories,
    diagnoses,
    find_table,
    numbers,
    read_adni_table,
)
from monai_climat.apps.importers.adni.visits import DATES, KEY, merge_rows, visit_rows
from monai_climat.apps.importers.download import Download
from monai_climat.apps.importers.source_table import SourceTable
from monai_climat.data.imported import Ledger
from monai_climat.data.tables.cells import label
from monai_climat.data.tables.files import MissingColumnError
from monai_climat.errors import UserError

DXSUM = "DXSUM(?:_PDXCONV)?(?:_ADNIALL)?"
DIAGNOSIS_COLUMNS = ["diagnosis", "dxcurren", "dxchange"]  # Older downloads have one for each phase of the study.
VISIT_CODES = ["viscode2", "viscode"]

ECOG_ITEMS = {
    "mem": [f"memory{n}" for n in range(1, 9)],
    "lang": [f"lang{n}" for n in range(1, 10)],
    "visspat": [f"visspat{n}" for n in (1, 2, 3, 4, 6, 7, 8)],  # the fifth repeats a language item
    "plan": [f"plan{n}" for n in range(1, 6)],
    "organ": [f"organ{n}" for n in range(1, 7)],
    "divatt": [f"divatt{n}" for n in range(1, 5)],
}
ECOG_ITEMS["total"] = [item for items in ECOG_ITEMS.values() for item in items]


@dataclass(frozen=True)
class Recipe:
    """How a variable follows from a table's columns, where the table has no column of its name."""

    columns: list[str]
    combine: Callable[[pd.DataFrame], pd.Series] = lambda parts: parts.sum(axis="columns", skipna=False)


def _ecog(items: pd.DataFrame) -> pd.Series:
    """The mean of the answers, if more than half are given. 9 is "I don't know"."""
    answers = items.mask(items == 9)
    return answers.mean(axis="columns").where(answers.notna().mean(axis="columns") > 0.5)


TABLES: dict[str, dict[str, Recipe]] = {
    "CDR": {"cdrsb": Recipe(["cdrsb"])},
    "MMSE": {"mmse": Recipe(["mmscore"])},
    "ADAS": {"adas11": Recipe(["totscore"])},
    "MOCA": {"moca": Recipe(["moca"])},
    "FAQ": {"faq": Recipe(["faqtotal"])},
    "NEUROBAT": {
        "ravlt_immediate": Recipe([f"avtot{trial}" for trial in range(1, 6)]),
        "ravlt_learning": Recipe(["avtot1", "avtot5"], lambda t: t.avtot5 - t.avtot1),
        "ravlt_forgetting": Recipe(["avtot5", "avdel30min"], lambda t: t.avtot5 - t.avdel30min),
        "ravlt_perc_forgetting": Recipe(
            ["avtot5", "avdel30min"], lambda t: 100 * (t.avtot5 - t.avdel30min) / t.avtot5.where(t.avtot5 > 0)
        ),
    },
    "ECOGPT": {f"ecogpt{domain}": Recipe(items, _ecog) for domain, items in ECOG_ITEMS.items()},
    "ECOGSP": {f"ecogsp{domain}": Recipe(items, _ecog) for domain, items in ECOG_ITEMS.items()},
    "UPENNBIOMK_ROCHE_ELECSYS": {"abeta": Recipe(["abeta42"]), "tau": Recipe(["tau"]), "ptau": Recipe(["ptau"])},
}
FREESURFER = {
    "hippocampus": Recipe(["st29sv", "st88sv"]),
    "entorhinal": Recipe(["st24cv", "st83cv"]),
    "fusiform": Recipe(["st26cv", "st85cv"]),
    "midtemp": Recipe(["st40cv", "st99cv"]),
    "icv": Recipe(["st10cv"]),
}


def read_separate(download: Download) -> pd.DataFrame | None:
    """The visits of the people in DXSUM, or None without that table. Any other may be absent, or lack its keys."""
    ledger = download.ledger
    dxsum = find_table(download, DXSUM)
    if dxsum is None:
        return None
    table = read_adni_table(dxsum, ["viscode2"], [*DATES, *DIAGNOSIS_COLUMNS], ledger)
    people = set(table.cells["ptid"])
    ptids = {label(ptid.rpartition("_")[2]): ptid for ptid in people}  # A PTID ends in the person's RID.
    parts = [_visits(visit_rows(table, "viscode2").assign(diagnosis=_diagnoses(table, ledger)), ledger)]

    def optional(name: str, read: Callable[[Path, Ledger, Mapping[str, str]], pd.DataFrame]) -> pd.DataFrame | None:
        path = find_table(download, name)
        if path is None:
            ledger.drop("tables", [name], "not found, so their variables are blank")
            return None
        try:
            return read(path, ledger, ptids)
        except MissingColumnError as error:
            ledger.drop("tables", [name], "cannot be joined, so their variables are blank", detail=str(error))
            return None

    versions = {match[1].upper() for match in download.named(r"(?:.*_)?(UCSFFSX[0-9A-Z]*(?:_ADNI1_3T)?).*").values()}
    newest_first = sorted(versions, reverse=True) or ["UCSFFSX"]
    for name, recipes in (TABLES | dict.fromkeys(newest_first, FREESURFER)).items():
        rows = optional(name, partial(_read_variables, recipes))
        if rows is not None:
            ledger.drop("rows", rows["item"][~rows["subject"].isin(people)], "this person is not in DXSUM")
            parts.append(_visits(rows[rows["subject"].isin(people)], ledger))
    # Among tables the first has the say, on the date too. A screening date counts only where there is no other.
    visits = pd.concat(parts).sort_values("secondary", kind="stable").groupby(KEY, as_index=False).first()
    for facts in (optional("PTDEMOG", _read_demographics), optional("APOERES", _read_genotypes)):
        if facts is not None:
            visits = visits.merge(facts, left_on="subject", right_index=True, how="left")
    return visits.assign(site=visits["subject"].str[:3].map(label))


def _diagnoses(table: SourceTable, ledger: Ledger) -> pd.Series:
    columns = [diagnoses(table, name, ledger) for name in DIAGNOSIS_COLUMNS if name in table]
    if not columns:
        raise UserError(f"{table.path} has no column DIAGNOSIS, DXCURREN or DXCHANGE. Use it as it was downloaded.")
    return reduce(pd.Series.fillna, columns)


def _visits(rows: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    for code, items in rows["item"][rows["month"].isna()].groupby(rows["code"]):
        ledger.drop("rows", items, f"VISCODE2 is {code[:20]!r}, not sc, bl or a month such as m06")
    return merge_rows(rows.dropna(subset="month"), KEY, ledger)


def _read_variables(recipes: dict[str, Recipe], path: Path, ledger: Ledger, ptids: Mapping[str, str]) -> pd.DataFrame:
    sources = [column for recipe in recipes.values() for column in recipe.columns]
    table = read_adni_table(path, [], {*DATES, *VISIT_CODES, "overallqc", *recipes, *sources}, ledger, ptids)
    # Tables of ADNI1 alone have only VISCODE, which in that phase names months as VISCODE2 does.
    code_column = next((name for name in VISIT_CODES if name in table), None)
    if code_column is None:
        raise MissingColumnError(f"{path} has no column 'viscode2' or 'viscode'.")
    rows = visit_rows(table, code_column)
    for name, recipe in recipes.items():
        missing = [column for column in recipe.columns if column not in table]
        rows[name] = numbers(table, name)
        if not missing:
            parts = pd.DataFrame({column: numbers(table, column) for column in recipe.columns})
            rows[name] = rows[name].fillna(recipe.combine(parts).round(5))
        elif name not in table:
            _note_absent(table, name, missing, ledger)
    failed = table.convert("overallqc", label, dtype=object) == "fail"
    ledger.drop("rows", rows["item"][failed], "OVERALLQC is Fail")
    return rows[~failed]


def _note_absent(table: SourceTable, name: str, columns: list[str], ledger: Ledger) -> None:
    reason = f"{name} is blank, as {table.path.name} has no column {columns[0].upper()}"
    ledger.drop("columns", [f"{table.path.name} {name}"], reason, detail=f"looked for {', '.join(columns).upper()}")


def _read_demographics(path: Path, ledger: Ledger, ptids: Mapping[str, str]) -> pd.DataFrame:
    """Each person's earliest answers, as in ADNIMERGE. Birth is the middle of its month, or else of its year."""
    wanted = [*DATES, *CATEGORIES, "pteducat", "ptdob", "ptdobyy", "ptdobmm", "viscode2"]
    table = read_adni_table(path, ["ptgender"], wanted, ledger, ptids)
    year = table.convert("ptdobyy", _year)
    year = year.fillna(SourceTable(path, table.cells[year.isna()]).convert("ptdob", _year))
    month = numbers(table, "ptdobmm").fillna(table.convert("ptdob", _month_of_birth))
    if "ptdob" not in table and "ptdobyy" not in table:
        _note_absent(table, "age", ["ptdob", "ptdobyy"], ledger)
    people = pd.DataFrame({name: categories(table, name) for name in CATEGORIES}).assign(
        pteducat=numbers(table, "pteducat"), born=(year - 1970 + (month.fillna(6.5) - 0.5) / 12) * 365.25
    )
    order = visit_rows(table, "viscode2").join(people).sort_values(["day", "month", *people]).index
    return people.loc[order].groupby(table.cells["ptid"]).first()


def _year(text: str) -> float:
    if label(text) in MISSING_CODES:
        return np.nan
    if not (match := re.search(r"\b(19|20)[0-9]{2}\b", text)):
        raise UserError(f"{text[:60]!r} has no year of four digits. Use the table as it was downloaded.")
    return float(match[0])


def _month_of_birth(text: str) -> float:
    match = re.match(r"([0-9]{1,2})/[0-9]{4}$|[0-9]{4}-([0-9]{2})", text)
    return float(match[1] or match[2]) if match else np.nan


def _read_genotypes(path: Path, ledger: Ledger, ptids: Mapping[str, str]) -> pd.DataFrame:
    """The number of e4 alleles, from GENOTYPE (`3/4`) or from APGEN1 and APGEN2."""

    def count(text: str) -> float:
        if label(text) in MISSING_CODES:
            return np.nan
        if not re.fullmatch("[234]/[234]", text):
            raise UserError(
                f"{text[:60]!r} is not a genotype such as 3/4. A spreadsheet turns these into dates: "
                "use the table as it was downloaded."
            )
        return text.count("4")

    table = read_adni_table(path, [], ("genotype", "apgen1", "apgen2"), ledger, ptids)
    if "genotype" not in table and "apgen1" not in table:
        _note_absent(table, "apoe4", ["genotype", "apgen1", "apgen2"], ledger)
    alleles = pd.concat([numbers(table, "apgen1"), numbers(table, "apgen2")], axis="columns")
    counts = table.convert("genotype", count).fillna(
        alleles.eq(4).sum(axis="columns").where(alleles.notna().all(axis=1))
    )
    by_person = counts.groupby(table.cells["ptid"])
    disputed = by_person.nunique() > 1
    ledger.drop("genotypes", disputed.index[disputed], "rows for one person disagree")
    return by_person.first().mask(disputed).to_frame("apoe4")
