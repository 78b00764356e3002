"""Whether the model beats the best baseline, in plain words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from monai_climat.metrics.resampling import estimate, ratio
from monai_climat.metrics.wording import BASELINE_NAMES, number, percent

FEWEST_PEOPLE = 10


@dataclass
class Contest:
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


def give_verdict(contests: dict[str, Contest]) -> dict[str, Any]:
    """The verdict on the mean over targets, with each target's own under "targets"."""
    if not contests:
        reason = "No forecast could be set against both an observed grade and a baseline."
        return {"outcome": "undefined", "better": False, "headline": "No verdict.", "text": reason, "targets": {}}
    targets = {
        target: _judge([contest]) | {"mode": contest.mode, "horizons": contest.horizons}
        for target, contest in contests.items()
    }
    return _judge(list(contests.values())) | {"targets": targets}


def _judge(contests: list[Contest]) -> dict[str, Any]:
    model = np.mean([contest.model for contest in contests], axis=0)
    baseline = np.mean([contest.baselines[contest.best] for contest in contests], axis=0)
    people = len(np.unique(np.concatenate([contest.people for contest in contests])))
    names = {contest.best for contest in contests}
    best = names.pop() if len(names) == 1 else None
    difference = estimate(model - baseline, people=people)
    improvement = estimate(1 - ratio(model, baseline), people=people)
    low, high, gain = difference["low"], difference["high"], improvement["value"] or 0.0
    amount = percent(abs(gain), 1)

    outcome, headline = "no better", "No better than the best baseline"
    if people < FEWEST_PEOPLE or low is None or high is None:
        support = f"With {people} {'person' if people == 1 else 'people'} scored, that could be chance."
    else:
        support = (
            f"The difference is {number(difference['value'], sign='+')}, with a 95% interval of "
            f"{number(low, sign='+')} to {number(high, sign='+')} from {people:,} people"
        )
        support += ", so it could be chance." if low <= 0 <= high else "."
        if high < 0:
            outcome, headline = "better", f"Better than the best baseline, by {amount}"
        elif low > 0:
            outcome, headline = "worse", f"{headline}: worse, by {amount}"
    rival = f"the best baseline ({BASELINE_NAMES.get(best, best).lower()})" if best else "each target's best baseline"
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
