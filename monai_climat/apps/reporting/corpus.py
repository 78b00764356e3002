"""The training reports as tokens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from monai_climat.data.reports.findings import FINDINGS, label_reports
from monai_climat.data.reports.sentences import split_sentences
from monai_climat.data.reports.text import Vocabulary, readable
from monai_climat.inferers.outline import ReportOutline

LEAST_SENTENCES = 3  # for a finding's heading to be learned
REST, ASIDE = len(FINDINGS) - 1, len(FINDINGS)  # the headings after those of the findings; an aside is never written


class Sentence(NamedTuple):
    text: str
    tokens: list[int]
    findings: list[int]  # those that it states


@dataclass
class Corpus:
    """For each study, the sentences that can be learned, and its findings."""

    vocabulary: Vocabulary
    reports: list[list[Sentence]]
    findings: np.ndarray

    @classmethod
    def encode(cls, texts: Sequence[str], findings: np.ndarray, vocabulary: Vocabulary, labeller: str) -> "Corpus":
        parts = [split_sentences(text) for text in texts]
        tokens = {part: ids for part in sorted({p for row in parts for p in row}) if (ids := vocabulary.encode(part))}
        prose = [readable(vocabulary.decode(ids)) for ids in tokens.values()]
        sentences = {
            part: Sentence(text, tokens[part], np.flatnonzero(stated[:-1]).tolist())
            for part, text, stated in zip(tokens, prose, label_reports(prose, labeller), strict=True)
        }
        return cls(vocabulary, [[sentences[part] for part in row if part in tokens] for row in parts], findings)

    def plain(self, row: int) -> list[int]:
        """A report's tokens in the order in which they were written."""
        return [token for sentence in self.reports[row] for token in sentence.tokens]

    def outline(self, train: np.ndarray) -> dict[str, Any]:
        """The config of a `ReportOutline` with the findings that these reports state often enough."""
        return {
            "_target_": "ReportOutline",
            "first_heading": len(self.vocabulary),
            "full_stop": self.vocabulary.words.index("."),
            "findings": [topic for topic, sizes in enumerate(self._lengths(train)) if len(sizes) >= LEAST_SENTENCES],
        }

    def targets(self, outline: ReportOutline | None, train: np.ndarray, max_length: int) -> np.ndarray:
        """Every report from its start token to its end token, padded. Only whole sentences are cut from a long one.

        The shorter half of a finding's sentences go under its heading, so that it is later stated plainly. The longer
        ones ramble into other subjects; they are set aside, where they still teach the words.
        """
        stop, longest = self.vocabulary.words.index("."), [np.median(sizes or [0]) for sizes in self._lengths(train)]
        table = np.full((len(self.reports), max_length + 1), Vocabulary.PAD, np.int32)
        for row in range(len(table)):
            tokens = self.plain(row)
            if outline:
                parts = [
                    (REST if topic not in outline.findings else topic, words) for topic, words in self._topics(row)
                ]
                headed = sorted((t if len(words) <= longest[t] else ASIDE, words) for t, words in parts if t != REST)
                headed.append((REST, [token for topic, words in parts if topic == REST for token in words]))
                tokens = [token for topic, words in headed for token in (outline.first_heading + topic, *words)]
            if len(tokens) >= max_length:
                tokens = tokens[: max((at + 1 for at in range(max_length - 1) if tokens[at] == stop), default=0)]
            table[row, : len(tokens) + 2] = [Vocabulary.BOS, *tokens, Vocabulary.EOS]
        return table[:, : (table != Vocabulary.PAD).sum(axis=1).max()]

    def _topics(self, row: int) -> list[tuple[int, list[int]]]:
        """Each sentence's heading and tokens. Of several findings the last counts, which is the more specific one."""
        present = self.findings[row]
        return [(max((f for f in s.findings if present[f]), default=REST), s.tokens) for s in self.reports[row]]

    def _lengths(self, rows: np.ndarray) -> list[list[int]]:
        lengths: list[list[int]] = [[] for _ in FINDINGS]
        for topic, words in (pair for row in rows for pair in self._topics(row)):
            lengths[topic].append(len(words))
        return lengths[:REST]


def trimmed(targets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A batch of padded reports, no longer than its longest needs."""
    tokens = targets[rows].astype(np.int64)
    return tokens[:, : (tokens != Vocabulary.PAD).sum(axis=1).max()]


def drafts(tokens: Iterable[np.ndarray], vocabulary: Vocabulary) -> list[str]:
    """Generated tokens as readable reports. Those beyond the vocabulary are an outline's headings."""
    return [readable(vocabulary.decode(row[row < len(vocabulary)])) for row in tokens]
