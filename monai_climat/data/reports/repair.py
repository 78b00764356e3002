"""Rewriting a sentence so that it says only what one image can show, with no de-identification placeholder.

The sentence is put in lower case, and lists of substitutions are applied in order. They leave markers in capitals:

    XXXX   a placeholder or a date stood here
    SINCE  a reference to an earlier study stood here; a clause that still has one at the end is dropped
    STILL  a word such as "stable" stood before what follows
    KEPT   a word such as "unchanged" was the predicate; "is KEPT" becomes "is present"
"""

import re
from functools import lru_cache

from monai_climat.data.reports.findings import NOT_ASSESSED_LINE
from monai_climat.data.reports.rule_labeller import find_mentions, stated_findings

Rules = list[tuple[re.Pattern[str], str]]


def _rules(*pairs: tuple[str, str]) -> Rules:
    return [(re.compile(re.sub(r"\n\s*", "", pattern), re.IGNORECASE), replacement) for pattern, replacement in pairs]


_PLACEHOLDER = re.compile(r"\[\*\*[^]]{0,60}\]|<unk>|_{2,}|x{4,}|\b\d{1,4}[/-]\d\d?[/-]\d{2,4}\b", re.IGNORECASE)
_GAP = "XXXX"
_HOW = r"(?:(?:\w+ly|overall|also|otherwise|likewise|somewhat|further) )*"
_IS = r"(?:is|are|appears?|remains?|(?:has|have)(?: been| remained)?)"
_SEEN = r"(?:seen|noted|demonstrated|identified|visuali[sz]ed|described|present|observed)"
_EXAM = r"(?:exam(?:ination)?s?|stud(?:y|ies)|radiographs?|films?|x-\w+|imaging|images?|ct|scans?)"
_EARLIER = rf"""(?:(?:the|a|an|that|most|recent|multiple|patient's) )*
    (?:(?:prior|previous|preceding|earlier|comparison|last|outside|{_GAP})(?: (?:chest|portable|{_GAP}|{_EXAM}))*
    |(?:chest )?{_EXAM}|before|yesterday)(?:,? (?:of|from|dated|on|performed|obtained) [^,;]{{1,30}}?)?
    (?=$|[,;)]| (?:and|with|there|the|is|are|which)\b)"""
_SAME = r"(?:stable|unchanged|similar(?! to)|persistent|not (?:\w+ly )?changed)"
_CHANGED = rf"""(?:{_SAME}|new(?:[ -]onset)?|improved|improving|worsened|worsening|worse(?! (?:than|on|in|at))
    |resolving|progressed)"""
_ASPECT = r"(?: in (?:size|appearance|position|configuration|extent)(?: and (?:size|appearance|position|contour))?)?"
_LESION = r"(?:effusions?|edema|opacit\w+|atelectasis|pneumothorax|consolidation)"
_PREPOSITION = r"(?:in|on|at|of|to|from|with|within|over|overlying|along|near|by|for|throughout|through)"
_EVOLVED = rf"{_HOW}(?:{_CHANGED}|developed){_ASPECT}(?=$|[,;]| (?:with|in the|at the|on the)\b)"
_FUNCTION_WORD = (
    rf"(?:{_PREPOSITION}|{_IS}|{_SEEN}|and|or|but|which|that|was|were|the|a|an|would|like|intact|normal|blunt\w+)"
)

# A template's field becomes a sentence: "effusion: none" is "no effusion".
_ANSWERS = _rules(
    (r"^([^:]+?) ?: ?(?:no|n|none|nil|absent|negative|not (?:seen|present))(?: seen)?$", r"no \1"),
    (r"^([^:]+?) ?: ?(?:yes|y|present|positive)$", r"\1"),
    (r"^nil ", "no "),
    (r"\b(of|for|^no): ", r"\1 "),
)

