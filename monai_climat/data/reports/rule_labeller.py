"""A labeller for the 14 CheXpert findings that needs no download.

Each mention of a finding takes its state from the cues in its own clause: a negation or a hedge before it, or one
after it. Over a report, present outranks uncertain, then one of several guesses, then absent.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from monai_climat.data.reports.findings import ABSENT, DIFFERENTIAL, FINDINGS, PRESENT, UNCERTAIN, no_finding
from monai_climat.data.reports.sentences import split_sentences


def _words(pattern: str) -> re.Pattern[str]:
    """Whole words only. Alternatives may be spread over lines."""
    return re.compile(r"\b(?:" + re.sub(r"\n\s*", "", pattern) + r")(?!\w)")


# A mention's position is where its match ends, so that "the heart is not enlarged" has its cue before it.
_GAP = r"(?:(?! (?:normal|unremarkable|with|lungs?|aorta|hil[aiu]\w*|pulmonary|thyroid)\b)[^;]){0,60}?"
_HEART = r"(?:heart|cardiac|cardiopericardial|cardio ?mediastinal silhouette)"
_MEDIASTINUM = r"(?:cardio ?)?mediastin(?:um|al (?:contours?|silhouettes?|width|shadow))"
_OF = r"(?: of)?(?: the)?(?: (?:upper|superior|right|left))* "
_MENTIONS = {
    "enlarged_cardiomediastinum": rf"""{_MEDIASTINUM}{_GAP} (?:widen\w+|wide|enlarge\w+|prominen\w+)
        |(?:widen\w+|wide|enlarge\w+|prominen\w+){_OF}{_MEDIASTINUM}|mediastinal (?:widening|enlargement|prominence)""",
    "cardiomegaly": rf"""cardiomegaly
        |{_HEART}(?:{_GAP}| .{{0,30}}normal (?:or|to)(?: \w+ly)?) (?:enlarge(?:d|ment)|borderline)
        |(?:heart|cardiac (?:silhouette|size))(?: size)?(?: (?:is|xxxx|remains|appears|not|\w+ly))* (?:large|prominent)
        |(?:enlarge(?:d|ment)|large|borderline)(?: in size| size| in)?{_OF}{_HEART}(?! (?:fat|pace\w+|device))
        |increased? (?:in )?(?:heart|cardiac) size""",
    "lung_opacity": r"""opaci(?:ty|ties|fication|fications|fied)|infiltrat(?:e|es|ion)|air ?space (?:disease|process)
        |(?:interstitial|reticular|reticulonodular) (?:lung )?(?:markings|pattern|prominence|abnormality|disease)
        |haziness|scar(?:s|ring)?""",
    "lung_lesion": r"""nodules?|nodular (?:\w+ ){0,3}?(?:opacit|densit)(?:y|ies)|mass(?:es)?(?! effect)
        |(?:lung|pulmonary|cavitary|lobe) lesions?|neoplasm|carcinoma|malignancy|tumou?r|metastas[ie]s""",
    "edema": r"""o?edema|(?:heart|cardiac) failure|chf|congest(?:ion|ed)|(?:fluid|volume) overload
        |vascular (?:engorgement|redistribution|prominence)""",
    "consolidation": r"consolidat(?:ions?|ive|ed)",
    "pneumonia": r"(?:broncho)?pneumonias?|infect(?:ions?|ious)",
    "atelectasis": r"""atelecta\w+|(?:lobe|lobar|lung|segmental) collapse|collapse of the (?:\w+ ){0,4}(?:lobes?|lung)
        |collapsed (?:\w+ ){0,2}(?:lobe|lung)""",
    "pneumothorax": r"(?:hydro|hemo)?pneumothora(?:x|xes|ces)|pleural air",
    "pleural_effusion": r"effusions?|pleural fluid|hydrothorax",
    "pleural_other": r"""pleural(?:[ /-]parenchymal)? (?:thickening|scar\w*|plaques?|calcifications?)|fibrothorax
        |(?<!cystic )fibrosis""",
    "fracture": r"fracture[sd]?",
    "support_devices": r"""catheters?|tubes?|tubing|picc|pacemaker|pacer|defibrillator|a?icd|stents?|drains?|ett
        |(?:central|venous|jugular|ij|subclavian|arterial|dialysis) lines?|port(?:-?a-?cath)?|mediport|swan-ganz
        |(?:cardiac|pacing|assist|support) devices?|balloon pump|tracheostomy""",
}
_MENTION = [(FINDINGS.index(finding), _words(pattern)) for finding, pattern in _MENTIONS.items()]

# Phrases that hold a finding's word but mean something else.
_OTHER_MEANING = _words(
    r"""(?<!pleural and )(?:pericardial|joint|suprapatellar) (?:effusions?|fluid)
    |(?:soft tissue|subcutaneous) (?:o?edema|mass(?:es)?)
    |granulomatous infection|(?:thyroid|breast) (?:mass|nodule)|(?<!non-)(?<!non )calcified (?:\w+ ){0,4}?nodules?"""
)
# Phrases that hold a negation's word but leave the finding standing.
_NOT_A_NEGATION = _words(
    r"""(?:no|not|without)(?: (?:\w+ly|significant|substantial|appreciable|relevant|interval|definite|evidence of))*
    [ ](?:changed?|changes(?= in)|increased?(?= in| since|$)|improve\w+|progress\w+|worsen\w+)|not only
    |(?:partial\w*|incomplete\w*|near\w*|almost|largely|mostly|not)(?: complete\w*| fully| interval)?
    [ ](?:resol|clear)\w+|not (?:\w+ )?(?:seen|present|evident|visible) (?:on (?:the )?(?:prior|previous)|previously)"""
)
_NOT_EXCLUDED = _words(
    r"""(?:cannot|can ?not|can't|not|difficult to|hard to|impossible to)(?: be| \w+ly)* (?:excluded?|ruled? out)"""
)
_CLAUSE_END = re.compile(
    r""";|\b(?:but|however|although|though|except|whereas|while|otherwise|(?:apart|aside)\ from|other\ than
    |there\ (?:is|are|has|have|may)|with(?!\ (?:no|or)\b)(?<!compatible\ with)(?<!consistent\ with))\b
    |(?:,|\band)\ (?:the|a|an|\w+\ (?:is|are)\ (?!not|seen|identified|present|noted|demonstrated|visualized))\b
    |(?<=present),|(?<=noted),|(?<=seen),
    |,\ (?:small|large|left|right|bibasilar)(?=(?:(?!\bor\b).)*$)(?!.*\b(?:seen|identified)\b)
    |(?<!\bno\ )(?<!\bor\ )(?<!\bof\ )(?<!\bfor\ )(?<!without\ )(?<!\bis\ )(?<!\bare\ )(?<!\bbe\ )(?<!possible\ )
     (?<!represent\ )(?<!suggest\ )(?<!reflect\ )(?<!probable\ )(?<!definite\ )(?<!ly\ )(?<!\bto\ )(?<!\bwith\ )
     \b(?=(?:mild|moderate|severe|minimal|stable|persistent|unchanged|heart\ size)\ )""",
    re.VERBOSE,
)
_NEGATED_BEFORE = _words(
    r"""no|not|without|neither|nor|negative for|(?:free|clear|absence|lack|resolution|removal|clearing) of
    |resolved|removed|rather than|(?:evaluate|assess|evaluation|assessment) for|history of"""
)
_NEGATED_AFTER = _words(
    r"""(?:not|no longer)(?: \w+ly| well| as well)?[ -]
    (?:seen|identified|visuali[sz]ed|visible|present|evident|apparent|appreciated|demonstrated|detected)
    |resolved|cleared|removed|absent|unlikely|excluded|ruled out|(?<=: )(?:none|no$|negative)"""
)
_ONE_VIEW_ONLY = re.compile(r" (?:on|in) the (?:lateral|frontal|pa|ap)\b")
_HEDGED_BEFORE = _words(
    r"""may|maybe|might|could|possibl[ey]|possibility|less likely|perhaps|question\w*|suspect\w*|suspicio\w+
    |suggest\w*|concern\w*|worrisome|equivocal|presum\w+|differential|versus|vs|either|borderline
    |consider\w*|rule out|correlate|unexcluded|if"""
)
_HEDGED_AFTER = re.compile(
    r"^(?: \w+)? ?(?:\b(?:or|versus|vs)\b|/)"
    r"|\b(?:unexcluded|if any|(?:is|are) (?:\w+ )?(?:possible|suspected|questioned)$|(?:may|could) be present)"
)
_GUESSES = re.compile(r"\b(?:may|maybe|might|could|possibl[ey]|question\w*)\b.*\b(?:or|versus|vs)\b")
_RANK = (ABSENT, DIFFERENTIAL, UNCERTAIN, PRESENT)


