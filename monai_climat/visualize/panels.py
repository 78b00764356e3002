"""What a summary shows of one target in one mode: its scores, and the curves drawn from its predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from monai_climat.metrics.forecast.curves import calibration_curve, confusion_matrix, decision_curve, reliability_curve
from monai_climat.metrics.forecast.entries import Block
from monai_climat.metrics.forecast.follow_up import FollowUp
from monai_climat.metrics.forecast.labelled_rows import Forecasts, table_parts
from monai_climat.metrics.forecast.outcomes import Outcomes
from monai_climat.metrics.forecast.risks import Risks, final_state_risks, progression_risks
from monai_climat.metrics.forecast.scores import ForecastScores
from monai_climat.metrics.resampling import FEWEST_EVENTS

PROGRESSION = "progression"


@dataclass
class Event:
    """Progression, or else the final state `state`, with its risks and its entries of metrics.json by horizon."""

    state: str | None
    risks: dict[float, Risks]
    entries: dict[str, dict]

    @property
    def name(self) -> str:
        return self.state or PROGRESSION

    def has_enough(self, horizon: float) -> bool:
        return min(self.risks[horizon].events, self.risks[horizon].non_events) >= FEWEST_EVENTS

    @cached_property
    def main_horizon(self) -> float:
        """The horizon that is put into words: the longest with enough events, or else the one with most."""
        enough = [horizon for horizon in self.risks if self.has_enough(horizon)]
        return max(enough) if enough else max(self.risks, key=lambda horizon: self.risks[horizon].events)

    @cached_property
    def calibration(self) -> dict[float, pd.DataFrame]:
        return {horizon: calibration_curve(risks) for horizon, risks in self._with_events()}

    @cached_property
    def decisions(self) -> dict[float, pd.DataFrame]:
        return {horizon: decision_curve(risks) for horizon, risks in self._with_events()}

    def entries_in(self, block: Block) -> dict[str, dict]:
        """This event's entries by horizon in another block, such as a subgroup's."""
        return event_entries(block, self.state)

    def _with_events(self) -> Iterator[tuple[float, Risks]]:
        return ((horizon, risks) for horizon, risks in self.risks.items() if risks.events and risks.known.any())


@dataclass
class Panel:
    """One target in one mode. The `main` panel of a target is the one that knew today's grade, if there is one."""

    target: str
    mode: str
    main: bool
    classes: list[str]
    scores: Block
    visits: dict[str, int]
    cells: dict[float, Forecasts]
    events: list[Event]
    lacks_last_contact: bool

    @cached_property
    def reliability(self) -> dict[float, pd.DataFrame]:
        return {horizon: reliability_curve(cell) for horizon, cell in self.cells.items()}

    @property
    def confusion(self) -> dict[float, list[list[int]]]:
        return {horizon: confusion_matrix(cell).tolist() for horizon, cell in self.cells.items()}


def make_panels(metrics: ForecastScores, predictions: pd.DataFrame) -> list[Panel]:
    """A panel for each target and mode that `score_forecasts` scored in these predictions."""
    parts = table_parts(predictions)
    panels = []
    for target, modes in metrics["targets"].items():
        for index, (mode, scores) in enumerate(modes.items()):
            rows = parts[target, mode]
            person, _ = pd.factorize(rows["subject"])
            outcomes = Outcomes.of(rows, metrics["classes"][target], metrics["final_states"][target])
            forecasts = outcomes.forecasts(rows, person, outcomes.weights(rows))
            by_state: list[tuple[str | None, dict[float, Risks]]] = [(None, progression_risks(forecasts))]
            by_state += final_state_risks(rows, outcomes.final_states, person).items()
            events = [Event(state, risks, event_entries(scores, state)) for state, risks in by_state if risks]
            visits = {f"{horizon:g}": count for horizon, count in rows.groupby("horizon").size().items()}
            cells = forecasts.by_horizon()
            no_contact = bool(outcomes.final_states) and FollowUp.from_table(rows).lacks_last_contact
            panels.append(Panel(target, mode, index == 0, outcomes.classes, scores, visits, cells, events, no_contact))
    return panels


def event_entries(block: Block, state: str | None) -> dict[str, dict]:
    """The entries by horizon of a final state, or of progression if `state` is None."""
    return (block[PROGRESSION] if state is None else block["final_states"][state])["horizons"]
