"""How scores and horizons are written for people, on pages and in the terminal."""

import math
from collections.abc import Sequence

UNDEFINED = "undefined"
BASELINE_NAMES = {
    "transition_table": "Transition table",
    "logistic_regression": "Logistic regression",
    "gradient_boosting": "Gradient boosting",
    "markov_model": "Markov model",
    "image_score": "Image score with the table",
}
MODE_NAMES = {"grade_known": "Today's grade known", "grade_hidden": "Today's grade hidden"}
SCORE_NAMES = {
    "log_loss": "Log loss",
    "ranked_probability_score": "Ranked probability score",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "weighted_kappa": "Weighted kappa",
    "ece": "ECE",
    "progression_auc": "Progression AUC",
    "progression_average_precision": "Progression AP",
    "set_coverage": "Set coverage",
    "set_size": "Set size",
}
RISK_SCORE_NAMES = {
    "observed": "Observed risk",
    "expected": "Expected risk",
    "observed_over_expected": "Observed / expected",
    "calibration_slope": "Calibration slope",
    "brier": "Brier score",
    "auc": "AUC",
}


def number(value: float | None, digits: int = 3, sign: str = "") -> str:
    """A score with fixed decimals; `sign="+"` marks a difference."""
    return UNDEFINED if value is None or not math.isfinite(value) else f"{value:{sign}z.{digits}f}"


def percent(value: float | None, digits: int = 0) -> str:
    return UNDEFINED if value is None or not math.isfinite(value) else f"{value:z.{digits}%}"


def chance(probability: float) -> str:
    """A probability in whole percent that never claims certainty."""
    if probability < 0.005:
        return "<1%"
    return ">99%" if probability >= 0.995 else percent(probability)


def horizon_name(horizon: float | str) -> str:
    """'Today', '1 year' or '2.5 years'."""
    years = float(horizon)
    return "Today" if years == 0 else f"{years:.3g} year{'' if years == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    """'a', 'a and b' or 'a, b and c'."""
    return " and ".join([", ".join(names[:-1]), names[-1]] if len(names) > 1 else names)
