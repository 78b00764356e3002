"""Cutting a report into sentences, whether it is prose, hard-wrapped, a list or a filled-in template."""

import re
from collections.abc import Iterator
from itertools import pairwise

from monai_climat.data.reports.patterns import words

_BULLET = re.compile(r"(?:[-*•–—·>]+|\(?[a-z]\))\s*(?=[^\W\d]|\d+\.?\d* ?[cm]m\b)")
_NUMBER = re.compile(r"(?:(?<!\S)|(?<=[A-Za-z]\.))[(#]?(\d{1,2})[.)](?=\s|[^\W\d])")
_FIELD = r"[A-Za-z][\w/&-]*(?: [\w/&-]+){0,3} ?:(?!\d)"
_DENYING_LEAD_IN = re.compile(r"[^:]{0,60}\b(?:no|not|without|negatives?|absent)\b[^:]{0,60}:", re.IGNORECASE)
_BARE_ITEM = re.compile(r"(?!no\b)[\w-]+(?: [\w-]+){0,2}\.?", re.IGNORECASE)

# Whether a line break ends a statement is judged by the words on either side of it.
_SHORTEST_WRAPPED = 30  # characters; in running prose, a longer line ends only because it is full
_CANNOT_END = words(
    r"""an?|the|no|not|n?or|and|but|of|in|on|at|to|for|from|with|without|within|by|as|than|is|are|was|were|be|been
    |has|have|may|any|there|that|which|possible|probable|definite|acute|focal|pleural|pulmonary|compression|tension|air"""
)
_CAN_END = words(
    r"""\w+(?:sis|ia|ion|ity|ness|ment|aly|thorax|ema|oma|[^su]s)|mass|nodule|fracture|infiltrate|disease|process
    |fluid|failure|change|thickening|scar|scarring|collapse|tube|line|catheter|device|pacemaker|lobe|base|apex
    |zone|lung|size|place|normal|clear|unremarkable|intact|enlarged|widened|stable|unchanged|seen|noted|identified
    |present|absent|evident|visible|visuali[sz]ed|resolved|removed|excluded|none|nil|negative|bilaterally|ptx"""
)
_MODIFIER = words(r"\w+(?:al|ic|ary|lar|ous|ant|ive|ly)|large|small|left|right|rib|airspace|displaced|[cm]m|[\d.]+")
_SIDE_OR_SIZE = words(r"left|right|bilateral|small|large|mild|moderate")
_CANNOT_START = words(
    r"""n?or|and|but|of|in|on|at|to|for|from|with|without|within|by|as|than|is|are|was|were|be|been|has|have|may|can
    |cannot|could|not|that|which|seen|noted|identified|present|appears?|remains?|versus|vs|suggest\w*|consistent"""
)
_ENDS_WITH_AN_ANSWER = re.compile(r": ?\w+$|\b(?:on|to) the (?:left|right)$")

_ABBREVIATION = re.compile(r"\b(?:dr|vs|approx|e\.g|i\.e|[ap]\.m)\.(?=[\s,])", re.IGNORECASE)
_ANSWER = r"(?:yes|no|none|nil|absent|present|negative|positive)"
# Other layouts, rewritten as fields with a colon and as lines.
_LAYOUT = [
    (re.compile(r"\(-\)|: ?-(?=[ \t]*(?:[,;]|$))", re.MULTILINE), ": no"),
    (re.compile(r"\(\+\)"), ": yes"),
    (re.compile(r"\[ \]|☐"), "\n- No "),
    (re.compile(r"\[[xX]\]|[☒☑]"), "\n- "),
    # "Effusion - no", "Effusion? No", "Effusion (no)", and an answer in a column of its own
    (
        re.compile(
            rf"(?<=\w)(?: ?(?:[-–—=?(]|:? ?\[|\.{{2,}})\s*|\t\s*| {{2,}})({_ANSWER})[)\]]?(?=[ \t]*(?:[.,;\r\n]|$))",
            re.IGNORECASE,
        ),
        r": \1",
    ),
    (re.compile(r"(?<=\w)(?:\t+| {3,}| (?=\(?[b-f]\) \w))(?=[\w(])"), "\n"),
]
_NEXT_FIELD = re.compile(
    rf"""(:\ ?(?i:{_ANSWER}))(?:[,;]\ |\ (?=\w+:))                       # after a short answer
    |(:[^:.]{{0,200}}?)(?:[,;]\ ?|(?<=[a-z])\ (?=[A-Z]))(?=(?-x:{_FIELD})) # after any other""",
    re.VERBOSE,
)
_SENTENCE_END = re.compile(
    r"""[.!?]+(?=\s|$)                    # not the point in "1.5 cm"
    | (?<=[A-Za-z]{2})\.(?=[A-Za-z]{2})   # a forgotten space
    | [•|]""",
    re.VERBOSE,
)


def split_sentences(report: str) -> list[str]:
    """The sentences of a report, without list marks, closing punctuation or line breaks.

    Each item of a list and each field of a template is a sentence. A field that was left empty is dropped.

    >>> split_sentences("1) A 1.5 cm\\nnodule 2) Effusion: no, Edema: yes")
    ['A 1.5 cm nodule', 'Effusion: no', 'Edema: yes']
    """
    text = _ABBREVIATION.sub(lambda match: match[0].replace(".", ""), report)
    parts = _SENTENCE_END.split(unwrap(text))
    fields = [field for part in parts for field in _split_fields(part)]
    sentences = [field.strip(" ,;:-*") for field in fields if not field.rstrip().endswith(":")]
    return [sentence for sentence in sentences if sentence]


