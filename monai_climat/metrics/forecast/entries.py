"""Scores as entries of metrics.json: at each horizon and as a mean, with intervals, and marked where events are few."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from monai_climat.metrics.forecast.labelled_rows import Forecasts, averaged_horizons
from monai_climat.metrics.forecast.risks import Risks
from monai_climat.metrics.resampling import FEWEST_EVENTS, Estimate, Resamples, Scores, centred, defined_mean, estimate

Entry = dict[str, int | Estimate]  # counts, and each score
Block = dict[str, dict]  # "horizons" with an entry for each, and further entries or blocks such as "mean"


@dataclass(frozen=True)
class HorizonScores:
    """The scores of one model at each horizon, with the `Forecasts.events` that they rest on."""

    forecasts: Forecasts
    scores: dict[float, Scores]
    events: dict[float, dict[str, int]]
    averaged: list[float]

    @classmethod
    def of(cls, forecasts: Forecasts, resamples: Resamples, *, with_today: bool = False) -> "HorizonScores":
        """Score each horizon. The mean leaves out a horizon with under 10 people, unless all have so few."""
        cells = forecasts.by_horizon()
        scores = {horizon: cell.score(resamples) for horizon, cell in cells.items()}
        events = {horizon: cell.events() for horizon, cell in cells.items()}
        horizons = list(cells) if with_today else averaged_horizons(list(cells))
        well_followed = [horizon for horizon in horizons if events[horizon]["people"] >= FEWEST_EVENTS]
        return cls(forecasts, scores, events, averaged=well_followed or horizons)

    def mean(self) -> Scores:
        """Each score's mean over the horizons. Of several, those at which it rests on too few events are left out."""
        horizons = self.averaged
        means = {}
        for name, first in self.scores[horizons[0]].items():
            sound = [
                self.scores[horizon][name]
                for horizon in horizons
                if len(horizons) == 1 or self.events[horizon].get(name, FEWEST_EVENTS) >= FEWEST_EVENTS
            ]
            means[name] = defined_mean(sound) if sound else np.full_like(first, np.nan)
        return means

    def block(self) -> Block:
        """The entries "mean" and "horizons"."""
        horizons = self.averaged
        most_events = {name: max(self.events[one][name] for one in horizons) for name in self.events[horizons[0]]}
        return {
            "mean": self._entry(horizons, self.mean(), most_events),
            "horizons": {
                f"{horizon:g}": self._entry([horizon], scores, self.events[horizon])
                for horizon, scores in self.scores.items()
            },
        }

    def _entry(self, horizons: list[float], scores: Scores, events: Mapping[str, int]) -> Entry:
        person = self.forecasts.person[np.isin(self.forecasts.horizon, horizons)]
        entry: Entry = {"rows": len(person), "people": len(np.unique(person))}
        for name, score in (scores | {"ece": centred(scores["ece"])}).items():
            entry[name] = estimate(score, events=events.get(name, events["people"]))
        return entry


def risk_block(by_horizon: Mapping[float, Risks], resamples: Resamples) -> Block:
    """The counts and scores of one event at each horizon."""
    entries = {}
    for horizon, risks in by_horizon.items():
        entry: Entry = {
            "rows": int(risks.known.sum()),
            "rows_with_event": int(risks.happened.sum()),
            "events": risks.events,
            "non_events": risks.non_events,
        }
        for name, score in risks.score(resamples).items():
            entry[name] = estimate(score, events=None if name == "expected" else min(risks.events, risks.non_events))
        entries[f"{horizon:g}"] = entry
    return {"horizons": entries}


def estimates(entry: Entry) -> dict[str, Estimate]:
    """The scores of an entry, without its counts."""
    return {name: score for name, score in entry.items() if isinstance(score, dict)}
