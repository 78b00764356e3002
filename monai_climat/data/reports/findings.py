"""The 14 CheXpert findings, and what it means for one to be present."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from monai_climat import plugins
from monai_climat.errors import UserError

FINDINGS = (
    "enlarged_cardiomediastinum",
    "cardiomegaly",
    "lung_opacity",
    "lung_lesion",
    "edema",
    "consolidation",
    "pneumonia",
    "atelectasis",
    "pneumothorax",
    "pleural_effusion",
    "pleural_other",
    "fracture",
    "support_devices",
    "no_finding",
)
PRESENT, ABSENT, UNCERTAIN = 1, 0, -1
DIFFERENTIAL = -2  # one of several guesses at a cause, as in "may represent A or B"
UNCERTAIN_RULE = "an uncertain finding counts as present, unless it is only one of several possible causes"

Labeller = Callable[[Sequence[str]], np.ndarray]


def present(labels: np.ndarray) -> np.ndarray:
    """Which labels count as present: 1, and -1 (uncertain) too, since a hedged finding was still seen."""
    return np.isin(labels, (PRESENT, UNCERTAIN))


def no_finding(labels: np.ndarray) -> np.ndarray:
    """CheXpert's rule for "no finding": nothing is present or uncertain, support devices aside."""
    return np.asarray(~labels[:, : FINDINGS.index("support_devices")].any(axis=1))


def finding_columns(columns: Iterable[str], *, prefix: str = "") -> dict[str, str]:
    """For each finding that has one, its column: `Pleural Effusion`, `pleural-effusion` and so on."""
    keys = {re.sub(r"[^a-z]", "", prefix + finding): finding for finding in FINDINGS}
    found: dict[str, str] = {}
    for column in columns:
        finding = keys.get(re.sub(r"[\W_]", "", str(column).lower()))
        if finding and found.setdefault(finding, column) != column:
            raise UserError(f"The columns '{found[finding]}' and '{column}' name the same finding. Remove one.")
    return found


def label_reports(reports: Iterable[str], labeller: str | Labeller = "rules") -> np.ndarray:
    """Which findings each report states, as a boolean reports x 14 array. Equal reports are labelled once."""
    label = plugins.get("labeller", labeller)() if isinstance(labeller, str) else labeller
    distinct: dict[str, int] = {}
    rows = [distinct.setdefault(report, len(distinct)) for report in reports]
    labels = np.asarray(label(list(distinct)))
    if labels.shape != (len(distinct), len(FINDINGS)):
        raise UserError(
            f"The labeller gave an array of shape {labels.shape} for {len(distinct)} reports. "
            f"It must give a row for each report and a column for each of the {len(FINDINGS)} findings."
        )
    return present(labels)[rows]
