"""Temperatures and conformal prediction sets, fitted on validation data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax

from monai_climat.errors import UserError

POOLED_SPREAD = 0.4  # prior standard deviation of a target's ln T around 0
HORIZON_SPREAD = 0.15  # and of a horizon's ln T around its target's
LOG_TEMPERATURES = (-2.0, 4.0)
ENOUGH_LABELS = 50
ROUNDING = 1e-6


class SavedCalibration(TypedDict):
    """A `Calibration` as JSON holds it."""

    temperatures: list[list[float]]
    thresholds: list[list[float]]
    num_classes: list[int]
    coverage: float


@dataclass
class Calibration:
    """A temperature T and a prediction-set threshold for each target and horizon, both [targets, horizons].

    Probabilities are softmax(logits / T). ln T minimises the log loss plus a Gaussian penalty, which pulls a horizon
    towards its target's pooled temperature and that towards 1, so a few labels move it little and none leave it at 1.

    Sets are split conformal. Each holds the likeliest grade, so none is empty. Other grades enter in order of
    probability until `coverage` of the validation labels are inside. A horizon with under 50 labels borrows those of
    its neighbours.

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
        subjects: ArrayLike | None = None,
        temperature: bool = True,
    ) -> "Calibration":
        """Fit to validation data.

        Args:
            logits: [N, targets, horizons, C].
            labels: class indices [N, targets, horizons], -1 where missing.
            num_classes: each target's number of grades.
            coverage: the share of labels that the sets should hold.
            subjects: each row's person. Several labels of one person count for less than as many people's.
            temperature: False leaves every temperature at 1, and fits only the prediction sets.
        """
        if not 0 < coverage < 1:
            raise UserError(f"coverage is {coverage}. Give a share between 0 and 1, such as 0.9.")
        person = np.arange(len(labels)) if subjects is None else np.unique(subjects, return_inverse=True)[1]
        temperatures = np.ones(labels.shape[1:])
        for target, classes in enumerate(num_classes):
            own = logits[:, target, :, :classes].astype(float)
            truth = labels[:, target]
            if (truth < 0).all():
                continue
            pooled = _log_temperature(own, truth, person, 0.0, POOLED_SPREAD)
            for horizon in range(truth.shape[1] if temperature else 0):
                fitted = _log_temperature(own[:, [horizon]], truth[:, [horizon]], person, pooled, HORIZON_SPREAD)
                temperatures[target, horizon] = math.exp(fitted)
        self = cls(temperatures, np.ones(temperatures.shape), [int(classes) for classes in num_classes], coverage)
        self.fit_sets(self.probabilities(logits), labels, num_classes)
        return self

    def fit_sets(
        self,
        probabilities: np.ndarray,
        labels: np.ndarray,
        num_classes: Sequence[int],
        weights: np.ndarray | None = None,
    ) -> None:
        """Fit the thresholds anew, to forecasts that may have been blended or have gained final states.

        Args:
            probabilities: [N, targets, horizons, C].
            labels: class indices [N, targets, horizons], -1 where missing.
            num_classes: each target's number of classes in these probabilities.
            weights: how many visits each label stands for, under censoring. By default, one.
        """
        weights = np.ones(labels.shape) if weights is None else weights
        self.num_classes = [int(classes) for classes in num_classes]
        self.thresholds = np.ones(labels.shape[1:])
        for target, classes in enumerate(num_classes):
            if (labels[:, target] >= 0).any():
                own = probabilities[:, target, :, :classes]
                self.thresholds[target] = _thresholds(own, labels[:, target], weights[:, target], self.coverage)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Calibrated probabilities from logits [N, targets, horizons, C]."""
        return softmax(np.where(self._is_class(logits), logits / self.temperatures[..., None], -np.inf), axis=-1)

    def sets(self, probabilities: np.ndarray) -> np.ndarray:
        """Which grades are in each prediction set, from calibrated probabilities [N, targets, horizons, C]."""
        inside = _nonconformity(probabilities) <= self.thresholds[..., None].clip(min=0) + ROUNDING
        return inside & self._is_class(probabilities)

    def to_dict(self) -> SavedCalibration:
        """The fields as JSON values."""
        return SavedCalibration(
            temperatures=self.temperatures.tolist(),
            thresholds=self.thresholds.tolist(),
            num_classes=self.num_classes,
            coverage=self.coverage,
        )

    @classmethod
    def from_dict(cls, saved: SavedCalibration) -> "Calibration":
        """The inverse of `to_dict`."""
        return cls(
            np.array(saved["temperatures"]), np.array(saved["thresholds"]), saved["num_classes"], saved["coverage"]
        )

    def _is_class(self, padded: np.ndarray) -> np.ndarray:
        """[targets, 1, C]: false for the padding beyond a target's classes."""
        return np.arange(padded.shape[-1]) < np.array(self.num_classes)[:, None, None]


