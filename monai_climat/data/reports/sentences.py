"""Cutting a report into sentences."""

import re

_LIST_NUMBER = re.compile(r"(?:^|(?<=[.:]\s)|(?<=\n))[ \t]*\d{1,2}[.)](?=\s+[^\d\s])")
_ABBREVIATION = re.compile(r"\b(?:dr|vs|approx|e\.g|i\.e|[ap]\.m)\.(?=[\s,])", re.IGNORECASE)
_END = re.compile(
    r"""[.!?]+(?=\s|$)            # not the point in 1.5 cm
    | (?<=[a-z])\.(?=[A-Za-z]{2}) # a forgotten space
    | \n\s*\n                     # a paragraph; a single line break may only be hard wrapping
    | \n(?=\s*(?:[-*•]\s|[A-Z][a-z]+\b|No\b))""",
    re.VERBOSE,
)


def split_sentences(report: str) -> list[str]:
    """The sentences of a report, without list numbers, closing punctuation or line breaks.

    >>> split_sentences("1. A 1.5 cm\\nnodule. 2. No effusion.")
    ['A 1.5 cm nodule', 'No effusion']
    """
    report = _LIST_NUMBER.sub(". ", _ABBREVIATION.sub(lambda match: match[0].replace(".", ""), report))
    sentences = (" ".join(part.split()).strip(" ,;:-*•") for part in _END.split(report))
    return [sentence for sentence in sentences if sentence]
