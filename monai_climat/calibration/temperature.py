"""Temperatures and conformal prediction sets, fitted on validation data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from monai_climat.errors import UserError
from monai_climat.metrics.forecast.weighted_scores import log_losses

POOLED_SPREAD = 0.4  # prior standard deviation of a target's ln T around 0
HORIZON_SPREAD = 0.15  # and of a horizon's ln T around its target's
LOG_TEMPERATURES = (-2.0, 4.0)
ENOUGH_LABELS = 50
ROUNDING = 1e-6


@dataclass
class Calibration:
    """A temperature T and a prediction-set threshold for each target and horizon, both [targets, horizons].

    Probabilities are softmax(logits / T). ln T minimises the log loss plus a Gaussian penalty, which pulls a horizon
    towards its target's pooled temperature and that towards 1, so a few labels move it little and none leave it at 1.

    Sets are split conformal: grades enter in order of probability, every case's likeliest grade before any runner-up,
    until `coverage` of the validation labels are inside. A set is therefore empty only where the likeliest grade alone
    is right more often than `coverage`, and then for the least certain cases. A horizon with under 50 labels borrows
    those of its neighbours, and has no empty sets.

    Example:
        >>> logits, labels = np.random.randn(500, 1, 2, 3), np.random.randint(3, size=(500, 1, 2))
        >>> calibration = Calibration.fit(logits, labels, [3])
        >>> calibration.sets(calibration.probabilities(logits)).shape
        (500, 1, 2, 3)
    """

    temperatures: np.ndarray
    thresholds: np.ndarray
    num_classes: list[int]
    coverage: float

    @classmethod
    def fit(
        cls,
        logits: np.ndarray,
        labels: np.ndarray,
        num_classes: Sequence[int],
        *,
        coverage: float = 0.9,
        subjects: Any = None,
    ) -> "Calibration":
        """Fit to logits [N, targets, horizons, C] and labels [N, targets, horizons], which are -1 where missing.

        With `subjects`, several labels of one person count for less than as many people's.
        """
        if not 0 < coverage < 1:
            raise UserError(f"coverage is {coverage}. Give a share between 0 and 1, such as 0.9.")
        logits, labels = np.asarray(logits), np.asarray(labels)
        person = np.arange(len(labels)) if subjects is None else np.unique(subjects, return_inverse=True)[1]
        temperatures, thresholds = np.ones(labels.shape[1:]), np.ones(labels.shape[1:])
        for target, classes in enumerate(num_classes):
            own, truth = logits[:, target, :, :classes].astype(float), labels[:, target]
            people = np.broadcast_to(person[:, None], truth.shape)
            known = truth >= 0
            pooled = _log_temperature(own[known], truth[known], people[known], 0.0, POOLED_SPREAD)
            for horizon, rows in enumerate(known.T):
                cell = own[rows, horizon], truth[rows, horizon], people[rows, horizon]
                temperatures[target, horizon] = math.exp(_log_temperature(*cell, pooled, HORIZON_SPREAD))
            if known.any():
                thresholds[target] = _thresholds(softmax(own / temperatures[target, :, None], axis=-1), truth, coverage)
        return cls(temperatures, thresholds, [int(classes) for classes in num_classes], coverage)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Calibrated probabilities from logits [N, targets, horizons, C]."""
        return softmax(np.where(self._real(logits), logits / self.temperatures[..., None], -np.inf), axis=-1)

    def sets(self, probabilities: np.ndarray) -> np.ndarray:
        """Which grades are in each prediction set, from calibrated probabilities [N, targets, horizons, C]."""
        inside = _nonconformity(np.asarray(probabilities)) <= self.thresholds[..., None] + ROUNDING
        return inside & self._real(probabilities)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"temperatures": self.temperatures.tolist(), "thresholds": self.thresholds.tolist()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Calibration":
        arrays = np.array(saved["temperatures"]), np.array(saved["thresholds"])
        return cls(*arrays, saved["num_classes"], saved["coverage"])

    def _real(self, padded: np.ndarray) -> np.ndarray:
        """[targets, 1, C]: False for the padding beyond a target's classes."""
        return np.arange(padded.shape[-1]) < np.array(self.num_classes)[:, None, None]


def _log_temperature(logits: np.ndarray, labels: np.ndarray, people: np.ndarray, centre: float, spread: float) -> float:
    from scipy.optimize import minimize_scalar

    if not len(labels):
        return centre
    # A person's labels are alike, so the evidence lies between the number of people and the number of labels.
    evidence = math.sqrt(len(labels) * len(np.unique(people)))

    def cost(log_temperature: float) -> float:
        loss = log_losses(labels, softmax(logits / math.exp(log_temperature), axis=-1)).mean()
        return evidence * loss + ((log_temperature - centre) / spread) ** 2 / 2

    return float(minimize_scalar(cost, bounds=LOG_TEMPERATURES, method="bounded", options={"xatol": 1e-4}).x)


def _nonconformity(probabilities: np.ndarray) -> np.ndarray:
    """1 - p for each grade, less 1 for the likeliest."""
    likeliest = np.arange(probabilities.shape[-1]) == probabilities.argmax(axis=-1)[..., None]
    return 1 - probabilities - likeliest


def _thresholds(probabilities: np.ndarray, labels: np.ndarray, coverage: float) -> list[float]:
    """Each horizon's conformal quantile, from one target's probabilities [N, horizons, C]."""
    scores = _nonconformity(probabilities)
    labelled = [scores[truth >= 0, horizon, truth[truth >= 0]] for horizon, truth in enumerate(labels.T)]
    thresholds = []
    for horizon, own in enumerate(labelled):
        candidates = _quantile(own, coverage)
        if len(own) < ENOUGH_LABELS or not candidates:
            pool = own
            for other in sorted(range(len(labelled)), key=lambda other: (abs(other - horizon), -other))[1:]:
                pool = pool if len(pool) >= ENOUGH_LABELS else np.concatenate([pool, labelled[other]])
            # Other horizons may be easier, so the sets must also hold `coverage` of this one's own probability.
            weights = probabilities[:, horizon].ravel()
            stated = np.quantile(scores[:, horizon].ravel(), coverage, weights=weights, method="inverted_cdf")
            candidates += [0.0, stated, *(_quantile(pool, coverage) or [1.0])]
        thresholds.append(max(candidates))
    return thresholds


def _quantile(scores: np.ndarray, coverage: float) -> list[float]:
    """The ceil((n + 1) * coverage)-th smallest score; nothing if there are fewer."""
    return np.sort(scores)[math.ceil((len(scores) + 1) * coverage - 1e-9) - 1 :][:1].tolist()
