"""The forecast risk of one event, such as progression or death, and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from monai_climat.metrics.auc import binary_auc
from monai_climat.metrics.forecast import weighted_scores
from monai_climat.metrics.forecast.follow_up import FollowUp
from monai_climat.metrics.forecast.labelled_rows import Forecasts
from monai_climat.metrics.resampling import Resamples, Sample, Scorer, Scores, ratio, score_in_blocks

SMALLEST_RISK = 1e-6  # keeps a logit finite


@dataclass(frozen=True)
class Risks:
    """The risk of one event at one horizon, for each visit at risk.

    Args:
        person: the number of each row's person in the `Resamples` by which it is scored.
        risk: the forecast probability of the event.
        happened: whether it did.
        weight: the censoring weight, which is 0 where that is not known.
    """

    person: np.ndarray
    risk: np.ndarray
    happened: np.ndarray
    weight: np.ndarray

    @property
    def known(self) -> np.ndarray:
        return self.weight > 0

    @property
    def events(self) -> int:
        """The number of people with the event. One death is one event, however many visits came before it."""
        return len(np.unique(self.person[self.happened]))

    @property
    def non_events(self) -> int:
        return len(np.unique(self.person[self.known & ~self.happened]))

    def score(self, resamples: Resamples) -> Scores:
        """The observed and expected risk, their ratio, the calibration slope, the Brier score and the AUC."""
        people, person = np.unique(self.person, return_inverse=True)
        sample = Sample(person, self.weight, len(people)).select(self.known)
        risk = self.risk[self.known]
        happened = self.happened[self.known]
        scorers = [
            weighted_scores.means(sample, {"observed": happened, "brier": (risk - happened) ** 2}),
            weighted_scores.means(Sample.of(person), {"expected": self.risk}),
            binary_auc(sample, happened, risk),
            _calibration_slope(sample, happened, risk),
        ]
        scores = score_in_blocks(scorers, resamples.weights(people, len(people)))
        return {
            "observed": scores["observed"],
            "expected": scores["expected"],
            "observed_over_expected": ratio(scores["observed"], scores["expected"]),
            "calibration_slope": scores["calibration_slope"],
            "brier": scores["brier"],
            "auc": scores["auc"],
        }


def progression_risks(forecasts: Forecasts) -> dict[float, Risks]:
    """By horizon, the risk of being at a higher grade than today's or in a final state, for those who could be."""
    cells = forecasts.select(forecasts.can_progress).by_horizon()
    return {
        horizon: Risks(cell.person, cell.progression, cell.observed > cell.current, cell.row_weights)
        for horizon, cell in cells.items()
    }


def final_state_risks(rows: pd.DataFrame, states: Sequence[str], person: np.ndarray) -> dict[str, dict[float, Risks]]:
    """By final state and future horizon, the risk of having reached that state. Another final state is a non-event.

    `rows` are all those of one target and one value of `grade_known`. No grade is needed to show survival.
    """
    if not states:
        return {}
    follow_up = FollowUp.from_table(rows)
    weight = follow_up.weights(follow_up.status_known)
    horizons = {float(horizon): follow_up.horizon == horizon for horizon in np.unique(follow_up.horizon) if horizon > 0}
    risks = {}
    for state in states:
        risk = rows[f"p_{state}"].to_numpy(float)
        happened = follow_up.ended_by_horizon & rows["outcome"].isin([state]).to_numpy()
        risks[state] = {
            horizon: Risks(person[at], risk[at], happened[at], weight[at]) for horizon, at in horizons.items()
        }
    return risks


def _calibration_slope(sample: Sample, happened: np.ndarray, risk: np.ndarray) -> Scorer:
    """The slope of a logistic regression of the event on the logit of its risk.

    A resample's slope is one Newton step away from the sample's, which gives the cluster-robust interval.
    """
    logits = logit(risk.clip(SMALLEST_RISK, 1 - SMALLEST_RISK))
    if not _overlap(logits[happened], logits[~happened]):
        return lambda weights: {"calibration_slope": np.full(weights.shape[1], np.nan)}

    design = np.column_stack([np.ones(len(logits)), logits - logits.mean()])
    coefficients = np.zeros(2)
    for _ in range(50):
        fitted = expit(design @ coefficients)
        information = design.T @ (design * (sample.weight * fitted * (1 - fitted))[:, None])
        influence = (design * (happened - fitted)[:, None]) @ np.linalg.pinv(information)
        step = sample.weight @ influence
        if np.abs(step).max() < 1e-9:
            break
        coefficients += step
    (by_person,) = sample.sums(influence[:, 1])
    return lambda weights: {"calibration_slope": coefficients[1] + by_person @ weights}


def _overlap(events: np.ndarray, others: np.ndarray) -> bool:
    """Whether a slope exists. None does if the logits are all equal, or if a threshold separates the outcomes."""
    if not len(events) or not len(others):
        return False
    return bool(min(events.max() - others.min(), others.max() - events.min()) > 1e-6)
