"""One wording for "the rest is normal", put together from the cohort's own sentences.

Radiologists say that in hundreds of ways, among which an image cannot choose. A generator that learns them all writes
an arbitrary one, or splices several, and readily calls the heart normal after reporting cardiomegaly.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from monai_climat.data.reports.findings import FINDINGS
from monai_climat.metrics.report.text_overlap import ORDERS, bleu, ngrams, scoring_words

NORMAL = re.compile(r"\b(?:no|not|without|negative|free|normal(?:ly)?|clear|unremarkable|intact)\b", re.IGNORECASE)
_AIRSPACE = ("lung_opacity", "edema", "consolidation", "pneumonia", "atelectasis")
# What a sentence can call normal, and the findings beside which it must not.
SUBJECTS = {
    r"heart|cardi(?!opulm)": ("enlarged_cardiomediastinum", "cardiomegaly"),
    r"\bmediastin": ("enlarged_cardiomediastinum",),
    r"vascula|edema": ("edema",),
    r"\blungs\b|lung fields": (*_AIRSPACE, "lung_lesion", "pleural_effusion", "pneumothorax"),
    r"air ?space|consolidat|infiltrat|opacit|pneumonia|atelecta": _AIRSPACE,
    r"nodul|\bmass": ("lung_lesion",),
    r"pneumothora": ("pneumothorax",),
    r"effusion|costophrenic|pleural (?:thick|space|abnorm|fluid)": ("pleural_effusion", "pleural_other"),
    r"\bbon[ey]|osseous|skelet|fracture|spine": ("fracture",),
}
LEAST_USES, MOST_SENTENCES, MOST_REFERENCES, BEAMS = 3, 400, 5000, 40
WORDS_FOR_A_FINDING = 8


def subjects(sentence: str) -> frozenset[str]:
    """What a sentence that states no finding calls normal; nothing if it is another kind of sentence."""
    return frozenset(s for s in SUBJECTS if NORMAL.search(sentence) and re.search(s, sentence, re.IGNORECASE))


class StandardWording:
    """For a set of findings, the common normal sentences that together agree best, by BLEU-4, with the references.

    They speak of each subject once at most, and never of one that a finding rules out.

    Args:
        sentences: every sentence of the training reports that states no finding, as often as it occurs.
        references: the training reports.
    """

    def __init__(self, sentences: Iterable[str], references: Sequence[str]) -> None:
        uses = Counter(sentences)
        common = sorted((s for s in uses if uses[s] >= LEAST_USES and subjects(s)), key=lambda s: (-uses[s], s))
        self.sentences = {s: (scoring_words(s), subjects(s)) for s in common[:MOST_SENTENCES]}
        sample = [scoring_words(report) for report in references[:: -(-len(references) // MOST_REFERENCES)]]
        self.count, self.length = len(sample), np.mean([len(words) for words in sample])
        # How many references hold an n-gram more than k times: those in which its k-th repeat would match.
        self.holding = Counter(
            (gram, k)
            for words in sample
            for n in ORDERS
            for gram, times in ngrams(words, n).items()
            for k in range(times)
        )
        self.chosen: dict[tuple[frozenset[str], int], tuple[str, ...]] = {}

    def __call__(self, findings: np.ndarray) -> tuple[str, ...]:
        present = {name for name, on in zip(FINDINGS[:-1], findings, strict=False) if on}
        key = frozenset(subject for subject, rivals in SUBJECTS.items() if present & set(rivals)), min(len(present), 2)
        if key not in self.chosen:
            self.chosen[key] = self._search(key[0], max(self.length - WORDS_FOR_A_FINDING * key[1], self.length / 2))
        return self.chosen[key]

    def _search(self, ruled_out: frozenset[str], length: float) -> tuple[str, ...]:
        """Beam search over sentences, in which an unfinished wording is hardly blamed for being short."""
        beams: list[tuple[tuple[str, ...], list[str], frozenset[str]]] = [((), [], ruled_out)]
        best: tuple[float, tuple[str, ...]] = (0.0, ())
        while longer := [
            ((*chosen, sentence), words + more, used | about)
            for chosen, words, used in beams
            for sentence, (more, about) in self.sentences.items()
            if not about & used
        ]:
            statistics = np.array([[*self._matches(words), length] for _, words, _ in longer])
            finished = bleu(statistics)[:, -1]
            best = max(best, (finished.max(), longer[finished.argmax()][0]))
            promise = bleu(statistics * [*[1] * 8, 0])[:, -1] * statistics[:, 4] ** 0.35
            orders = {frozenset(longer[at][0]): at for at in np.argsort(promise, kind="stable")}  # the best of each set
            beams = [longer[at] for at in sorted(orders.values(), key=lambda at: -promise[at])[:BEAMS]]
        return best[1]

    def _matches(self, words: list[str]) -> list[float]:
        """The mean number of matches of each order with a reference, and the number of n-grams of each order."""
        counts = [ngrams(words, n) for n in ORDERS]
        matches = [sum(self.holding.get((g, k), 0) for g, n in grams.items() for k in range(n)) for grams in counts]
        return [*(total / self.count for total in matches), *(grams.total() for grams in counts)]
