"""The two baselines that a report generator has to beat."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from monai_climat.errors import UserError
from monai_climat.metrics.report.text_overlap import ORDERS, Words, bleu, ngrams, scoring_words


def best_fixed_report(training_reports: Iterable[str], references: Iterable[str]) -> int:
    """The position of the training report with the best BLEU-4 when it is given for every reference.

    Every candidate is scored exactly, in time linear in the text: its k-th use of an n-gram matches in just the
    references that hold the n-gram k times or more.

    Args:
        training_reports: the candidates.
        references: validation or training reports, never those of the test split.

    Example:
        >>> best_fixed_report(["Mild edema.", "The lungs are clear."], ["The lungs are clear today."])
        1
    """
    reports = list(training_reports)
    reference_words = [scoring_words(reference) for reference in references]
    if not reports or not reference_words:
        raise UserError("The fixed-report baseline needs at least one training report and one reference.")
    references_with = Counter(use for words in reference_words for order in ORDERS for use in _uses(words, order))
    reference_length = sum(map(len, reference_words))
    candidates = sorted(set(reports))  # Sorted, so that a tie does not depend on the order of the rows.
    statistics = []
    for words in map(scoring_words, candidates):
        uses = [_uses(words, order) for order in ORDERS]
        matches = [sum(references_with[use] for use in of_order) for of_order in uses]
        totals = [len(of_order) * len(reference_words) for of_order in uses]
        statistics.append([*matches, *totals, reference_length])
    best = np.lexsort(bleu(np.array(statistics, dtype=np.float64)).T)[-1]
    return reports.index(candidates[best])


def _uses(words: Words, order: int) -> list[tuple[tuple[str, ...], int]]:
    """Each occurrence of an n-gram, with the number of its earlier occurrences."""
    return [(gram, earlier) for gram, count in ngrams(words, order).items() for earlier in range(count)]


def nearest_training_images(features: np.ndarray, training_features: np.ndarray) -> np.ndarray:
    """For each row of image `features`, the position of the row of `training_features` that is nearest by cosine."""
    return pairwise_distances_argmin(features, training_features, metric="cosine")
