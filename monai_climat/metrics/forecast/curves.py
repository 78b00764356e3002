"""Calibration curves, decision curves and confusion matrices, all with censoring weights."""

import numpy as np
import pandas as pd

from monai_climat.metrics.forecast.labelled_rows import Forecasts
from monai_climat.metrics.forecast.risks import Risks
from monai_climat.metrics.forecast.weighted_scores import confidence_bins

Z = 1.96
THRESHOLDS = np.arange(1, 100) / 100


def calibration_curve(risks: Risks) -> pd.DataFrame:
    """The observed against the expected risk, in groups of equal size by risk: one for every 10 events, from 3 to 10.

    The columns are visits, expected, observed, and low and high, the 95% interval of observed.
    """
    groups = np.clip(min(risks.events, risks.non_events) // 10, 3, 10)
    edges = np.quantile(risks.risk, np.arange(1, groups) / groups)
    return _by_group(risks, np.searchsorted(edges, risks.risk))


def reliability_curve(forecasts: Forecasts) -> pd.DataFrame:
    """How often the likeliest grade was right against its probability, in ECE's bins. As `calibration_curve`."""
    confidence = forecasts.probabilities.max(axis=1)
    right = forecasts.probabilities.argmax(axis=1) == forecasts.observed
    return _by_group(Risks(forecasts.person, confidence, right, forecasts.row_weights), confidence_bins(confidence))


def decision_curve(risks: Risks) -> pd.DataFrame:
    """What acting on every visit with at least a threshold's risk would do, for thresholds from 1% to 99%.

    Net benefit is the share of visits that are true positives, less the false positives' share times the threshold's
    odds (Vickers and Elkin, 2006). The columns are threshold, net_benefit, net_benefit_all (of acting on every visit),
    flagged (the share of visits acted on) and sensitivity (the share of events among them).
    """
    share = risks.weight / risks.weight.sum()
    passed = np.searchsorted(THRESHOLDS, risks.risk, side="right")

    def above_each_threshold(values: np.ndarray) -> np.ndarray:
        return np.bincount(passed, values, len(THRESHOLDS) + 1)[::-1].cumsum()[::-1][1:]

    true_positives = above_each_threshold(share * risks.happened)
    false_positives = above_each_threshold(share * ~risks.happened)
    observed = share @ risks.happened
    odds = THRESHOLDS / (1 - THRESHOLDS)
    return pd.DataFrame(
        {
            "threshold": THRESHOLDS,
            "net_benefit": true_positives - false_positives * odds,
            "net_benefit_all": observed - (1 - observed) * odds,
            "flagged": true_positives + false_positives,
            "sensitivity": true_positives / observed if observed else np.nan,
        }
    )


def confusion_matrix(forecasts: Forecasts, *, weighted: bool = False) -> np.ndarray:
    """The number or the weight of the rows with each observed grade (down) and likeliest grade (across)."""
    classes = forecasts.probabilities.shape[1]
    pairs = forecasts.observed * classes + forecasts.probabilities.argmax(axis=1)
    return np.bincount(pairs, forecasts.row_weights if weighted else None, classes**2).reshape(classes, classes)


def _by_group(risks: Risks, group: np.ndarray) -> pd.DataFrame:
    points = []
    for number in np.unique(group[risks.known]):
        rows = risks.known & (group == number)
        share = risks.weight[rows] / risks.weight[rows].sum()
        observed = float(np.clip(share @ risks.happened[rows], 0, 1))
        size = _effective_size(risks.person[rows], share, risks.happened[rows] - observed, observed)
        points.append((rows.sum(), share @ risks.risk[rows], observed, *_wilson_interval(observed, size)))
    return pd.DataFrame(points, columns=["visits", "expected", "observed", "low", "high"])


def _effective_size(person: np.ndarray, share: np.ndarray, residuals: np.ndarray, observed: float) -> float:
    """How many independent rows would give a proportion as uncertain as these, which are clustered by person."""
    variance = (np.bincount(person, share * residuals) ** 2).sum()
    if variance < 1e-12:
        return len(np.unique(person))
    return min(observed * (1 - observed) / variance, len(person))


def _wilson_interval(proportion: float, size: float) -> tuple[float, float]:
    centre = (proportion * size + Z**2 / 2) / (size + Z**2)
    half = Z * np.sqrt(size * proportion * (1 - proportion) + Z**2 / 4) / (size + Z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)
