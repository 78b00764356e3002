"""The outcomes among which one target's forecasts are scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monai_climat.metrics.forecast.follow_up import FollowUp, grade_weights
from monai_climat.metrics.forecast.labelled_rows import Forecasts

ANY_GRADE = "any grade"


@dataclass(frozen=True)
class Outcomes:
    """A target's grades and final states.

    A cohort may record final states but no later grade. It is then scored by `status_only`: all grades form the one
    class "any grade", which is observed for everyone who was followed to the horizon without a final state.
    """

    classes: list[str]
    final_states: list[str]
    status_only: bool

    @classmethod
    def of(cls, rows: pd.DataFrame, classes: list[str], final_states: Sequence[str]) -> "Outcomes":
        """The outcomes that these rows, all of one target and one value of `grade_known`, allow to be scored."""
        if final_states and rows["horizon"].max() > 0 and not grade_weights(rows).any():
            return cls([ANY_GRADE, *final_states], list(final_states), status_only=True)
        return cls(classes, list(final_states), status_only=False)

    def observed(self, rows: pd.DataFrame) -> pd.Series:
        """Each row's class, blank where it is not known."""
        if not self.status_only:
            return rows["observed"]
        follow_up = FollowUp.from_table(rows)
        return rows["outcome"].astype(object).where(follow_up.ended_by_horizon, ANY_GRADE).where(follow_up.status_known)

    def weights(self, rows: pd.DataFrame) -> np.ndarray:
        """Each row's censoring weight."""
        if not self.status_only:
            return grade_weights(rows)
        follow_up = FollowUp.from_table(rows)
        return follow_up.weights(follow_up.status_known)

    def forecasts(self, rows: pd.DataFrame, person: np.ndarray, weight: np.ndarray) -> Forecasts:
        """The rows whose weight is above 0, as arrays."""
        if self.status_only:
            ended = rows[[f"p_{state}" for state in self.final_states]]
            columns = {"horizon": rows["horizon"], "observed": self.observed(rows)}
            rows = ended.assign(**columns, **{f"p_{ANY_GRADE}": (1 - ended.sum(axis=1)).clip(lower=0)})
        return Forecasts.from_table(rows, self.classes, person, weight)
