"""Fitting a generator's expert knowledge to the training reports.

The knowledge goes into the bundle, and a report could be read back from its embedding. So it is made only of sentences
that several people's reports share word for word, and a text stands for a finding only if several share all of it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from monai_climat.apps.reporting.corpus import Corpus
from monai_climat.networks import InstanceExpertKnowledge

MOST_REPORTS = 200  # of each finding, for its mean; and as many texts of each compete to stand for it

Tokens = tuple[int, ...]


def fit_knowledge(
    knowledge: InstanceExpertKnowledge,
    embed: Callable[[Sequence[Tokens]], Tensor],
    corpus: Corpus,
    people: pd.Series,
    min_people: int,
) -> list[list[int]]:
    """Fit PKS and RKS.

    Args:
        embed: maps texts to their embeddings.
        people: the person of each training study, indexed by the study's row in the corpus.
        min_people: how many must share a text.

    A finding's candidates are the whole reports that state it or, failing those, single sentences.

    Returns:
        For each finding, the tokens of the text that stands for it; none where no text is shared widely enough.
    """
    rows = people.index.to_numpy()
    found = corpus.findings[rows, :-1]
    labels = np.column_stack([found, ~found.any(axis=1)])
    labels &= [people[has_finding].nunique() >= min_people for has_finding in labels.T]
    sentences = [[tuple(sentence.tokens) for sentence in corpus.reports[row]] for row in rows]
    shared = _shared(sentences, people, min_people)
    reports = [tuple(token for text in report if text in shared for token in text) for report in sentences]
    shared_reports = _shared([[report] for report in reports], people, min_people)

    sample: set[int] = set()
    candidates: list[tuple[Tokens, int]] = []
    for finding, has_finding in enumerate(labels.T):
        members = np.random.default_rng(0).permutation(np.flatnonzero(has_finding))
        sample.update(members[:MOST_REPORTS])
        whole = []
        single = []
        for member in members:
            stating = [tuple(text.tokens) for text in corpus.reports[rows[member]] if finding in text.findings]
            stating = [text for text in stating if text in shared]
            single += stating
            if reports[member] in shared_reports and (stating or finding == labels.shape[1] - 1):
                whole.append(reports[member])
        candidates += [(text, finding) for text in list(dict.fromkeys(whole or single))[:MOST_REPORTS] if text]

    sampled = sorted(sample) or [0]
    embeddings = embed([reports[member] for member in sampled] + [text for text, _ in candidates])
    candidate_labels = torch.eye(labels.shape[1])[[finding for _, finding in candidates]]
    chosen = knowledge.fit(
        embeddings[: len(sampled)], torch.tensor(labels[sampled]), (embeddings[len(sampled) :], candidate_labels)
    )
    return [list(candidates[index][0]) if index >= 0 else [] for index in chosen.tolist()]


def _shared(texts_by_study: Iterable[Iterable[Tokens]], people: pd.Series, min_people: int) -> set[Tokens]:
    writers = defaultdict(set)
    for texts, person in zip(texts_by_study, people, strict=True):
        for text in texts:
            writers[text].add(person)
    return {text for text, found in writers.items() if len(found) >= min_people}
