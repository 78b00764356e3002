"""The training reports as tokens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monai_climat.data.reports.findings import FINDINGS, Labeller, label_reports
from monai_climat.data.reports.sentences import split_sentences
from monai_climat.data.reports.text import Vocabulary, readable
from monai_climat.inferers.outline import ReportOutline

FEWEST_SENTENCES = 3  # for a finding's heading to be learned


class Sentence(NamedTuple):
    tokens: list[int]
    findings: list[int]  # the indices of those that it states


@dataclass
class Corpus:
    """The reports of some studies, reduced to the sentences that the vocabulary can write.

    Attributes:
        reports: each study's sentences.
        findings: [studies, findings], boolean. The last column is "no finding".
    """

    vocabulary: Vocabulary
    reports: list[list[Sentence]]
    findings: np.ndarray

    @classmethod
    def encode(
        cls,
        texts: Sequence[str],
        findings: np.ndarray,
        vocabulary: Vocabulary,
        labeller: str | Labeller,
        names: Sequence[str] = FINDINGS,
    ) -> "Corpus":
        """`findings` are the studies' true ones, and `names` are their names."""
        by_report = [split_sentences(text) for text in texts]
        distinct = sorted({text for report in by_report for text in report})
        tokens = {text: ids for text in distinct if (ids := vocabulary.encode(text))}
        stated = label_reports([readable(vocabulary.decode(ids)) for ids in tokens.values()], labeller, names)
        sentences = {
            text: Sentence(ids, np.flatnonzero(labels[: findings.shape[1] - 1]).tolist())
            for (text, ids), labels in zip(tokens.items(), stated, strict=True)
        }
        reports = [[sentences[text] for text in report if text in sentences] for report in by_report]
        return cls(vocabulary, reports, findings)

    @property
    def has_text(self) -> np.ndarray:
        """Which studies have a sentence left to learn."""
        return np.array([bool(report) for report in self.reports])

    @property
    def num_headings(self) -> int:
        """An outline has a heading for each finding, one for the rest, and one for sentences that are set aside."""
        return self.findings.shape[1] + 1

    def tokens(self, row: int) -> list[int]:
        """A report's tokens in the order in which they were written."""
        return [token for sentence in self.reports[row] for token in sentence.tokens]

    def outline(self, train: np.ndarray) -> dict[str, object]:
        """The config of a `ReportOutline` with the findings that the `train` rows state often enough."""
        lengths = self._sentence_lengths(train)
        return {
            "_target_": "ReportOutline",
            "first_heading": len(self.vocabulary),
            "full_stop": self.vocabulary.words.index("."),
            "findings": [finding for finding, found in enumerate(lengths) if len(found) >= FEWEST_SENTENCES],
        }

    def targets(self, outline: ReportOutline | None, train: np.ndarray, max_length: int) -> np.ndarray:
        """Every report from its start token to its end token, padded. A long report loses its last sentences."""
        full_stop = self.vocabulary.words.index(".")
        median_lengths = [float(np.median(lengths or [0])) for lengths in self._sentence_lengths(train)]
        table = np.full((len(self.reports), max_length + 1), Vocabulary.PAD, np.int32)
        for row in range(len(table)):
            tokens = self._outlined(row, outline, median_lengths) if outline else self.tokens(row)
            if len(tokens) >= max_length:
                ends = [index + 1 for index in range(max_length - 1) if tokens[index] == full_stop]
                tokens = tokens[: max(ends, default=0)]
            table[row, : len(tokens) + 2] = [Vocabulary.BOS, *tokens, Vocabulary.EOS]
        return table[:, : (table != Vocabulary.PAD).sum(axis=1).max()]

    def stating_tokens(self, targets: np.ndarray) -> np.ndarray:
        """Which tokens of the `targets` belong to a sentence that states one of the study's findings."""
        is_stating = np.zeros(targets.shape, dtype=bool)
        for row, report in enumerate(targets):
            for finding, tokens in self._subjects(row):
                if finding is not None and len(tokens) <= len(report):
                    for start in np.flatnonzero((sliding_window_view(report, len(tokens)) == tokens).all(axis=1)):
                        is_stating[row, start : start + len(tokens)] = True
        return is_stating

    def _outlined(self, row: int, outline: ReportOutline, median_lengths: Sequence[float]) -> list[int]:
        """A report's tokens with each sentence about a finding under a heading, and then the rest.

        The shorter half of a finding's sentences go under its own heading, so that it is later stated plainly. The
        longer ones ramble into other subjects. They go under a heading that is never written, and teach only words.
        """
        rest_heading = outline.first_heading + self.findings.shape[1] - 1
        aside_heading = rest_heading + 1
        headed = []
        rest = [rest_heading]
        for finding, tokens in self._subjects(row):
            if finding is None or finding not in outline.findings:
                rest += tokens
            elif len(tokens) <= median_lengths[finding]:
                headed.append([outline.first_heading + finding, *tokens])
            else:
                headed.append([aside_heading, *tokens])
        return [token for part in [*sorted(headed), rest] for token in part]

    def _subjects(self, row: int) -> list[tuple[int | None, list[int]]]:
        """Each sentence's finding, if any, and its tokens. Of several findings the last is the most specific."""
        subjects = []
        for sentence in self.reports[row]:
            present = [finding for finding in sentence.findings if self.findings[row, finding]]
            subjects.append((max(present, default=None), sentence.tokens))
        return subjects

    def _sentence_lengths(self, rows: np.ndarray) -> list[list[int]]:
        """For each finding, the lengths of the sentences about it."""
        lengths: list[list[int]] = [[] for _ in range(self.findings.shape[1] - 1)]
        for row in rows:
            for finding, tokens in self._subjects(row):
                if finding is not None:
                    lengths[finding].append(len(tokens))
        return lengths


def trimmed(targets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A batch of padded reports, no longer than its longest needs."""
    tokens = targets[rows].astype(np.int64)
    return tokens[:, : (tokens != Vocabulary.PAD).sum(axis=1).max()]


def decode_reports(tokens: Iterable[np.ndarray], vocabulary: Vocabulary) -> list[str]:
    """Generated tokens as readable reports. Tokens beyond the vocabulary are headings, and are left out."""
    return [readable(vocabulary.decode(row[row < len(vocabulary)])) for row in tokens]