def unwrap(report: str) -> str:
    """A report on one line and without list marks. A full stop is added where a line break or a mark ended a statement.

    >>> unwrap("- No evidence of\\npneumothorax\\n- Left effusion")
    'No evidence of pneumothorax. Left effusion'
    """
    has_full_stops = bool(re.search(r"[^\W\d]\.(?:\s|$)", report))
    is_running_prose = report.rstrip().endswith(".") and bool(re.search(r"[^\W\d]{2}\.[ \t]+\w", report))
    for pattern, replacement in _LAYOUT:
        report = pattern.sub(replacement, report)
    paragraphs = []
    for paragraph in re.split(r"\n\s*\n", _numbers_as_bullets(report)):
        lines: list[str] = []
        for line, starts_item in _list_items(paragraph):
            if lines and lines[-1][-1] not in ".!?:":
                is_wrapped = is_running_prose and _is_full(lines[-1], line)
                if starts_item or (not is_wrapped and _ends_statement(lines[-1], line, has_full_stops)):
                    lines[-1] = _closed(lines[-1])
            elif lines and lines[-1][-1] == ":" and line[0].isupper() and re.match(_FIELD, line):
                lines[-1] += "."  # A field that was left empty.
            lines.append(line)
        if lines:
            paragraphs.append(" ".join(lines))
    return " ".join([*map(_closed, paragraphs[:-1]), *paragraphs[-1:]])


def _closed(text: str) -> str:
    return text if text[-1] in ".!?" else text.rstrip(",;") + "."


def _list_items(paragraph: str) -> Iterator[tuple[str, bool]]:
    """Each line without its list mark, and whether it is an item of a list.

    A lead-in such as "No evidence of:" is repeated before every item below it.
    """
    lines = [" ".join(line.split()) for line in paragraph.splitlines() if line.strip()]
    lead_in = ""
    has_marks = False
    for line, next_line in pairwise([*lines, ""]):
        bullet = _BULLET.match(line)
        text = line[bullet.end() :] if bullet else line
        if lead_in and (bullet or (not has_marks and _BARE_ITEM.fullmatch(line))):
            yield f"{lead_in} {text}", True
            continue
        lead_in = ""
        earlier, stop, last = text.rpartition(". ")
        has_marks = bool(_BULLET.match(next_line))
        if _DENYING_LEAD_IN.fullmatch(last) and (has_marks or _BARE_ITEM.fullmatch(next_line)):
            lead_in = last
            text = earlier + stop.strip()
        if text:
            yield text, bool(bullet)


def _numbers_as_bullets(report: str) -> str:
    """Put each numbered item on a line of its own. Within a sentence, only the next number of a list starts one."""
    expected = 0

    def replace(match: re.Match[str]) -> str:
        nonlocal expected
        before = report[max(match.start() - 80, 0) : match.start()].rstrip(" \t")
        number = int(match[1])
        starts_statement = not before or before[-1] in ".:" or (before[-1] == "\n" and number == 1)
        if not (starts_statement or number == expected or re.search(r"[.:]\s+$", before)):
            return match[0]
        expected = number + 1
        return "\n- "

    return re.sub(r"\n[ \t]*\n- ", "\n- ", _NUMBER.sub(replace, report))


def _is_full(line: str, next_line: str) -> bool:
    """Whether a line of running prose ends only for want of room."""
    starts_finding = _CAN_END.fullmatch(line.split()[-1].lower()) and _SIDE_OR_SIZE.match(next_line.lower())
    return len(line) >= _SHORTEST_WRAPPED and not starts_finding and not _starts_anew(next_line)


def _starts_anew(line: str) -> bool:
    """Whether a line starts with a capitalised word, with "no", or with the name of a field."""
    first_word = line.split()[0]
    return first_word.istitle() or first_word.lower() == "no" or (line[0].isupper() and bool(re.match(_FIELD, line)))


def _ends_statement(line: str, next_line: str, has_full_stops: bool) -> bool:
    """Whether the break between two lines ends a statement, or only wraps it."""
    last_word = line.split()[-1].lower()
    next_word = next_line.split()[0].rstrip(".,")
    if re.match(_FIELD, next_line) and next_word[0].isupper():
        return True
    if last_word[-1] in ",-/(" or next_word.startswith("("):
        return False
    if _CANNOT_START.fullmatch(next_word.lower()) and not next_word.istitle():
        return False
    if _ENDS_WITH_AN_ANSWER.search(line[-40:].lower()):
        return next_word.istitle() or not next_line.endswith(".")
    if _CANNOT_END.fullmatch(last_word):
        return False
    if _starts_anew(next_line) or _CAN_END.fullmatch(last_word):
        return True
    return not has_full_stops and not _MODIFIER.fullmatch(last_word)


def _split_fields(sentence: str) -> list[str]:
    return _NEXT_FIELD.sub("\\1\\2\n", sentence).split("\n")
