"""A labeller for the 14 CheXpert findings that needs no download."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from monai_climat.data.reports import scope
from monai_climat.data.reports.findings import ABSENT, DIFFERENTIAL, FINDINGS, PRESENT, UNCERTAIN, no_finding
from monai_climat.data.reports.lexicon import MENTIONS, OTHER_MEANING
from monai_climat.data.reports.sections import about_the_image
from monai_climat.data.reports.sentences import split_sentences

_WEAKEST_FIRST = (ABSENT, DIFFERENTIAL, UNCERTAIN, PRESENT)


class Mention(NamedTuple):
    """A finding that a sentence speaks of: its name, its state, and the clause that holds it."""

    finding: str
    state: int
    clause: str


class RuleLabeller:
    """Labels English reports by the words for each finding, and the negations and hedges around them.

    The result is an int8 array [reports, 14]: 1 present, -1 uncertain, -2 one of several guesses, and 0 denied or not
    mentioned. Where a report mentions a finding twice, the earlier state in that list wins. Of a whole report, only the
    findings and the impression are read.

    Example:
        >>> RuleLabeller()(["Mild cardiomegaly. Possible edema. No effusion."])[0, [1, 4, 9]].tolist()
        [1, -1, 0]
    """

    name = "rules"

    def __call__(self, reports: Sequence[str]) -> np.ndarray:
        labels = np.zeros((len(reports), len(FINDINGS)), dtype=np.int8)
        for row, report in zip(labels, reports, strict=True):
            for sentence in split_sentences(about_the_image(report, "both")):
                for mention in find_mentions(sentence):
                    index = FINDINGS.index(mention.finding)
                    row[index] = max(row[index], mention.state, key=_WEAKEST_FIRST.index)
        labels[:, -1] = no_finding(labels)
        return labels


@lru_cache(maxsize=2**16)
def find_mentions(sentence: str) -> tuple[Mention, ...]:
    """Every mention of a finding in one sentence, denials included."""
    text = OTHER_MEANING.sub("item", sentence.lower())
    mentioned = {finding: pattern for finding, pattern in MENTIONS.items() if pattern.search(text)}
    return tuple(_read_mentions(scope.normalise(text), mentioned)) if mentioned else ()


def stated_findings(sentence: str) -> dict[str, int]:
    """The strongest state of each finding that one sentence states or suspects."""
    mentions = sorted(find_mentions(sentence), key=lambda mention: _WEAKEST_FIRST.index(mention.state))
    return {mention.finding: mention.state for mention in mentions if mention.state != ABSENT}


def _read_mentions(text: str, patterns: dict[str, re.Pattern[str]]) -> Iterator[Mention]:
    ends = scope.clause_ends(text)
    for finding, pattern in patterns.items():
        for match in pattern.finditer(text):
            # A mention lies where its match ends, so that "the heart is not enlarged" has its cue before it.
            position = match.end()
            clause = bisect_left(ends, position)
            before = text[ends[clause - 1] : position]
            after = text[position : ends[clause]]
            state = ABSENT if scope.is_denied_field(text, position) else scope.state_of(before, after)
            yield Mention(finding, state, before + after)
