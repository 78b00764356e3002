"""The labelled rows of a predictions table as arrays, and their scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from monai_climat.errors import UserError
from monai_climat.metrics.auc import binary_auc
from monai_climat.metrics.forecast import weighted_scores
from monai_climat.metrics.resampling import Resamples, Sample, Scores, score_in_blocks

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
        progression: the forecast chance of a higher grade than today's or a final state.
        sets: bool [rows, classes], the members of each prediction set.
        weight: each row's censoring weight, or None if all weigh 1.
    """

    person: np.ndarray
    horizon: np.ndarray
    observed: np.ndarray
    probabilities: np.ndarray
    current: np.ndarray
    progression: np.ndarray
    sets: np.ndarray | None = None
    weight: np.ndarray | None = None

    @classmethod
    def from_arrays(cls, observed: np.ndarray, probabilities: np.ndarray) -> "Forecasts":
        """Forecasts of one horizon, each of another person, without today's grade."""
        unknown = np.full(len(observed), -1)
        return cls(np.arange(len(observed)), unknown, observed, probabilities, unknown, unknown)

    @classmethod
    def from_table(cls, rows: pd.DataFrame, classes: list[str], person: np.ndarray, weight: np.ndarray) -> "Forecasts":
        """Take those rows of one target whose weight is above 0, all of which have an observed grade."""
        probabilities = rows[[f"p_{name}" for name in classes]].to_numpy(float)
        if not np.isfinite(probabilities[weight > 0]).all():
            raise UserError("Some forecasts' probabilities are blank or not numbers. Run the evaluation again.")
        optional = rows.reindex(columns=["current", "progression"])
        every_row = cls(
            person=person,
            horizon=rows["horizon"].to_numpy(float),
            observed=grade_positions(rows["observed"], classes),
            probabilities=probabilities,
            current=grade_positions(optional["current"], classes),
            progression=optional["progression"].to_numpy(float, na_value=np.nan),
            sets=_set_members(rows["prediction_set"], classes) if "prediction_set" in rows else None,
            weight=weight,
        )
        return every_row.select(weight > 0)

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.person)) if self.weight is None else self.weight

    @property
    def can_progress(self) -> np.ndarray:
        """Those in the last class cannot progress, and counting them would flatter every model."""
        below_top = (self.current >= 0) & (self.current < self.probabilities.shape[1] - 1)
        return below_top & np.isfinite(self.progression)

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
        sample = Sample(person, self.row_weights, len(people))
        risk = np.where(self.can_progress, self.progression, np.nan)
        scorers = [
            weighted_scores.means(sample, per_row),
            weighted_scores.agreement(sample, self.observed, self.probabilities),
            weighted_scores.one_vs_one_auc(sample, self.observed, self.probabilities),
            weighted_scores.calibration_error(sample, self.observed, self.probabilities),
            binary_auc(sample, self.observed > self.current, risk, prefix="progression_"),
        ]
        blocks = resamples.weights(people, len(people)) if resamples else [np.ones((len(people), 1))]
        return score_in_blocks(scorers, blocks)

    def events(self) -> dict[str, int]:
        """The number of people, and for each score that compares outcomes, the people with the rarest of them."""
        rarest_grade = _people_in_rarest(self.person, self.observed)
        at_risk = self.can_progress
        rarer_course = _people_in_rarest(self.person[at_risk], (self.observed > self.current)[at_risk])
        return {
            "people": len(np.unique(self.person)),
            "balanced_accuracy": rarest_grade,
            "auc": rarest_grade,
            "progression_auc": rarer_course,
            "progression_average_precision": rarer_course,
        }


def table_parts(predictions: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    """The rows by target and mode. A target's "grade_known" comes before its "grade_hidden"."""
    parts = dict(iter(predictions.groupby(["target", "grade_known"], sort=False, observed=True)))
    targets = dict.fromkeys(target for target, _ in parts)
    return {
        (target, mode): parts[target, known]
        for target in targets
        for known, mode in MODES.items()
        if (target, known) in parts
    }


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


def _people_in_rarest(person: np.ndarray, outcome: np.ndarray) -> int:
    """The number of people with the rarest outcome that occurs; 0 unless there are two outcomes to compare."""
    counts = [len(np.unique(person[outcome == value])) for value in np.unique(outcome)]
    return min(counts) if len(counts) > 1 else 0


def _set_members(sets: pd.Series, classes: list[str]) -> np.ndarray:
    """Prediction sets such as "2|3" as bool [rows, classes]."""
    codes, texts = pd.factorize(sets, use_na_sentinel=False)
    return np.array([[f"|{name}|" in f"|{text}|" for name in classes] for text in texts])[codes]
