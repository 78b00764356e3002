"""What a predictions table says about follow-up, and the censoring weights of its rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from monai_climat.errors import UserError
from monai_climat.metrics.forecast.censoring import DECIMALS, censoring_weights


def is_filled(column: pd.Series) -> np.ndarray:
    """Which cells are neither missing nor empty text."""
    return (column.notna() & (column != "")).to_numpy(bool, na_value=False)


@dataclass(frozen=True)
class FollowUp:
    """The rows of one target and one value of `grade_known`, labelled or not. `censoring_weights` has the fields."""

    horizon: np.ndarray
    series: np.ndarray
    time: np.ndarray
    grade: np.ndarray
    years: np.ndarray
    ended: np.ndarray

    @classmethod
    def from_table(cls, rows: pd.DataFrame) -> "FollowUp":
        rows = rows.reindex(columns=["subject", "side", "time", "horizon", "current", "follow_up", "outcome"])
        years = rows["follow_up"].to_numpy(float, na_value=np.nan)
        if not (years >= 0).all():
            raise UserError(
                "Final states are scored from the columns `follow_up` and `outcome`, but `follow_up` is absent, blank "
                "or negative. Give every row the years from its visit to the final state or the end of follow-up."
            )
        return cls(
            horizon=rows["horizon"].to_numpy(float),
            series=rows.groupby(["subject", "side"], dropna=False).ngroup().to_numpy(),
            time=rows["time"].to_numpy(float, na_value=0.0),
            grade=pd.factorize(rows["current"].where(is_filled(rows["current"])))[0],
            years=years.round(DECIMALS),
            ended=is_filled(rows["outcome"]),
        )

    @property
    def ended_by_horizon(self) -> np.ndarray:
        return self.ended & (self.years <= self.horizon.round(DECIMALS))

    @property
    def status_known(self) -> np.ndarray:
        """Whether it is known that a final state had, or had not, been reached by the horizon."""
        return self.ended | (self.years >= self.horizon.round(DECIMALS))

    @property
    def lacks_last_contact(self) -> bool:
        """Whether the follow-up of every survivor ends at a graded visit, so that no later contact is recorded."""
        survivors = ~self.ended & (self.grade >= 0)
        after_last_grade = pd.Series(self.years[survivors]).groupby(self.series[survivors]).min()
        return bool(survivors.any() and (after_last_grade == 0).all())

    def weights(self, labelled: np.ndarray) -> np.ndarray:
        """The censoring weight of each row at its own horizon; 0 where it is not labelled."""
        weights = np.zeros(len(labelled))
        for horizon in np.unique(self.horizon):
            rows = self.horizon == horizon
            weights[rows] = censoring_weights(
                float(horizon),
                series=self.series[rows],
                time=self.time[rows],
                grade=self.grade[rows],
                follow_up=self.years[rows],
                ended=self.ended[rows],
                labelled=labelled[rows],
            )
        return np.where(labelled, weights, 0.0)


def grade_weights(rows: pd.DataFrame) -> np.ndarray:
    """The weight of each row's observed grade: 0 where there is none, and 1 in a table without final states.

    `rows` are all those of one target and one value of `grade_known`, the unlabelled ones included.
    """
    labelled = is_filled(rows["observed"])
    if "outcome" not in rows or not is_filled(rows["outcome"]).any():
        return labelled.astype(float)
    return FollowUp.from_table(rows).weights(labelled)
