"""BLEU, ROUGE-L and CIDEr-D under the conventions of published report generation scores.

Each function gives a row for each report, so that a resampled score is a weighted sum of rows.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from monai_climat.data.reports.sections import about_the_image
from monai_climat.data.reports.sentences import unwrap

ORDERS = (1, 2, 3, 4)
ROUGE_BETA = 1.2
CIDER_SIGMA = 6.0

Words = list[str]
Counts = Counter[tuple[str, ...]]

_PUNCTUATION = re.compile(r"""[.,?;*!%^&_+():<=>@\[\]{}"'/\\]""")
_SPECIAL_TOKEN = re.compile(
    r"</?(?:s|pad|bos|eos|sos|sep|cls|start|end)>|\[(?:pad|bos|eos|sep|cls)\]|<\|\w+\|>", re.IGNORECASE
)
_SUBWORD_GAP = re.compile(r" ##|@@ |(?<=\w) (?=[-/'] \w)|(?<=\w [-/']) (?=\w)")
_SPLIT_DECIMAL = re.compile(r"(?<=\d) ?\. (?=\d+ ?[cm]m\b)")


def detokenise(report: str) -> str:
    """A report without what a tokeniser leaves behind: special tokens, word pieces, and spaces within words.

    >>> detokenise("<s>a left - sided pneumo ##thorax</s><pad>")
    'a left-sided pneumothorax'
    """
    text = _SPECIAL_TOKEN.sub(" ", report)
    if marker := re.search("[▁Ġ]", text):  # Pieces that mark the starts of words, and not their continuations.
        text = text.replace(" ", "").replace(marker[0], " ")
    if text.islower():  # With capitals, "1. 5 mm nodule" is an item of a list.
        text = _SPLIT_DECIMAL.sub(".", text)
    return _SUBWORD_GAP.sub("", text).strip()


def scoring_words(report: str) -> list[str]:
    """A report cleaned the R2Gen way: lower case, no list numbers or punctuation, a "." after each sentence.

    Of a whole report, the findings are taken, or else the impression.
    Text that is already in that form is left alone. This form is for scoring only: "1.5 cm" becomes "15 cm".

    >>> " ".join(scoring_words("1. No effusion, or edema. 2. A left-sided 1.5 cm nodule"))
    'no effusion or edema . a left-sided 15 cm nodule .'
    """
    report = about_the_image(detokenise(report))
    words = report.split()
    if not words or _is_clean(words):
        return words
    text = re.sub(r"\.+", ".", unwrap(report)).replace("1. ", "")
    sentences = re.sub(r"\.? [2-5]\. ", ". ", text).lower().split(". ")
    return [word for sentence in sentences for word in (*_PUNCTUATION.sub("", sentence).split(), ".")]


def _is_clean(words: Words) -> bool:
    text = " ".join(word for word in words if word not in (".", "<unk>"))
    return "." in words and words[0] != "-" and text == text.lower() and not _PUNCTUATION.search(text)


def ngrams(words: Words, order: int) -> Counts:
    """How often each run of `order` words occurs."""
    return Counter(zip(*(words[start:] for start in range(order)), strict=False))


def bleu_statistics(generated: Sequence[Words], references: Sequence[Words]) -> np.ndarray:
    """For each report: clipped matches of each order, n-grams of each order, and the reference's length."""
    rows = [
        [(ngrams(words, order) & ngrams(reference, order)).total() for order in ORDERS]
        + [max(len(words) - order + 1, 0) for order in ORDERS]
        + [len(reference)]
        for words, reference in zip(generated, references, strict=True)
    ]
    return np.array(rows, dtype=np.float64)


def bleu(statistics: np.ndarray) -> np.ndarray:
    """BLEU-1 to 4, unsmoothed, from `bleu_statistics` summed over a corpus: [..., 9] -> [..., 4].

    BLEU-n = min(1, exp(1 - reference length / length)) * (p_1 * ... * p_n) ** (1 / n)
    """
    matches = statistics[..., :4]
    totals = np.maximum(statistics[..., 4:8], 1)
    brevity = np.exp(np.minimum(0, 1 - statistics[..., 8:] / totals[..., :1]))
    return brevity * np.cumprod(matches / totals, axis=-1) ** (1 / np.array(ORDERS))


def _common_subsequence(first: Words, second: Words) -> int:
    """The length of the longest common subsequence, with a row of the usual table held in one integer's bits."""
    places: dict[str, int] = {}
    for place, word in enumerate(first):
        places[word] = places.get(word, 0) | 1 << place
    ones = (1 << len(first)) - 1
    row = ones
    for word in second:
        matches = row & places.get(word, 0)
        row = ((row + matches) | (row - matches)) & ones
    return len(first) - row.bit_count()


def rouge_l(generated: Sequence[Words], references: Sequence[Words]) -> np.ndarray:
    """Each report's (1 + b^2) P R / (R + b^2 P), from the longest common subsequence, with b = 1.2."""
    weight = ROUGE_BETA**2
    return np.array(
        [
            (1 + weight) * _common_subsequence(words, reference) / max(len(words) + weight * len(reference), 1)
            for words, reference in zip(generated, references, strict=True)
        ]
    )


def cider(generated: Sequence[Words], references: Sequence[Words]) -> np.ndarray:
    """Each report's CIDEr-D, with document frequencies from these references.

    10 * exp(-(difference in length)^2 / 72) * the mean over orders of the clipped cosine of tf-idf n-gram vectors.
    """
    highest_idf = math.log(len(references))
    cosines = np.zeros(len(references))
    for order in ORDERS:
        counted = [ngrams(reference, order) for reference in references]
        frequency = Counter(gram for counts in counted for gram in counts)
        idf = {gram: highest_idf - math.log(count) for gram, count in frequency.items()}
        for row, (words, counts) in enumerate(zip(generated, counted, strict=True)):
            ours = {gram: count * idf.get(gram, highest_idf) for gram, count in ngrams(words, order).items()}
            theirs = {gram: count * idf[gram] for gram, count in counts.items()}
            if norms := math.hypot(*ours.values()) * math.hypot(*theirs.values()):
                cosines[row] += sum(min(ours.get(gram, 0), value) * value for gram, value in theirs.items()) / norms
    # Like the published program, this measures lengths in bigrams.
    lengths = np.array([[max(len(words) - 1, 0) for words in side] for side in (generated, references)])
    penalty = np.exp(-((lengths[0] - lengths[1]) ** 2) / (2 * CIDER_SIGMA**2))
    return 10 * penalty * cosines / len(ORDERS)
