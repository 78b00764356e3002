"""A paper's first table: who was in each split, for how long they were followed, and what is missing."""

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from monai_climat.metrics.forecast.follow_up import is_filled

VISIT_COLUMNS = ["subject", "side", "time", "split", "follow_up", "outcome", "has_image"]
SPLIT_NAMES = {"train": "Training", "val": "Validation", "test": "Test"}
MOST_CATEGORIES = 12
MOST_CODES = 5


def participants_table(visits: pd.DataFrame, classes: dict[str, list[str]]) -> pd.DataFrame:
    """Describe a cohort in text cells, with a column for each split and one for all.

    Args:
        visits: one row for each visit, with `subject` and any of side, time, split, follow_up, outcome and has_image.
            Every further column is a target or a variable, and is described at each person's and side's first visit.
        classes: each target's grades in order.
    """
    described = [name for name in visits if name not in VISIT_COLUMNS]
    visits = visits.reindex(columns=[*VISIT_COLUMNS, *described]).sort_values("time", kind="stable")
    first = ~visits.duplicated(["subject", "side"]).to_numpy()
    splits = dict.fromkeys([*SPLIT_NAMES, *visits["split"].dropna().unique()])
    members = {SPLIT_NAMES.get(name, name): visits["split"].isin([name]).to_numpy() for name in splits if name}
    members = {name: rows for name, rows in members.items() if rows.any() and not rows.all()}
    members["All"] = np.ones(len(visits), bool)

    lines: list[list[str]] = []

    def add_count(label: str, values: pd.Series) -> None:
        lines.append([label, *(f"{values[rows].nunique():,}" for rows in members.values())])

    def add_share(label: str, chosen: np.ndarray, among: np.ndarray | bool) -> None:
        lines.append([f"{label}, n (%)", *(_share(chosen[rows & among]) for rows in members.values())])

    def add_quartiles(label: str, values: pd.Series) -> None:
        numbers = values.to_numpy(float, na_value=np.nan)
        lines.append(
            [f"{label}, median (quartiles)", *(_quartiles(numbers[rows & first]) for rows in members.values())]
        )

    add_count("People", visits["subject"])
    if first.sum() > visits["subject"].nunique():
        lines.append(["Sides", *(f"{(rows & first).sum():,}" for rows in members.values())])
    lines.append(["Visits", *(f"{rows.sum():,}" for rows in members.values())])
    if visits["has_image"].any():
        add_share("Visits with an image", visits["has_image"].to_numpy(bool), True)
    if (visits["follow_up"] > 0).any():
        add_quartiles("Years of follow-up", visits["follow_up"])
    for state in sorted(visits["outcome"][is_filled(visits["outcome"])].unique()):
        add_share(f"Reached {state}", visits["outcome"].isin([state]).to_numpy(), first)
    for name in described:
        values = visits[name]
        filled = is_filled(values)
        if _is_measurement(values) and name not in classes:
            add_quartiles(name, values)
        else:
            for category in _categories(values[filled & first], classes.get(name)):
                label = f"{category:g}" if isinstance(category, float) else category
                add_share(f"{name}: {label}", values.isin([category]).to_numpy(), first)
        if not filled.all():
            add_share(f"{name}: missing", ~filled, first)
        if not filled[~first].all():
            add_share(f"{name}: missing, of all visits", ~filled, True)
    return pd.DataFrame(lines, columns=["Characteristic", *members])


def _is_measurement(values: pd.Series) -> bool:
    """Numbers, unless they are a few codes that recur, such as 0, 0.5 and 1."""
    are_codes = values.nunique() <= min(MOST_CODES, values.count() // 2)
    return is_numeric_dtype(values) and not is_bool_dtype(values) and not are_codes


def _categories(values: pd.Series, grades: list[str] | None) -> list[str | float]:
    """A target's grades that occur, or a variable's 12 most common categories."""
    counts = values.value_counts()
    if grades is not None:
        return [grade for grade in grades if grade in counts]
    return sorted(counts.index[:MOST_CATEGORIES])


def _share(chosen: np.ndarray) -> str:
    return f"{chosen.sum():,} ({chosen.mean():.1%})" if len(chosen) else ""


def _quartiles(numbers: np.ndarray) -> str:
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers):
        return ""
    low, median, high = (
        f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}" for value in np.quantile(numbers, [0.25, 0.5, 0.75])
    )
    return f"{median} ({low} to {high})"
