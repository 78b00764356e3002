"""A labeller for the 14 CheXpert findings, or any others, that needs no download."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from monai_climat.data.reports import scope
from monai_climat.data.reports.findings import (
    ABSENT,
    DIFFERENTIAL,
    FINDINGS,
    NOT_ASSESSED_LINE,
    PRESENT,
    UNCERTAIN,
    no_finding,
    own_findings,
    standard_finding,
)
from monai_climat.data.reports.lexicon import MENTIONS, OTHER_MEANING, own_pattern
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

    The result is an int8 array [reports, findings]: 1 present, -1 uncertain, -2 one of several guesses, and 0 denied
    or not mentioned. Where a report mentions a finding twice, the earlier state in that list wins. Of a whole report,
    only the findings and the impression are read.

    Args:
        findings: names in lower case with underscores. One that is not among the 14 is looked for by its own words.

    Example:
        >>> RuleLabeller()(["Mild cardiomegaly. Possible edema. No effusion."])[0, [1, 4, 9]].tolist()
        [1, -1, 0]
    """

    name = "rules"

    def __init__(self, findings: Sequence[str] = FINDINGS) -> None:
        self.findings = [standard_finding(finding) or finding for finding in findings]

    def __call__(self, reports: Sequence[str]) -> np.ndarray:
        labels = np.zeros((len(reports), len(self.findings)), dtype=np.int8)
        own = own_findings(self.findings)
        for row, report in zip(labels, reports, strict=True):
            for sentence in split_sentences(about_the_image(report, "both")):
                for mention in find_mentions(sentence, own):
                    if mention.finding in self.findings:
                        index = self.findings.index(mention.finding)
                        row[index] = max(row[index], mention.state, key=_WEAKEST_FIRST.index)
        if "no_finding" in self.findings:
            labels[:, self.findings.index("no_finding")] = no_finding(labels, self.findings)
        return labels


@lru_cache(maxsize=2**16)
def find_mentions(sentence: str, own: tuple[str, ...] = ()) -> tuple[Mention, ...]:
    """Every mention in one sentence, denials included, of the 14 findings and of the user's `own` ones."""
    text = sentence.lower()
    if text.startswith(NOT_ASSESSED_LINE.lower()):
        return ()
    standard = _read_mentions(OTHER_MEANING.sub("item", text), MENTIONS)
    return (*standard, *_read_mentions(text, {finding: own_pattern(finding) for finding in own}))


def stated_findings(sentence: str) -> dict[str, int]:
    """The strongest state of each finding that one sentence states or suspects."""
    mentions = sorted(find_mentions(sentence), key=lambda mention: _WEAKEST_FIRST.index(mention.state))
    return {mention.finding: mention.state for mention in mentions if mention.state != ABSENT}


def _read_mentions(text: str, patterns: dict[str, re.Pattern[str]]) -> Iterator[Mention]:
    mentioned = {finding: pattern for finding, pattern in patterns.items() if pattern.search(text)}
    if not mentioned:
        return
    text = scope.normalise(text)
    ends = scope.clause_ends(text)
    for finding, pattern in mentioned.items():
        for match in pattern.finditer(text):
            # A mention lies where its match ends, so that "the heart is not enlarged" has its cue before it.
            position = match.end()
            clause = bisect_left(ends, position)
            before = text[ends[clause - 1] : position]
            after = text[position : ends[clause]]
            if scope.UNASSESSED.match(after):
                continue
            state = ABSENT if scope.is_denied_field(text, position) else scope.state_of(before, after)
            yield Mention(finding, state, before + after)
