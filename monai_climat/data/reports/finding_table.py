"""A table's own finding columns, which win over any labeller."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from monai_climat.data.problems import Problem, at_rows
from monai_climat.data.reports.findings import FINDINGS, PRESENT, UNCERTAIN, no_finding, present, standard_finding
from monai_climat.data.tables.cells import each, label

_STATES = {
    **dict.fromkeys(("1", "yes", "y", "true", "present", "positive"), 1.0),
    **dict.fromkeys(("0", "no", "n", "false", "absent", "negative"), 0.0),
    **dict.fromkeys(("-1", "uncertain"), -1.0),
}


def read_findings(table: pd.DataFrame, file: str) -> tuple[np.ndarray, list[Problem]]:
    """The table's labels [rows, 14], joined by name: 1, 0 or -1, and NaN for a blank cell or an absent column.

    Where several columns belong to one finding, as `Nodule` and `Mass` do, it is present if any of them says so.
    """
    given = np.full((len(table), len(FINDINGS)), np.nan)
    problems = []
    for column, finding in label_columns(table.columns).items():
        states = each(table[column], _state, missing=np.nan, dtype=np.float64)
        unread = table[np.isnan(states) & table[column].notna()]
        remedy = "Write 1, 0 or -1 (uncertain), or rename the column."
        problems += at_rows(file, unread, column, "this is not a finding's label.", remedy)
        so_far = given[:, FINDINGS.index(finding)]
        wins = np.isnan(so_far) | (states == PRESENT) | ((states == UNCERTAIN) & (so_far != PRESENT))
        so_far[wins] = states[wins]
    return given, problems


def label_columns(columns: Iterable[str]) -> dict[str, str]:
    """The finding of each column that holds labels."""
    return {column: finding for column in columns if (finding := standard_finding(column, parts=True))}


def unused_columns(columns: Iterable[str], used: Collection[str], file: str) -> list[Problem]:
    """One warning that names every column which is neither in `used` nor a finding's."""
    unused = [repr(column) for column in columns if column not in used and not label_columns([column])]
    message = f"these columns are not used: {', '.join(unused)}."
    remedy = "If one holds a finding's labels, give it that finding's name, such as 'pleural_effusion'."
    return [Problem(file, message=message, remedy=remedy, fatal=False)] if unused else []


def _state(text: str) -> float:
    return _STATES.get(label(text.replace(",", ".").replace("\u2212", "-")), np.nan)


def fill_unmentioned(given: np.ndarray) -> np.ndarray:
    """Read a blank beside other labels as absent, as CheXpert's files mean it.

    A study with no label at all stays unlabelled, unless the table only ever ticks what is present.
    """
    blank = np.isnan(given)
    only_ticks = not (given == 0).any()
    study_is_labelled = ~blank.all(axis=1, keepdims=True) | only_ticks
    has_column = ~blank.all(axis=0)
    return np.where(blank & study_is_labelled & has_column, 0.0, given)


def merge_findings(given: np.ndarray, read: np.ndarray) -> np.ndarray:
    """Which findings are present: as given, and where that is NaN, as read from the report."""
    merged = np.where(np.isnan(given), read, present(given))
    derived = np.isnan(given[:, -1]) & ~np.isnan(given).all(axis=1)
    merged[derived, -1] = no_finding(merged[derived])
    return merged
