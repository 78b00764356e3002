"""Weights for a mean of several models' probabilities, chosen on people whom none of them was fitted to."""

import math
from collections.abc import Mapping

import numpy as np

PRIOR_LABELS = 4.0  # the prior weights count for this many independent labels
LEAST_WEIGHT = 0.05  # a model below this is left out, which spares its time at inference
STEPS = 500
MOST_LABELS = 30_000


def fit_blend(
    likelihoods: Mapping[str, np.ndarray], person: np.ndarray, prior: Mapping[str, float]
) -> dict[str, float]:
    """The weights, by model, under which the held-out labels are likeliest. They are positive and sum to 1.

    This is stacking, fitted by expectation-maximisation under a Dirichlet prior.

    Args:
        likelihoods: for each model, the probability [N] that it gave to what happened.
        person: each label's person. Several labels of one person count for less than as many people's.
        prior: the weights to keep when there are no labels. A model that is not named has 0.

    Example:
        >>> fit_blend({"good": np.full(500, 0.8), "bad": np.full(500, 0.4)}, np.arange(500), {"bad": 1.0})
        {'good': 1.0}
    """
    if not len(person):
        return dict(prior)
    evidence = math.sqrt(len(person) * len(np.unique(person)))
    table = np.stack(list(likelihoods.values()))[:, :: math.ceil(len(person) / MOST_LABELS)] + 1e-12
    prior_labels = PRIOR_LABELS * np.array([prior.get(name, 0.0) for name in likelihoods])
    weights = np.full(len(table), 1 / len(table))
    for _ in range(STEPS):
        shares = weights * (table @ (1 / (weights @ table))) / table.shape[1]
        weights = (evidence * shares + prior_labels) / (evidence + prior_labels.sum())
    kept = {name: weight for name, weight in zip(likelihoods, weights, strict=True) if weight >= LEAST_WEIGHT}
    return {name: float(weight / sum(kept.values())) for name, weight in kept.items()}


def blend(probabilities: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    """The weighted mean of the models' probabilities."""
    return np.sum([weight * probabilities[name] for name, weight in weights.items()], axis=0)


def follow_up_likelihood(risks: np.ndarray, times: np.ndarray, years: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """How likely [N] each visit's follow-up is, with censoring, if its risks rise evenly between the times.

    Args:
        risks: the chance [N, times, final states] of having reached each final state.
        times: in increasing order, from 0.
        years: from each visit to its final state or to the end of its follow-up, above 0.
        outcome: the final state that was reached, or -1.
    """
    visit = np.arange(len(years))
    followed = years.clip(max=times[-1])
    after = np.searchsorted(times, followed)
    rise = risks[visit, after] - risks[visit, after - 1]
    remaining = (times[after] - followed) / (times[after] - times[after - 1])
    free = 1 - (risks[visit, after] - remaining[:, None] * rise).sum(axis=1)
    return np.where((outcome >= 0) & (years <= times[-1]), rise[visit, outcome], free)
