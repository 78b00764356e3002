"""The radiologists' grades: one reading for each knee and visit, from the preferred reading project."""

import re
from pathlib import Path

import pandas as pd

from monai_climat.apps.importers.oai.cells import is_prosthetic, one_of, parse_number
from monai_climat.apps.importers.oai.tables import VISIT, months_of, read_oai_table
from monai_climat.data.imported import Ledger
from monai_climat.errors import UserError

GRADES = ["kl", "jsl", "jsm", "osfl", "osfm", "ostl", "ostm"]
PREFERRED_PROJECTS = [15, 37, 42]


def read_readings(files: dict[int, Path], ledger: Ledger) -> pd.DataFrame:
    """Every row of every file: subject, side, months, project, the grades, `prosthetic`, and `item` to name it."""
    readings = pd.concat([_read_visit(code, path, ledger) for code, path in files.items()], ignore_index=True)
    ledger.count("readings found", len(readings))
    sideless = readings["side"].isna()
    ledger.drop("readings", readings["item"][sideless], "the side is missing")
    return readings[~sideless]


def choose_readings(readings: pd.DataFrame, projects: str | None, ledger: Ledger) -> pd.DataFrame:
    """Keep the first project's reading that has a KL grade, or else any grade. Projects are never mixed in a row."""

    def without(rows: pd.Series, reason: str) -> pd.DataFrame:
        ledger.drop("readings", readings["item"][rows], reason)
        return readings[~rows]

    order = PREFERRED_PROJECTS
    if projects is not None:
        if not re.fullmatch(r"\W*([0-9]+\W+)*[0-9]+\W*", projects):
            raise UserError(f"--projects must list numbers, such as 15,37, not '{projects}'.")
        order = [int(number) for number in re.findall("[0-9]+", projects)]
        readings = without(~readings["project"].isin(order), "its project is not among --projects")
    readings = without(readings.duplicated([*VISIT, "project", *GRADES]), "an exact repeat")
    readings = without(readings.duplicated([*VISIT, "project"], keep=False), "duplicates in one project disagree")
    readings = readings.assign(
        no_kl=readings["kl"].isna(),
        no_grade=readings[GRADES].isna().all(axis="columns"),
        rank=readings["project"].map({project: rank for rank, project in enumerate(order)}),
    ).sort_values(["no_kl", "no_grade", "rank", "project"], kind="stable")
    readings = without(readings.duplicated(VISIT), "another project's reading of this knee and visit was used")
    for project, count in readings["project"].value_counts(dropna=False).sort_index().items():
        ledger.count(f"readings used from project {project:g}".replace("nan", "(blank)"), count)
    return readings[[*VISIT, *GRADES, "item"]]


def _read_visit(code: int, path: Path, ledger: Ledger) -> pd.DataFrame:
    columns = {grade: f"v{code:02}xr{grade}" for grade in GRADES}
    table = read_oai_table(path, required=["side", "readprj"], optional=list(columns.values()))
    absent = [f"{path.name} {column.upper()}" for column in columns.values() if column not in table]
    ledger.drop("columns", absent, "not in the table, so left blank")
    grades = {
        grade: table.convert(column, one_of(range(5 if grade == "kl" else 4), fractions=grade.startswith("js")))
        for grade, column in columns.items()
    }
    side = table.convert("side", one_of([1, 2])).map({1: "R", 2: "L"}).astype(object)
    prosthetic = pd.DataFrame({column: table.convert(column, is_prosthetic) for column in columns.values()})
    return pd.DataFrame(
        {
            "subject": table.cells["id"],
            "side": side,
            "months": months_of(code),
            "project": table.convert("readprj", parse_number),
            **grades,
            "prosthetic": prosthetic.eq(1).any(axis="columns"),
            "item": (table.cells["id"] + " " + side.fillna("?") + f" month {months_of(code)}, " + table.places()),
        }
    )