def _log_temperature(logits: np.ndarray, labels: np.ndarray, person: np.ndarray, centre: float, spread: float) -> float:
    """The most probable ln T for logits [N, horizons, C], under a Gaussian prior."""
    from scipy.optimize import minimize_scalar

    row, horizon = np.nonzero(labels >= 0)
    if not len(row):
        return centre
    labelled = logits[row, horizon]
    truth = (np.arange(len(row)), labels[row, horizon])
    # A person's labels are alike, so the evidence lies between the number of people and the number of labels.
    evidence = math.sqrt(len(row) * len(np.unique(person[row])))

    def cost(log_temperature: float) -> float:
        log_probs = log_softmax(labelled / math.exp(log_temperature), axis=-1)[truth].clip(min=-30)
        return -evidence * log_probs.mean() + ((log_temperature - centre) / spread) ** 2 / 2

    return float(minimize_scalar(cost, bounds=LOG_TEMPERATURES, method="bounded", options={"xatol": 1e-4}).x)


def _nonconformity(probabilities: np.ndarray) -> np.ndarray:
    """0 for the likeliest grade, and 1 - p for each of the others."""
    likeliest = np.arange(probabilities.shape[-1]) == probabilities.argmax(axis=-1)[..., None]
    return np.where(likeliest, 0.0, 1 - probabilities)


def _thresholds(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray, coverage: float) -> list[float]:
    """Each horizon's conformal quantile, from one target's probabilities [N, horizons, C]."""
    scores = _nonconformity(probabilities)
    of_truth = np.take_along_axis(scores, labels[..., None].clip(min=0), axis=-1)[..., 0]

    def quantile(horizons: list[int]) -> float | None:
        """The ceil((n + 1) * coverage)-th smallest of these horizons' n scores, by weight, if there are as many."""
        labelled = labels[:, horizons] >= 0
        count = labelled.sum()
        rank = math.ceil((count + 1) * coverage - 1e-9)
        if rank > count:
            return None
        own = weights[:, horizons][labelled]
        return float(
            np.quantile(of_truth[:, horizons][labelled], (rank - 1e-6) / count, weights=own, method="inverted_cdf")
        )

    counts = (labels >= 0).sum(axis=0)
    thresholds = []
    for horizon, count in enumerate(counts):
        threshold = quantile([horizon])
        if count < ENOUGH_LABELS or threshold is None:
            nearest = sorted(range(len(counts)), key=lambda other: (abs(other - horizon), -other))
            borrowed = quantile(nearest[: np.searchsorted(counts[nearest].cumsum(), ENOUGH_LABELS) + 1])
            # Other horizons may be easier, so the sets must also hold `coverage` of this one's own probability.
            mass = probabilities[:, horizon].ravel()
            stated = np.quantile(scores[:, horizon].ravel(), coverage, weights=mass, method="inverted_cdf")
            threshold = max(threshold or 0.0, float(stated), 1.0 if borrowed is None else borrowed)
        thresholds.append(threshold)
    return thresholds
