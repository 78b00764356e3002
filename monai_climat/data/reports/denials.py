"""What a report denies, by name ("no effusion") or in a sweeping sentence ("the lungs are clear")."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from monai_climat.data.reports import scope
from monai_climat.data.reports.findings import ABSENT, FINDINGS, NOT_ASSESSED_LINE, includes, own_findings
from monai_climat.data.reports.lexicon import MENTIONS, own_pattern
from monai_climat.data.reports.patterns import words
from monai_climat.data.reports.rule_labeller import find_mentions
from monai_climat.data.reports.sections import about_the_image
from monai_climat.data.reports.sentences import split_sentences

_HEART = ("cardiomegaly",)
_MEDIASTINUM = ("enlarged_cardiomediastinum",)
_LUNGS = ("lung_opacity", "lung_lesion", "edema", "consolidation", "pneumonia", "atelectasis")
_PLEURA = ("pneumothorax", "pleural_effusion", "pleural_other")
_CHEST = _HEART + _MEDIASTINUM + _LUNGS + _PLEURA
_OUTLINE = r"(?: (?:size|silhouettes?|contours?|shadow|width|structures))*"
_SKELETON = words(r"bones?|ribs|(?:bony|osseous|skeletal)(?: structures?| thorax)?|skeleton")

# What is denied by calling each structure normal. Each is taken out of the text before the next is looked for.
_STRUCTURES = [
    (words(r"(?:pulmonary )?vascula(?:ture|rity|r (?:markings|pattern))|pulmonary vessels"), ("edema",)),
    (words(rf"cardio[ -]?mediastinal{_OUTLINE}"), _HEART + _MEDIASTINUM),
    (words(rf"(?:heart|cardiac){_OUTLINE}"), _HEART),
    (words(rf"mediastin(?:um|al){_OUTLINE}"), _MEDIASTINUM),
    (words(r"costophrenic(?: (?:angles?|sulci|recesses))?"), ("pleural_effusion",)),
    (words(r"pleura|pleural (?:spaces?|surfaces?|(?=abnormalit|disease))"), _PLEURA),
    (
        words(r"lungs|lung (?:fields|parenchyma)|(?:lung|pulmonary)(?= disease| abnormalit| process| finding)"),
        _LUNGS,
    ),
    (_SKELETON, ("fracture",)),
    (
        words(r"cardio[ -]?pulmonary|intrathoracic|(?<!of the )chest(?! wall| tube| drain)(?: radiograph| x-ray)?"),
        _CHEST,
    ),
]
_NO_ABNORMALITY = words(
    r"""(?:no|without|negative for|free of)(?: [\w,/-]+){0,8}?(?<!space)[ ]
    (?:abnormalit(?:y|ies)|disease|process|findings?|pathology)"""
)
_NORMAL = words(
    r"(?<!not )(?<!upper )(?:normal|clear(?! of)|unremarkable|intact|sharp|negative(?! for))(?! (?:lung )?volume)"
)
_WHOLE_STUDY = words(
    r"""(?:there (?:is|are) )?no(?: evidence of| acute| active| significant| radiographic| or)*
    [ ](?:abnormalit(?:y|ies)|disease|process|findings?|pathology)(?: (?:is|are|seen|identified|detected))*
    |(?:normal|negative|unremarkable)(?: exam(?:ination)?| study| radiograph| film)?"""
)
# A statement about one side or part, or about what is left, denies no finding in the whole image.
_PARTIAL = words(r"left|right|otherwise|other|remain(?:ing|der)|rest of|elsewhere|additional|further|new|apices|bases")
_FILLER = words(
    r"""the|an?|there|is|are|appears?|no|not|n?or|and|of|in|for|without|within|limits|evidence|signs?|negative|free|both
    |seen|identified|demonstrated|noted|present|visible|definite|focal|acute|active|bilaterally|pleural|pulmonary|lung
    |normal|clear|unremarkable|intact|size|contour|enlarged|enlargement|widened|widening|cardiomegaly
    |abnormalit(?:y|ies)|disease|process|findings?|air|space|airspace|areas?|shows?|visuali[sz]ed|appearance"""
)
_OF_THE_LUNGS = re.compile(r"lung|pulmonary|lobe|emphysema|fibrosis|granuloma|tubercul|interstitial|bronch|cavit|covid")


def denied_findings(reports: Iterable[str], findings: Sequence[str] = FINDINGS) -> np.ndarray:
    """Which findings each report denies, as a boolean array [reports, findings].

    >>> denied_findings(["The lungs are clear. No effusion."], ["edema", "effusion", "cardiomegaly"]).tolist()
    [[True, True, False]]
    """
    names = tuple(findings)
    rows = []
    for report in reports:
        sentences = split_sentences(about_the_image(report, "both"))
        denied = {finding for sentence in sentences for finding in denials(sentence, names)}
        rows.append([finding in denied for finding in names])
    return np.array(rows, dtype=bool).reshape(len(rows), len(names))


@lru_cache(maxsize=2**16)
def denials(sentence: str, findings: tuple[str, ...]) -> frozenset[str]:
    """All that one sentence denies. One of the 14 that is missing from `findings` goes by its CheXpert name."""
    own = own_findings(findings)
    mentions = find_mentions(sentence, own)
    denied = {
        mention.finding for mention in mentions if mention.state == ABSENT and not _PARTIAL.search(mention.clause)
    }
    swept = swept_findings(sentence)
    if swept >= set(_CHEST):
        denied.update(own)
    elif swept >= set(_LUNGS):
        denied.update(filter(_OF_THE_LUNGS.search, own))
    denied |= swept
    listed = {finding for finding in findings if any(includes(name, finding) for name in denied)}
    unlisted = {name for name in denied if not any(includes(finding, name) for finding in findings)}
    return frozenset(listed | unlisted)


@lru_cache(maxsize=2**16)
def swept_findings(sentence: str) -> frozenset[str]:
    """Those of the 14 findings that a sentence denies by calling a structure, or the whole study, normal."""
    text = scope.normalise(sentence)
    if text.startswith(NOT_ASSESSED_LINE.lower()):
        return frozenset()
    if _WHOLE_STUDY.fullmatch(text):
        return frozenset(_CHEST)
    swept: set[str] = set()
    subjects: set[str] = set()  # "The heart and the lungs are normal" is two clauses with one predicate.
    for start, end in pairwise(scope.clause_ends(text)):
        rest, covered = _without_structures(text[start:end])
        subjects |= covered
        if (_NORMAL.search(rest) or _NO_ABNORMALITY.search(rest)) and not _PARTIAL.search(rest):
            swept |= subjects
        if set(re.findall(r"\w+", rest)) - {"the", "and"}:
            subjects = set()
    return frozenset(swept)


def only_denies(sentence: str, findings: Sequence[str]) -> bool:
    """Whether a sentence denies findings and says nothing else: no other structure, no size, no side, no hedge."""
    own = own_findings(findings)
    if not denials(sentence, tuple(findings)) or any(found.state != ABSENT for found in find_mentions(sentence, own)):
        return False
    text = sentence.lower()
    if _SKELETON.search(text):  # normal bones have no fracture, but no spondylosis, scoliosis or metastasis either
        return False
    # The words for a large heart or mediastinum may have any others between them, so those are judged one by one.
    named = [pattern for finding, pattern in MENTIONS.items() if finding not in _HEART + _MEDIASTINUM]
    for pattern in [*map(own_pattern, own), *named]:
        text = pattern.sub(" ", text)
    rest, _ = _without_structures(text)
    return all(_FILLER.fullmatch(word) for word in re.findall(r"\w+", rest))


def _without_structures(text: str) -> tuple[str, set[str]]:
    """The text without the structures that it names, and the findings that those cover."""
    covered: set[str] = set()
    for pattern, findings in _STRUCTURES:
        text, count = pattern.subn("", text)
        if count:
            covered.update(findings)
    return " ".join(text.split()), covered
