"""BLEU, ROUGE-L, CIDEr and METEOR of several systems, under any weighting of the studies."""

from collections.abc import Callable, Sequence

import numpy as np

from monai_climat.metrics.report import text_overlap
from monai_climat.metrics.report.meteor import MeteorUnavailable, meteor_statistics
from monai_climat.metrics.report.meteor import meteor as meteor_score
from monai_climat.metrics.report.text_overlap import Words, scoring_words

Scores = dict[str, np.ndarray]  # The first axis holds the score of the data as it is, and then each resample's.
Scorer = Callable[[np.ndarray], Scores]  # from weights [resamples, studies]


def wording_scorers(systems: list[list[str]], references: list[str] | None, meteor: bool) -> tuple[list[Scorer], str]:
    """For each system, a function from weights to its wording scores; and which METEOR was used, or why none."""
    if references is None:
        return [lambda weights: {}] * len(systems), "There are no references."
    reference_words = [scoring_words(report) for report in references]
    system_words = [[scoring_words(report) for report in reports] for reports in systems]
    alignments: Sequence[np.ndarray | None] = [None] * len(systems)
    note = "Not asked for."
    if meteor:
        try:
            counts = meteor_statistics(
                [words for system in system_words for words in system], reference_words * len(systems)
            )
            alignments = np.split(counts, len(systems))
            note = "METEOR 1.5 (Java), English, normalised"
        except MeteorUnavailable as error:
            note = str(error)
    return [
        _wording_scorer(words, reference_words, counts) for words, counts in zip(system_words, alignments, strict=True)
    ], note


def _wording_scorer(generated: list[Words], references: list[Words], alignments: np.ndarray | None) -> Scorer:
    counts = text_overlap.bleu_statistics(generated, references)
    rouge = text_overlap.rouge_l(generated, references)
    cider = text_overlap.cider(generated, references)

    def score(weights: np.ndarray) -> Scores:
        bleu = text_overlap.bleu(weights @ counts)
        total = weights.sum(axis=1)
        return {f"bleu_{order}": bleu[:, order - 1] for order in text_overlap.ORDERS} | {
            "rouge_l": weights @ rouge / total,
            "cider": weights @ cider / total,
            "meteor": np.full(len(weights), np.nan) if alignments is None else meteor_score(weights @ alignments),
        }

    return score
