"""The 14 CheXpert findings, and what it means for one to be present."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from monai_climat import plugins
from monai_climat.data.reports.sections import about_the_image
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
PRESENT = 1
ABSENT = 0
UNCERTAIN = -1
DIFFERENTIAL = -2  # one of several guesses at a cause, as in "may represent A or B"
UNCERTAIN_RULE = "an uncertain finding counts as present, unless it is only one of several possible causes"

# Other usual names of the findings, and names of their parts, such as NIH's. They are compared by `_key`.
OTHER_NAMES = {
    "enlarged_cardiomediastinum": ("enlarged cardiom", "widened mediastinum", "mediastinal widening"),
    "cardiomegaly": ("enlarged heart", "cardiac enlargement", "enlarged cardiac silhouette"),
    "lung_opacity": ("opacity", "airspace opacity", "pulmonary opacity"),
    "lung_lesion": ("lesion", "nodule/mass", "mass/nodule", "nodule or mass", "lung nodule or mass"),
    "edema": ("oedema", "pulmonary edema", "pulmonary oedema"),
    "atelectasis": ("pulmonary atelectasis",),
    "pneumothorax": ("ptx",),
    "pleural_effusion": ("effusion",),
    "support_devices": ("device", "medical device", "lines and tubes", "tubes and lines"),
    "no_finding": ("normal",),
}
PARTS = {
    "lung_opacity": ("infiltration", "infiltrate"),
    "lung_lesion": ("nodule", "mass", "lung nodule", "lung mass", "pulmonary nodule", "pulmonary mass"),
    "pleural_other": ("pleural thickening", "fibrosis", "pulmonary fibrosis"),
    "fracture": ("rib fracture", "clavicle fracture"),
}
_PLAIN_NAMES = {
    "enlarged_cardiomediastinum": "mediastinal enlargement",
    "pleural_other": "pleural thickening or fibrosis",
    "support_devices": "support device",
}

Labeller = Callable[[Sequence[str]], np.ndarray]


def plain_name(finding: str) -> str:
    """A finding's name as it stands in a sentence."""
    return _PLAIN_NAMES.get(finding, finding.replace("_", " "))


def standard_finding(name: str, *, parts: bool = False) -> str | None:
    """The CheXpert finding that goes by this name or, with `parts`, that includes it.

    >>> standard_finding("Effusions"), standard_finding("Nodule"), standard_finding("Nodule", parts=True)
    ('pleural_effusion', None, 'lung_lesion')
    """
    for finding in FINDINGS:
        names = [finding, *OTHER_NAMES.get(finding, ()), *(PARTS.get(finding, ()) if parts else ())]
        if _key(name) in map(_key, names):
            return finding
    return None


def _key(name: str) -> str:
    """A name without letter case, punctuation or a plural ending."""
    letters = re.sub(r"[\W_]", "", name.lower())
    return re.sub(r"e?s*$", "", re.sub(r"ies$", "y", letters))


def present(labels: np.ndarray) -> np.ndarray:
    """Which labels count as present: 1, and -1 (uncertain) too, since a hedged finding was still seen."""
    return np.isin(labels, (PRESENT, UNCERTAIN))


def no_finding(labels: np.ndarray) -> np.ndarray:
    """CheXpert's rule for "no finding": nothing is present or uncertain, support devices aside."""
    return np.asarray(~labels[:, : FINDINGS.index("support_devices")].any(axis=1))


def finding_columns(columns: Iterable[str], *, prefix: str = "") -> dict[str, str]:
    """For each finding that has one, its column: `Pleural Effusion`, `effusion` and so on."""
    found: dict[str, str] = {}
    for column in columns:
        finding = standard_finding(column.removeprefix(prefix)) if column.startswith(prefix) else None
        if finding and found.setdefault(finding, column) != column:
            raise UserError(f"The columns '{found[finding]}' and '{column}' name the same finding. Remove one.")
    return found


def label_reports(reports: Iterable[str], labeller: str | Labeller = "rules") -> np.ndarray:
    """Which findings each report states, as a boolean array [reports, 14].

    Of a whole report, only the findings and the impression are read. Equal reports are labelled once.
    """
    label = plugins.get("labeller", labeller)() if isinstance(labeller, str) else labeller
    distinct: dict[str, int] = {}
    rows = [distinct.setdefault(report, len(distinct)) for report in reports]
    labels = np.asarray(label([about_the_image(report, "both") for report in distinct]))
    if labels.shape != (len(distinct), len(FINDINGS)):
        raise UserError(
            f"The labeller gave an array of shape {labels.shape} for {len(distinct)} reports. "
            f"It must give a row for each report and a column for each of the {len(FINDINGS)} findings."
        )
    return present(labels)[rows]
