"""Checking a generator's text against the classifier, so that a draft says only what the image supports."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monai_climat.calibration.findings import ABSENT, NOT_ASSESSED, POSSIBLE, PRESENT, FindingCalibration
from monai_climat.data.reports.denials import denials, only_denies, swept_findings
from monai_climat.data.reports.findings import NOT_ASSESSED_LINE, abnormal, includes, plain_name, standard_finding
from monai_climat.data.reports.regions import Box, find_region
from monai_climat.data.reports.sentences import split_sentences

SENTENCE_COLUMNS = ["study", "sentence", "finding", "state", "probability", "x", "y", "width", "height"]

_SET_SENTENCES = {
    "cardiomegaly": {
        PRESENT: "The heart is enlarged.",
        POSSIBLE: "The heart may be enlarged.",
        ABSENT: "The heart is normal in size.",
    },
    "enlarged_cardiomediastinum": {
        PRESENT: "The mediastinum is widened.",
        POSSIBLE: "The mediastinum may be widened.",
        ABSENT: "The mediastinum is not widened.",
    },
}
_OPACITIES = ("lung_lesion", "edema", "consolidation", "pneumonia", "atelectasis")  # Each shows as a lung opacity.


@dataclass(frozen=True)
class DraftSentence:
    """A sentence of a draft, with one finding that it speaks of.

    Attributes:
        state: "present", "possible" or "absent".
        box: where the finding's map peaks, as x, y, width and height in fractions of the upright original image.
            An absent finding has none.
    """

    sentence: str
    finding: str
    state: str
    probability: float
    box: Box | None = None


@dataclass(frozen=True)
class CheckedDraft:
    """The draft that people are given.

    Attributes:
        text: the sentences, and a closing line that names what was not assessed.
        unchecked: the generator's own text.
        sentences: an entry for each sentence and each finding that it speaks of.
        states: by finding, "present", "possible", "absent" or "not assessed".
        probabilities: by finding; None for one that had too few training cases.
    """

    text: str
    unchecked: str
    sentences: list[DraftSentence]
    states: dict[str, str]
    probabilities: dict[str, float | None]


def check_draft(
    unchecked: str,
    probabilities: Sequence[float] | np.ndarray,
    calibration: FindingCalibration,
    maps: np.ndarray | Sequence[np.ndarray] | None = None,
) -> CheckedDraft:
    """Make one study's draft.

    Each finding that is present or possible gets a plain sentence, with a side or a zone only where its map shows one.
    A sentence of the generator is kept only if it does nothing but deny findings, and all that it covers are absent.
    Any other absent finding gets a plain sentence too.

    Args:
        unchecked: the generator's text, which may be empty.
        probabilities: [findings], from `calibration.probabilities`.
        calibration: the findings' names and thresholds.
        maps: [findings, rows, columns], at any resolution, over the whole upright original image.

    Example:
        >>> from monai_climat.calibration.findings import FindingRule
        >>> rules = FindingRule("effusion"), FindingRule("edema"), FindingRule("cardiomegaly", absent_below=0.05)
        >>> text = "Heart size is normal. The lungs are clear. A large right effusion."
        >>> check_draft(text, [0.9, 0.2, 0.01], FindingCalibration(rules)).text
        'Pleural effusion. Heart size is normal. Not assessed: edema.'
    """
    findings = calibration.findings
    probability = dict(zip(findings, map(float, probabilities), strict=True))
    states = _consistent_states(findings, calibration.states(probabilities))

    sentences = []
    for index in np.argsort(-np.asarray(probabilities), kind="stable"):
        finding = findings[index]
        if states.get(finding) in (PRESENT, POSSIBLE):
            region = None if maps is None else find_region(maps[index])
            places = calibration.rules[index].places(region) if region else []
            sentence = _plain_sentence(finding, states[finding], places)
            box = region.box if region else None
            sentences.append(DraftSentence(sentence, finding, states[finding], probability[finding], box))
    for sentence, denied in _denying_sentences(unchecked, states).items():
        sentences += [DraftSentence(sentence, finding, ABSENT, probability[finding]) for finding in denied]

    lines = list(dict.fromkeys(entry.sentence for entry in sentences))
    if unassessed := [plain_name(finding) for finding, state in states.items() if state == NOT_ASSESSED]:
        lines.append(f"{NOT_ASSESSED_LINE} {', '.join(unassessed)}.")
    known = {finding: None if math.isnan(value) else value for finding, value in probability.items()}
    return CheckedDraft(" ".join(lines), unchecked, sentences, states, known)


def sentence_table(studies: Iterable[str], drafts: Iterable[CheckedDraft]) -> pd.DataFrame:
    """The rows of sentences.csv: one for each sentence of a draft and each finding that it speaks of."""
    rows = [
        (study, entry.sentence, entry.finding, entry.state, entry.probability, *(entry.box or [np.nan] * 4))
        for study, draft in zip(studies, drafts, strict=True)
        for entry in draft.sentences
    ]
    return pd.DataFrame(rows, columns=SENTENCE_COLUMNS)


def _consistent_states(findings: Sequence[str], states: Sequence[str]) -> dict[str, str]:
    """The states without "no finding". A finding is not ruled out while a kind or a part of it is named."""
    by_finding = {name: state for name, state, kept in zip(findings, states, abnormal(findings), strict=True) if kept}
    named = [finding for finding, state in by_finding.items() if state in (PRESENT, POSSIBLE)]
    names_an_opacity = any(standard_finding(finding, parts=True) in _OPACITIES for finding in named)
    for finding, state in by_finding.items():
        is_opacity = standard_finding(finding) == "lung_opacity"
        if state == ABSENT and ((is_opacity and names_an_opacity) or any(includes(finding, part) for part in named)):
            by_finding[finding] = NOT_ASSESSED
    return by_finding


def _denying_sentences(unchecked: str, states: dict[str, str]) -> dict[str, list[str]]:
    """Sentences that between them deny every absent finding and nothing else, with the findings of each."""
    findings = tuple(states)
    absent = [finding for finding in findings if states[finding] == ABSENT]
    # Nothing says in which structure a user's own finding lies, so any sweeping sentence might cover it.
    may_sweep = all(finding in absent for finding in findings if not standard_finding(finding, parts=True))
    sentences = {}
    unspoken = set(absent)
    for sentence in split_sentences(unchecked):
        denied = denials(sentence, findings)
        is_supported = denied <= set(absent) and (may_sweep or not swept_findings(sentence))
        if is_supported and denied & unspoken and only_denies(sentence, findings):
            sentences[f"{sentence[0].upper()}{sentence[1:]}."] = [name for name in absent if name in denied]
            unspoken -= denied
    return sentences | {_plain_sentence(finding, ABSENT, []): [finding] for finding in absent if finding in unspoken}


def _plain_sentence(finding: str, state: str, places: Sequence[str]) -> str:
    standard = standard_finding(finding)
    if standard in _SET_SENTENCES:
        return _SET_SENTENCES[standard][state]
    opening = {PRESENT: [], POSSIBLE: ["possible"], ABSENT: ["no"]}[state]
    where = [f"{place} zone" if place in ("upper", "lower") else place for place in places]
    return " ".join([*opening, *where, plain_name(finding)]).capitalize() + "."
