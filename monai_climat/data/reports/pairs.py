"""A table of any system's reports beside their references."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.data.cohort.identifiers import read_subjects
from monai_climat.data.problems import at_rows, raise_problems
from monai_climat.data.reports.finding_table import fill_unmentioned, read_findings, unused_columns
from monai_climat.data.reports.findings import FINDINGS, finding_columns
from monai_climat.data.reports.studies import long_reports
from monai_climat.data.tables.cells import plain_numbers, to_numbers
from monai_climat.data.tables.table import read_table
from monai_climat.errors import UserError

COLUMNS = ("study", "subject", "reference", "generated", "unchecked")


def read_pairs(path: Path, findings: Sequence[str] = FINDINGS) -> tuple[pd.DataFrame, np.ndarray]:
    """The table as `score_reports` takes it, and its own finding columns (NaN where it has none).

    A blank generated report is an empty one. A blank reference or a repeated study is refused.
    """
    name = str(path)
    table = read_table(path, expected=["study", "reference", "generated"])
    if table.empty:
        raise UserError(f"{name} has no rows. Give one row for each study.")
    probabilities = list(finding_columns(table.columns, prefix="p_", findings=findings).values())
    others = [column for column in table if column not in (*COLUMNS, *probabilities)]
    table = plain_numbers(table, probabilities).assign(row=table.index)
    given, problems = read_findings(table, name, findings)
    problems += unused_columns(others, findings, name)
    for column in ("study", "reference"):
        problems += at_rows(name, table[table[column].isna()], column, "the cell is blank.", "Fill or remove the row.")
    repeats = table[table["study"].duplicated() & table["study"].notna()]
    problems += at_rows(name, repeats, "study", "an earlier row has this study.", "Give each study one row.")
    for column in table.columns.intersection(["reference", "generated", "unchecked"]):
        problems += long_reports(table, column, name)
    if "subject" in table:
        table["subject"], subject_problems = read_subjects(table, name)
        problems += subject_problems
    for column in probabilities:
        numbers = to_numbers(table[column])
        if table[column].notna().any():
            problems += at_rows(name, table[np.isnan(numbers)], column, "this is no number.", "Give a probability.")
        table[column] = numbers
    raise_problems(problems)
    return table.drop(columns="row").fillna({"generated": ""}), fill_unmentioned(given)
