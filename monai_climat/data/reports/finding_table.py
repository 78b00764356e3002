"""A table's own finding columns, which win over any labeller."""

import numpy as np
import pandas as pd

from monai_climat.data.problems import Problem, at_rows
from monai_climat.data.reports.findings import FINDINGS, finding_columns, no_finding, present
from monai_climat.data.tables.cells import each, label

_STATES = {
    **dict.fromkeys(("1", "yes", "y", "true", "present", "positive"), 1.0),
    **dict.fromkeys(("0", "no", "n", "false", "absent", "negative"), 0.0),
    **dict.fromkeys(("-1", "uncertain"), -1.0),
}


def read_findings(table: pd.DataFrame, file: str) -> tuple[np.ndarray, list[Problem]]:
    """Rows x 14, joined by name: 1, 0 or -1, and NaN for a blank cell or an absent column."""
    given = np.full((len(table), len(FINDINGS)), np.nan)
    problems = []
    for finding, column in finding_columns(table.columns).items():
        states = each(table[column], _state, missing=np.nan, dtype=np.float64)
        unread = table[np.isnan(states) & table[column].notna()]
        problems += at_rows(file, unread, column, "this is not a finding's label.", "Write 1, 0 or -1 (uncertain).")
        given[:, FINDINGS.index(finding)] = states
    return given, problems


def _state(text: str) -> float:
    return _STATES.get(label(text.replace(",", ".").replace("\u2212", "-")), np.nan)


def fill_unmentioned(given: np.ndarray) -> np.ndarray:
    """Read a blank beside other labels as absent, as CheXpert's files mean it.

    A study with no label at all stays unlabelled, unless the table only ever ticks what is present.
    """
    blank = np.isnan(given)
    labelled = ~blank.all(axis=1, keepdims=True) | ~(given == 0).any()
    return np.where(blank & labelled & ~blank.all(axis=0), 0.0, given)


def merge_findings(given: np.ndarray, read: np.ndarray) -> np.ndarray:
    """Which findings are present: as given, and where that is NaN, as read from the report."""
    merged = np.where(np.isnan(given), read, present(given))
    derived = np.isnan(given[:, -1]) & ~np.isnan(given).all(axis=1)
    merged[derived, -1] = no_finding(merged[derived])
    return merged