_COMPARISONS = _rules(
    # References to an earlier study.
    (rf",? ?\b(?:(?:as|when) )?(?:compared (?:to|with)|in comparison (?:to|with)|relative to) {_EARLIER}", " SINCE"),
    (rf",? ?\b(?:and )?{_HOW}(?:similar to|as (?:{_SEEN} )?(?:on|in)|as) {_EARLIER}", ""),
    (rf"({_CHANGED}{_ASPECT}|creased|change) from {_EARLIER}", r"\1 SINCE"),
    # A finding that has changed is still there.
    (rf"\b(?:larger|smaller|better|worse) than (?:on |in )?{_EARLIER}", "stable"),
    (rf"\b(is|are) {_HOW}(?:larger|smaller|better)(?=$|[,;])", r"\1 stable"),
    (rf"\b({_LESION} (?:is|are)) {_HOW}(?:in|de)creased(?=$|[,;])", r"\1 stable"),
    (r"\bno new\b", "no SINCE"),  # Which says nothing of what was there already.
    (rf",? ?\bsince {_EARLIER}|,? ?\bin the (?:interval|interim)\b", " SINCE"),
    (rf",? (?:and |which {_IS} )?{_HOW}(?:in|de)creased{_ASPECT} SINCE", " stable"),
    (rf"\b(has|have) {_HOW}(?:in|de)creased\b", r"\1 improved"),
    (r"^ ?SINCE,? |^(?:interval|interim) (?=(?:in|de)creased|worsening|improved)", ""),
    (r"^(?:there (?:is|has been) )?(?:\w+ )?(?:interval )?(?:improvement|worsening) (?:in|of) (?:the )?", "STILL "),
    (rf"({_CHANGED}{_ASPECT}|developed|change) SINCE", r"\1"),
    # Words of change or sameness, as a second predicate, as the only predicate, and before a noun.
    (rf"\b{_SAME},? (?:and|but) (?=\w)", ""),
    (rf"(?:,? (?:and|but|which)|,) (?:{_IS} )?{_HOW}{_CHANGED}{_ASPECT}(?=$|[,;])", ""),
    (rf"\b(?:is|appears|remains|has) {_EVOLVED}", "is KEPT"),
    (rf"\b(?:are|appear|remain|have) {_EVOLVED}", "are KEPT"),
    (rf" {_HOW}{_SAME}{_ASPECT}(?=$|[,;])", " KEPT"),
    (r",? (?:with no|without) (?:significant |interval )*change$", ""),
    (
        rf"""^(?:there (?:is|has been) )?(?:no (?:\w+ ){{0,2}}(?:change|decrease|increase|reduction|resolution
        |improvement) (?:in|of)(?:(?: the)? (?:size|position) of)?|(?:interval )?
        (?:development|placement|insertion|redemonstration) of|again {_SEEN}(?: is| are)?
        |{_HOW}{_SAME} (?:appearance|position) of) (?:the |an? )?""",
        "STILL ",
    ),
    (rf"\b(?:once )?again,? ?|\b(?:still|now|persistently) |\bpreviously {_SEEN} (?=.* KEPT)", ""),
    (rf"\b(?:(?:grossly|relatively|essentially) )?(?:{_CHANGED}|continued)(?:[ -]appearing)?,? (?=\w)", "STILL "),
    (r"^redemonstrated ", "STILL "),
    (r"\bredemonstrated\b", "seen"),
    (r"\b(?:remains|continues to be)\b", "is"),
    (r"\b(?:remain|continue to be)\b", "are"),
    (r"\bpersists\b", "is KEPT"),
    (r"\bpersist\b", "are KEPT"),
)
_STILL_COMPARES = re.compile(
    rf"""(?-i:SINCE)|\b(?:stable|stability|unchanged|changed|interval|interim|again|previously|comparisons?|since|new|newly
    |persist\w*|redemonstrat\w+|improv\w+|worsen\w*|resol(?:v\w+|ution)|cleared|remov\w+|no\ longer|progress\w+
    |yesterday|today|(?:no|without|little)\ (?:\w+\ ){{0,2}}change(?!s)
    |ha(?:s|ve)\ (?:been\ )?(?:\w+ly\ )?(?:not\ )?(?:\w+creased|advanced|moved
    |developed|grown|withdrawn|pulled|exchanged|repositioned|extubated)|(?:in|de)creased?\ in\ size|(?:in|de)creasing
    |(?:prior|previous|preceding|earlier|recent|last|outside)(?:\ \w+)?\ {_EXAM}|(?:prior|previous|before|earlier)$
    |(?:from|to|than|on|with)\ (?:the\ )?(?:prior|previous)(?=[,;]|\ (?:and|with|there)\b)|dating\ back
    |(?:on|in)\ (?:the\ )?(?:chest\ )?ct|dr|discussed|communicated|(?:tele)?phone|paged|notifi\w+|^changes?$)\b""",
    re.IGNORECASE | re.VERBOSE,
)
# A stable heart or mediastinum says nothing about this image; a stable nodule is still a nodule.
_ONLY_ANATOMY = re.compile(
    r"""(?:(?:the|and|of|is|are|there|this|these|appearance|overall|size|heart|cardi\w+l|cardiac|cardio|mediastin\w+
    |hil[aiu]\w*|contours?|silhouettes?|lungs?|volumes?|pulmonary|vascula\w+|bon[ey]s?|osseous|structures?|chest|aort\w+
    |thoracic|soft|tissues?|aeration|findings|exam\w*|frontal|lateral|views|show|an?|upper|left|right|lobe
    |KEPT|STILL|XXXX)\b[ ,:]*)+""",
    re.IGNORECASE | re.VERBOSE,
)