def _state(before: str, after: str) -> int | None:
    """The state of a mention from the rest of its clause; None if it is denied."""
    if _NEGATED_BEFORE.search(before):
        return None
    denial = _NEGATED_AFTER.search(after)
    if denial and not _ONE_VIEW_ONLY.match(after, denial.end()) and not _NEGATED_BEFORE.search(after[: denial.start()]):
        return None
    guesses = _GUESSES.search(before + after)
    if guesses and guesses.start() < len(before):
        return DIFFERENTIAL
    return UNCERTAIN if _HEDGED_BEFORE.search(before) or _HEDGED_AFTER.search(after) else PRESENT


@lru_cache(maxsize=2**16)
def sentence_findings(sentence: str) -> tuple[tuple[int, int], ...]:
    """The index and state of each finding that one sentence states or suspects."""
    text = _OTHER_MEANING.sub("item", sentence.lower())
    if not any(pattern.search(text) for _, pattern in _MENTION):
        return ()
    text = _NOT_A_NEGATION.sub("as before", _NOT_EXCLUDED.sub("unexcluded", text))
    ends = [0, *(match.start() for match in _CLAUSE_END.finditer(text)), len(text)]
    found = []
    for index, pattern in _MENTION:
        for mention in pattern.finditer(text):
            start = max(end for end in ends if end < mention.end())
            stop = min(end for end in ends if end >= mention.end())
            state = _state(text[start : mention.end()], text[mention.end() : stop])
            if state is not None:
                found.append((index, state))
    return tuple(found)


class RuleLabeller:
    """Labels English reports: 1 present, -1 uncertain, -2 one of several guesses, 0 denied or not mentioned.

    >>> RuleLabeller()(["Mild cardiomegaly. Possible edema. No effusion."])[0, [1, 4, 9]].tolist()
    [1, -1, 0]
    """

    name = "rules"

    def __call__(self, reports: Sequence[str]) -> np.ndarray:
        labels = np.zeros((len(reports), len(FINDINGS)), dtype=np.int8)
        for row, report in zip(labels, reports, strict=True):
            for sentence in split_sentences(report):
                for index, state in sentence_findings(sentence):
                    row[index] = max(row[index], state, key=_RANK.index)
        labels[:, -1] = no_finding(labels)
        return labels
