"""An importer and a check."""

import re
from pathlib import Path

import pandas as pd

from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.imported import Imported, Ledger
from monai_climat.data.problems import Problem, at_rows
from monai_climat.data.tables.cells import to_numbers
from monai_climat.data.tables.table import read_table
from monai_climat.errors import UserError


def import_wide(source: Path, output_dir: Path, *, prefix: str = "grade") -> Imported:
    """Read a table with a row for each person and a column for each year: grade_0, grade_1 and so on."""
    people, ledger = read_table(source, expected=["subject"]), Ledger()
    years = {name: int(found[1]) for name in people if (found := re.fullmatch(rf"{re.escape(prefix)}_(\d+)", name))}
    if not years:
        raise UserError(f"{source} has no column such as {prefix}_0. Give the start of their names as --prefix.")
    visits = pd.concat(
        people.drop(columns=list(years)).assign(**{"time": year, prefix: people[name]}) for name, year in years.items()
    )
    blank = visits[visits[prefix].isna()]
    ledger.count("visits found", len(visits))
    ledger.drop("visits", (f"{row.subject} in year {row.time}" for row in blank.itertuples()), "no grade")
    return ledger.close(visits.dropna(subset=prefix))


def check_adults(cohort: Cohort) -> list[Problem]:
    """Warn of anyone under 18."""
    if "age" not in cohort.columns:
        return []
    minors = cohort.visits[to_numbers(cohort.visits["age"]) < 18]
    return at_rows(cohort.name, minors, "age", "this person is under 18.", "Check the age.", fatal=False)
