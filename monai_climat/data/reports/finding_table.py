"""A table's own finding columns, which win over any labeller."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from monai_climat.data.problems import Problem, at_rows
from monai_climat.data.reports.findings import PRESENT, UNCERTAIN, abnormal, includes, no_finding, present
from monai_climat.data.tables.cells import each, label

_STATES = {
    **dict.fromkeys(("1", "yes", "y", "true", "present", "positive"), 1.0),
    **dict.fromkeys(("0", "no", "n", "false", "absent", "negative"), 0.0),
    **dict.fromkeys(("-1", "uncertain"), -1.0),
}


def columns_of(finding: str, columns: Iterable[str]) -> list[str]:
    """The columns that label a finding: those with one of its names, or with the name of one of its parts."""
    return [column for column in columns if includes(finding, column)]


def read_findings(table: pd.DataFrame, file: str, findings: Sequence[str]) -> tuple[np.ndarray, list[Problem]]:
    """The table's labels [rows, findings]: 1, 0 or -1, and NaN for a blank cell or an absent column.

    Where several columns belong to one finding, as `Nodule` and `Mass` do, it is present if any of them says so.
    """
    given = np.full((len(table), len(findings)), np.nan)
    problems = {}
    for labels, finding in zip(given.T, findings, strict=True):
        for column in columns_of(finding, table.columns):
            states = each(table[column], _state, missing=np.nan, dtype=np.float64)
            unread = table[np.isnan(states) & table[column].notna()]
            remedy = "Write 1, 0 or -1 (uncertain), or rename the column."
            problems[column] = at_rows(file, unread, column, "this is not a finding's label.", remedy)
            wins = np.isnan(labels) | (states == PRESENT) | ((states == UNCERTAIN) & (labels != PRESENT))
            labels[wins] = states[wins]
    return given, [problem for of_column in problems.values() for problem in of_column]


def unused_columns(columns: Iterable[str], findings: Sequence[str], file: str) -> list[Problem]:
    """One warning that names each of these columns which labels none of the findings."""
    unused = [repr(column) for column in columns if not any(includes(finding, column) for finding in findings)]
    message = f"these columns are not used: {', '.join(unused)}."
    remedy = "To use one that labels a finding, list it in --findings or give it that finding's usual name."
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


def merge_findings(given: np.ndarray, read: np.ndarray, findings: Sequence[str]) -> np.ndarray:
    """Which findings are present: as given, and where that is NaN, as read from the report.

    In a study with labels, a "no finding" that is not given follows from the other findings.
    """
    merged = np.where(np.isnan(given), read, present(given))
    has_labels = ~np.isnan(given).all(axis=1, keepdims=True)
    is_derived = np.isnan(given) & has_labels & ~abnormal(findings)
    return np.where(is_derived, no_finding(merged, findings)[:, None], merged)
