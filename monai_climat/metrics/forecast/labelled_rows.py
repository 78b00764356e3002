"""The labelled rows of a predictions table as arrays, and their scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from monai_climat.errors import UserError
from monai_climat.metrics.forecast import weighted_scores
from monai_climat.metrics.resampling import Resamples, Scores, score_in_blocks

MODES = {True: "grade_known", False: "grade_hidden"}


@dataclass(frozen=True)
class Forecasts:
    """Forecasts of one target, one to a row. A grade is its position among the target's classes.

    Args:
        person: the number of each row's person in the `Resamples` by which it is scored.
        horizon: years ahead.
        observed: the grade that was found at the horizon.
        probabilities: [rows, classes].
        current: today's grade, or -1 where it is unknown.
        progression: the forecast chance of a higher grade than today's.
        sets: bool [rows, classes], the members of each prediction set.
    """

    person: np.ndarray
    horizon: np.ndarray
    observed: np.ndarray
    probabilities: np.ndarray
    current: np.ndarray
    progression: np.ndarray
    sets: np.ndarray | None = None

    @classmethod
    def from_arrays(cls, observed: np.ndarray, probabilities: np.ndarray) -> "Forecasts":
        """Forecasts of one horizon, each of another person, without today's grade."""
        unknown = np.full(len(observed), -1)
        return cls(np.arange(len(observed)), unknown, observed, probabilities, unknown, unknown)

    @classmethod
    def from_table(cls, rows: pd.DataFrame, classes: list[str], person: np.ndarray) -> "Forecasts":
        """Take rows of one target that all have an observed grade."""
        probabilities = rows[[f"p_{name}" for name in classes]].to_numpy(float)
        if not np.isfinite(probabilities).all():
            raise UserError("Some forecasts' probabilities are blank or not numbers. Run the evaluation again.")
        optional = rows.reindex(columns=["current", "progression"])
        return cls(
            person=person,
            horizon=rows["horizon"].to_numpy(float),
            observed=grade_positions(rows["observed"], classes),
            probabilities=probabilities,
            current=grade_positions(optional["current"], classes),
            progression=optional["progression"].to_numpy(float, na_value=np.nan),
            sets=_set_members(rows["prediction_set"], classes) if "prediction_set" in rows else None,
        )

    def select(self, rows: np.ndarray) -> "Forecasts":
        return Forecasts(**{name: column[rows] for name, column in vars(self).items() if column is not None})

    def changed(self) -> "Forecasts":
        """The rows whose grade is no longer today's."""
        return self.select((self.current >= 0) & (self.observed != self.current))

    def by_horizon(self) -> dict[float, "Forecasts"]:
        return {float(horizon): self.select(self.horizon == horizon) for horizon in np.unique(self.horizon)}

    def score(self, resamples: Resamples | None = None) -> Scores:
        """Every score of these rows: as they are, and then in each resample."""
        people, person = np.unique(self.person, return_inverse=True)
        per_row = {
            "log_loss": weighted_scores.log_losses(self.observed, self.probabilities),
            "ranked_probability_score": weighted_scores.ranked_probability_scores(self.observed, self.probabilities),
        }
        if self.sets is not None:
            per_row["set_coverage"] = self.sets[np.arange(len(person)), self.observed]
            per_row["set_size"] = self.sets.sum(axis=1)
        # Those at the top grade cannot progress, and counting them would flatter every model.
        at_risk = (self.current >= 0) & (self.current < self.probabilities.shape[1] - 1)
        risk = np.where(at_risk, self.progression, np.nan)
        scorers = [
            weighted_scores.means(person, per_row),
            weighted_scores.agreement(person, self.observed, self.probabilities),
            weighted_scores.one_vs_one_auc(person, self.observed, self.probabilities),
            weighted_scores.calibration_error(person, self.observed, self.probabilities),
            weighted_scores.progression(person, self.observed > self.current, risk),
        ]
        blocks = resamples.weights(people, len(person)) if resamples else [np.ones((len(people), 1))]
        return score_in_blocks(scorers, blocks)


def labelled_parts(predictions: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    """The rows that have an observed grade, by target and by "grade_known" or "grade_hidden"."""
    labelled = predictions[predictions["observed"].notna() & (predictions["observed"] != "")]
    parts = labelled.groupby(["target", "grade_known"], sort=False, observed=True)
    return {(target, MODES[bool(known)]): rows for (target, known), rows in parts}


def averaged_horizons(horizons: list[float]) -> list[float]:
    """The horizons that a mean covers: the future ones, or today in plain grading."""
    return [horizon for horizon in horizons if horizon > 0] or horizons


def grade_positions(grades: pd.Series, classes: list[str]) -> np.ndarray:
    """Each grade's position in `classes`; -1 where blank."""
    codes, names = pd.factorize(grades)
    positions = {name: position for position, name in enumerate(classes)} | {"": -1}
    for name in names:
        if str(name) not in positions:
            raise UserError(f"The grade '{name}' in '{grades.name}' is none of the classes {', '.join(classes)}.")
    # A missing value has the code -1, and so finds the last entry.
    return np.array([*(positions[str(name)] for name in names), -1])[codes]


def _set_members(sets: pd.Series, classes: list[str]) -> np.ndarray:
    """Prediction sets such as "2|3" as bool [rows, classes]."""
    codes, texts = pd.factorize(sets, use_na_sentinel=False)
    return np.array([[f"|{name}|" in f"|{text}|" for name in classes] for text in texts])[codes]
