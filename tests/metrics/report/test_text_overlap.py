import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_climat.metrics.report.text_overlap import bleu, bleu_statistics, cider, rouge_l, scoring_words

WORDS = st.lists(st.sampled_from("abcd"), max_size=12)


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        ("1. No edema, or mass. 2. A left-sided 1.5 cm\nnodule", "no edema or mass . a left-sided 15 cm nodule ."),
        ("Scar and/or fat (old).. Clear. .", "scar andor fat old . clear . ."),
        ("a <unk> nodule . cut short at", "a <unk> nodule . cut short at"),
        ("clear lungs", "clear lungs ."),
        (" ", ""),
    ],
)
def test_cleaning(raw, cleaned):
    assert scoring_words(raw) == cleaned.split()


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("aB12 .,-<\n") | st.text())
def test_cleaning_twice_changes_nothing(text):
    assert scoring_words(" ".join(scoring_words(text))) == scoring_words(text)


def test_bleu_clips_pools_the_corpus_and_penalises_brevity():
    statistics = bleu_statistics([["a", "a", "a", "b"], ["c", "d"], []], [["a", "a", "b", "e"], ["c", "d", "f"], ["g"]])
    brevity = math.exp(1 - 8 / 6)
    expected = [5 / 6, (5 / 6 * 3 / 4) ** (1 / 2), (5 / 6 * 3 / 4 * 1 / 2) ** (1 / 3), 0]
    assert bleu(statistics.sum(axis=0)) == pytest.approx(brevity * np.array(expected))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(WORDS, WORDS)
def test_rouge_agrees_with_the_textbook_table(first, second):
    table = np.zeros((len(first) + 1, len(second) + 1))
    for i, j in np.ndindex(len(first), len(second)):
        table[i + 1, j + 1] = table[i, j] + 1 if first[i] == second[j] else max(table[i, j + 1], table[i + 1, j])
    common = table[-1, -1]
    expected = common and 2.44 / (1.44 * len(second) / common + len(first) / common)
    assert rouge_l([first], [second])[0] == pytest.approx(expected)


def test_overlap_scores_agree_with_pycocoevalcap():
    pytest.importorskip("pycocoevalcap")
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    rng = np.random.default_rng(0)
    generated, references = ([list(rng.choice(list("abcd."), rng.integers(1, 20))) for _ in range(30)] for _ in "gr")
    generated[0] = []
    texts = [{row: [" ".join(words)] for row, words in enumerate(side)} for side in (references, generated)]
    assert bleu(bleu_statistics(generated, references).sum(axis=0)) == pytest.approx(Bleu().compute_score(*texts)[0])
    assert rouge_l(generated, references) == pytest.approx(Rouge().compute_score(*texts)[1])
    assert cider(generated, references) == pytest.approx(Cider().compute_score(*texts)[1])


def test_cider_by_hand():
    # "a" is in both references and weighs nothing. The first pair shares "b" of "b", "c", and one bigram of two.
    scores = cider([["a", "b"], ["a", "d"]], [["a", "b", "c"], ["a", "d"]])
    assert scores == pytest.approx([10 * math.exp(-1 / 72) * 2 * 0.5**0.5 / 4, 5])
