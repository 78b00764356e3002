"""Whether the model beats the best baseline, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from monai_climat.metrics.resampling import Estimate, estimate, ratio
from monai_climat.metrics.wording import BASELINE_NAMES, number, percent

FEWEST_PEOPLE = 10


class Verdict(TypedDict, total=False):
    """The entry "verdict" of metrics.json, which docs/evaluation.md describes."""

    outcome: str
    better: bool
    headline: str
    text: str
    notes: list[str]
    log_loss: float
    baseline: str | None
    baseline_log_loss: float
    difference: Estimate
    improvement: Estimate
    people: int
    mode: str
    horizons: list[float]
    targets: dict[str, "Verdict"]


@dataclass
class LogLosses:
    """One target's log loss, averaged over `horizons`, for the model and each baseline in the same resamples."""

    mode: str
    horizons: list[float]
    people: np.ndarray
    model: np.ndarray
    baselines: dict[str, np.ndarray]

    @property
    def best(self) -> str:
        """The baseline that does best on these very rows, which is the hardest choice for the model."""
        return min(self.baselines, key=lambda name: round(self.baselines[name][0], 9))


def give_verdict(by_target: dict[str, LogLosses], notes: Sequence[str] = ()) -> Verdict:
    """The verdict on the mean over targets, with each target's own under "targets"."""
    reason = "No forecast could be set against both an observed grade and a baseline."
    verdict = Verdict(outcome="undefined", better=False, headline="No verdict.", text=reason)
    if by_target:
        verdict = _judge(list(by_target.values()))
    verdict["notes"] = list(notes)
    verdict["targets"] = {
        target: _judge([losses]) | Verdict(mode=losses.mode, horizons=losses.horizons)
        for target, losses in by_target.items()
    }
    return verdict


def _judge(targets: list[LogLosses]) -> Verdict:
    model = np.mean([losses.model for losses in targets], axis=0)
    baseline = np.mean([losses.baselines[losses.best] for losses in targets], axis=0)
    people = len(np.unique(np.concatenate([losses.people for losses in targets])))
    names = {losses.best for losses in targets}
    best = names.pop() if len(names) == 1 else None
    difference = estimate(model - baseline, people=people)
    improvement = estimate(1 - ratio(model, baseline), people=people)
    low = difference["low"]
    high = difference["high"]
    gain = improvement["value"] or 0.0
    amount = percent(abs(gain), 1)

    outcome = "no better"
    headline = "No better than the best baseline"
    if people < FEWEST_PEOPLE or low is None or high is None:
        support = f"With {people} {'person' if people == 1 else 'people'} scored, that could be chance."
    else:
        # Enough decimals to show on which side of 0 each end lies.
        digits = next((count for count in range(3, 7) if round(low, count) and round(high, count)), 3)
        support = (
            f"The difference is {number(difference['value'], digits, '+')}, with a 95% interval of "
            f"{number(low, digits, '+')} to {number(high, digits, '+')} from {people:,} people"
        )
        support += ", so it could be chance." if low <= 0 <= high else "."
        if high < 0:
            outcome = "better"
            headline = f"Better than the best baseline, by {amount}"
        elif low > 0:
            outcome = "worse"
            headline = f"Worse than the best baseline, by {amount}"
    rival = f"the best baseline ({BASELINE_NAMES.get(best, best)})" if best else "each target's best baseline"
    text = (
        f"The model's log loss is {number(model[0])}, against {number(baseline[0])} for {rival}: "
        f"{amount} {'lower' if gain > 0 else 'higher'}. {support}"
    )
    return {
        "outcome": outcome,
        "better": outcome == "better",
        "headline": f"{headline}.",
        "text": text,
        "log_loss": float(model[0]),
        "baseline": best,
        "baseline_log_loss": float(baseline[0]),
        "difference": difference,
        "improvement": improvement,
        "people": people,
    }
