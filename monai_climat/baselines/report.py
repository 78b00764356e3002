"""The two baselines that a report generator has to beat."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from monai_climat.errors import UserError
from monai_climat.metrics.report.text_overlap import ORDERS, bleu, ngrams, scoring_words

SIMILARITIES_AT_ONCE = 2**24


def best_fixed_report(training_reports: Iterable[str], references: Iterable[str]) -> int:
    """The position of the training report with the best BLEU-4 when it is given for every reference.

    Pass validation or training references, never those of the test split. Every candidate is scored exactly, in time
    linear in the text: its k-th use of an n-gram matches in just the references that hold the n-gram k times or more.
    """
    holding: Counter[tuple[tuple[str, ...], int]] = Counter()
    scored = length = 0
    for words in map(scoring_words, references):
        scored, length = scored + 1, length + len(words)
        holding.update((gram, k) for order in ORDERS for gram, n in ngrams(words, order).items() for k in range(n))
    positions: dict[str, int] = {}
    for position, report in enumerate(training_reports):
        positions.setdefault(report, position)
    if not positions or not scored:
        raise UserError("The fixed-report baseline needs at least one training report and one reference.")
    candidates = sorted(positions)  # A tie does not depend on the order of the rows.
    statistics = np.empty((len(candidates), 9))
    for row, words in zip(statistics, map(scoring_words, candidates), strict=True):
        counts = [ngrams(words, order) for order in ORDERS]
        row[:4] = [sum(holding.get((gram, k), 0) for gram, n in grams.items() for k in range(n)) for grams in counts]
        row[4:] = [*(grams.total() * scored for grams in counts), length]
    return positions[candidates[np.lexsort(bleu(statistics).T)[-1]]]


def nearest_training_images(features: np.ndarray, training_features: np.ndarray) -> np.ndarray:
    """For each row of image features, the position of the training image nearest by cosine."""
    features, training = np.asarray(features, dtype=np.float32), np.asarray(training_features, dtype=np.float32)
    norms = np.maximum(np.linalg.norm(training, axis=1), 1e-12)
    parts = np.array_split(features, len(features) * len(training) // SIMILARITIES_AT_ONCE + 1)
    return np.concatenate([(part @ training.T / norms).argmax(axis=1) for part in parts])