_PLACEHOLDERS = _rules(
    # Stock phrases whose hidden word is known.
    (rf"{_GAP}(?:[ /-]+{_GAP})+", _GAP),
    (rf"\bx-{_GAP}", "x-ray"),
    (rf"\blymph {_GAP}", "lymph nodes"),
    (rf"\b(is|are) in {_GAP}(?=$|,| with\b)", r"\1 in place"),
    (rf"\bheart {_GAP} (?=is\b)", "heart "),
    (rf"{_GAP} onset ", ""),
    (rf"{_GAP} of (?=(?:\w+ ){{0,2}}(?:atelectasis|scarring))", "areas of "),
    (rf"\b[\d.]+ {_GAP} (?=nodul|mass|opacit|densit|calcifi)| and {_GAP}(?= (?:air|opacit|densit|interstitial))", " "),
    (rf"\b((?:both|bilateral) costophrenic) {_GAP}|\b(costophrenic) {_GAP}(?= are)", r"\1\2 angles"),
    (rf"\bcostophrenic {_GAP}", "costophrenic angle"),
    (rf"\bpulmonary {_GAP}(?= and\b| are\b|,| appear\b)", "pulmonary vessels"),
    (rf"\bthere (?:is|are) no {_GAP} of\b", "there is no evidence of"),
    (rf"\b(sternotomy) {_GAP}(?= (?:noted|and)\b|$|,)", r"\1"),
    # What stood before these verbs, or between a comma and a diagnosis, was a hedge.
    (rf"(?:\b(?:most|is|are) )?{_GAP} (?:to )?(represent|reflect|indicate|be)\b", r"may \1"),
    (rf"(?:\bmost )?{_GAP} (?=represent|reflect|related|secondary|due)", "possibly "),
    (rf"(?:(?<=, )|\bmost ){_GAP} (?!(?:\w+ )?(?:opacit|densit)|{_FUNCTION_WORD}\b|\w+ed\b)", "possibly "),
    (rf"\b(which (?:is|are)|most) {_GAP} (?=an? )", r"\1 possibly "),
    (rf"\b(size|lungs|{_IS}) {_GAP} (?=within|clear|normal)", r"\1 "),
    # A hidden adjective, or a hidden place at the end, can go without harm.
    (rf"{_GAP} (?!{_FUNCTION_WORD}\b)(?=\w)", ""),
    (rf"(?<=\w)(?<!tip) (?!of|to){_PREPOSITION} (?:(?!{_FUNCTION_WORD}\b)\w+ |the |an? ){{0,4}}{_GAP}$", ""),
)
# The markers are removed, and articles and spacing mended.
_TIDY = _rules(
    (r"(?-i:STILL )", ""),
    (r"\b(is|are) (?-i:KEPT)", r"\1 present"),
    (r" ?(?-i:KEPT)", ""),
    (r"\ban (?=[bcdfgjklmnpqrstvwyz][a-z]*[aeiouy]|h(?!our))", "a "),
    (r"\ba (?=[aeio]\w\w|8|1[18]\b)", "an "),
    (r" +([,;])", r"\1"),
)
# A sentence that starts or ends in mid-phrase.
_BROKEN = re.compile(
    rf"(?:^|\b(?:{_PREPOSITION}|{_IS}|be|and|or|the|an?|no|most))$"
    r"|^(?:and|or|but|which|is|are)\b|\b(?:is|are) (?:of|and)\b",
    re.IGNORECASE,
)


def _apply(rules: Rules, text: str) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return " ".join(text.split()).strip(" ,;:")


def _unusable(clause: str) -> bool:
    """Whether a clause still compares, still has a placeholder, or has nothing left to say."""
    emptied = ("KEPT" in clause or "STILL" in clause) and _ONLY_ANATOMY.fullmatch(clause)
    return bool(emptied or _GAP in clause or _STILL_COMPARES.search(clause))


def _findings(sentence: str) -> set[str]:
    return set(stated_findings(sentence))


@lru_cache(maxsize=2**16)
def repair_sentence(sentence: str) -> str:
    """The sentence in lower case, without comparisons and placeholders; empty if nothing sound is left of it.

    A repair never states a finding that the sentence did not: "the effusion has resolved" is dropped whole.

    >>> repair_sentence("Stable cardiomegaly"), repair_sentence("The XXXX are intact")
    ('cardiomegaly', '')
    """
    original = _PLACEHOLDER.sub(_GAP, sentence.lower())
    if original.startswith(NOT_ASSESSED_LINE.lower()):
        return ""
    if find_mentions(original):
        original = _apply(_ANSWERS, original)
    text = _apply(_COMPARISONS, original)
    if _GAP in text:
        text = _apply(_PLACEHOLDERS, text)
    if text == original and not _unusable(text):
        return text
    clauses = [text]
    if _unusable(text) or "STILL" in text or "KEPT" in text:
        clauses = re.split(r"(?=[,;] |(?<!consistent)(?<!compatible) with | \()", text)
    # What follows the first clause depends on it, unless it states a finding of its own.
    if _unusable(clauses[0]) and not _findings(text) - _findings(clauses[0]):
        return ""
    kept = "".join(clause for clause in clauses if not _unusable(clause.strip(" ,;")))
    text = _apply(_TIDY, re.sub(r"^[,; ]*(?:with |and |but )?", "", kept))
    lost_its_subject = kept != "".join(clauses) and re.match(rf"{_PREPOSITION} ", text)
    if lost_its_subject or _ONLY_ANATOMY.fullmatch(text) or _BROKEN.search(text):
        return ""
    return "" if _findings(text) - _findings(original) else text
