"""The 14 CheXpert findings, their other names, and what it means for one to be present."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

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
    "pleural_other": "pleural thickening/fibrosis",
    "support_devices": "support device",
}
NOT_ASSESSED_LINE = "Not assessed:"  # starts the closing line of a draft, which neither states nor denies anything
_CLOSING_LINE = re.compile(rf"{NOT_ASSESSED_LINE}[^.]*\.?", re.IGNORECASE)

Labeller = Callable[[Sequence[str]], np.ndarray]


def plain_name(finding: str) -> str:
    """A finding's name as it stands in a sentence."""
    finding = standard_finding(finding) or finding
    return _PLAIN_NAMES.get(finding, finding.replace("_", " "))


@lru_cache(maxsize=4096)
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


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    """A name without letter case, punctuation or a plural ending."""
    letters = re.sub(r"[\W_]", "", name.lower())
    return re.sub(r"e?s*$", "", re.sub(r"ies$", "y", letters))


def present(labels: np.ndarray) -> np.ndarray:
    """Which labels count as present: 1, and -1 (uncertain) too, since a hedged finding was still seen."""
    return np.isin(labels, (PRESENT, UNCERTAIN))


def no_finding(labels: np.ndarray, findings: Sequence[str] = FINDINGS) -> np.ndarray:
    """CheXpert's rule for "no finding": nothing is present or uncertain, support devices aside."""
    counted = [standard_finding(finding) not in ("support_devices", "no_finding") for finding in findings]
    return np.asarray(~labels[:, counted].any(axis=1))


def abnormal(findings: Sequence[str]) -> np.ndarray:
    """Which of these names are findings in the usual sense, which is all of them but "no finding"."""
    return np.array([standard_finding(finding) != "no_finding" for finding in findings], dtype=bool)


def finding_names(findings: str | Iterable[str]) -> tuple[str, ...]:
    """A user's list of findings, or a text with commas, as names in lower case with underscores.

    >>> finding_names("Pleural Thickening, Hernia")
    ('pleural_thickening', 'hernia')
    """
    given = findings.strip("[]").split(",") if isinstance(findings, str) else [str(name) for name in findings]
    names = tuple("_".join(re.findall(r"[^\W_]+", name.lower())) for name in given)
    if not all(names) or not abnormal(names).any():
        raise UserError(f"findings is {findings!r}. List at least one finding by name, as in [effusion, hernia].")
    for position, name in enumerate(names):
        if twins := [earlier for earlier in names[:position] if same_finding(name, earlier)]:
            raise UserError(f"findings lists '{twins[0]}' and '{name}', which are the same finding. Remove one.")
    return names


def same_finding(first: str, second: str) -> bool:
    """Whether two names, however spelled, stand for one finding."""
    return (standard_finding(first) or _key(first)) == (standard_finding(second) or _key(second))


def includes(finding: str, other: str) -> bool:
    """Whether `other` is the same as `finding` or a part of it, as a nodule is of the lung lesions."""
    whole = standard_finding(other, parts=True)
    return same_finding(finding, other) or (whole is not None and whole == standard_finding(finding))


def finding_columns(columns: Iterable[str], *, prefix: str = "", findings: Sequence[str] = FINDINGS) -> dict[str, str]:
    """For each finding that has one, its column: `Pleural Effusion`, `effusion` and so on."""
    start = re.compile(prefix.replace("_", "[ _-]"))
    names = {column: column[match.end() :] for column in columns if (match := start.match(column))}
    found = {}
    for finding in findings:
        matches = [column for column, name in names.items() if same_finding(finding, name)]
        if len(matches) > 1:
            raise UserError(f"The columns '{matches[0]}' and '{matches[1]}' name the same finding. Remove one.")
        if matches:
            found[finding] = matches[0]
    return found


def label_reports(
    reports: Iterable[str], labeller: str | Labeller = "rules", findings: Sequence[str] = FINDINGS
) -> np.ndarray:
    """Which findings each report states, as a boolean array [reports, findings].

    Of a whole report, only the findings and the impression are read, and of a draft not its closing line.

    Args:
        reports: the texts. Equal ones are labelled once.
        labeller: what reads the 14 CheXpert findings: "rules", "chexbert", a plugin's name, or a labeller itself.
        findings: any names. One that is not among the 14 is looked for by its own words, with the rule labeller.

    Example:
        >>> label_reports(["A hiatal hernia. No effusion."], findings=["effusion", "hernia"]).tolist()
        [[False, True]]
    """
    from monai_climat.data.reports.rule_labeller import RuleLabeller  # It imports this module.

    label = plugins.get("labeller", labeller)() if isinstance(labeller, str) else labeller
    distinct: dict[str, int] = {}
    rows = [distinct.setdefault(report, len(distinct)) for report in reports]
    texts = [_CLOSING_LINE.sub("", about_the_image(report, "both")) for report in distinct]
    labels = np.asarray(label(texts))
    if labels.shape != (len(texts), len(FINDINGS)):
        raise UserError(
            f"The labeller gave an array of shape {labels.shape} for {len(texts)} reports. "
            f"It must give a row for each report and a column for each of the {len(FINDINGS)} findings."
        )
    if own := own_findings(findings):
        labels = np.hstack([labels, RuleLabeller(own)(texts)])
    columns = [(*FINDINGS, *own).index(standard_finding(finding) or finding) for finding in findings]
    return present(labels[:, columns])[rows]


def own_findings(findings: Sequence[str]) -> tuple[str, ...]:
    """Those of these names that are not among the 14, under any of their usual names."""
    return tuple(finding for finding in findings if standard_finding(finding) is None)
