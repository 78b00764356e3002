"""One visit's forecast with its explanation, as a page of its own or as part of a summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from monai_climat.metrics.wording import horizon_name
from monai_climat.visualize.charts import Chart, Series, line_chart, nth_style, round_ticks
from monai_climat.visualize.overlays import overlay
from monai_climat.visualize.page import write_page

MOST_VARIABLES = 10
MOST_PAST_VISITS = 5


@dataclass
class Example:
    """One visit's forecast, and what the network used for it.

    Args:
        title: names the visit.
        forecast: the visit's rows of the predictions table.
        image: [channels, *spatial], as the network received it.
        attention: [horizons, *grid], over the image.
        variables: [horizons, variables], the attention over the variables.
        variable_names: in the order of `variables` and `influence`.
        variable_values: this visit's values, as text.
        horizons: the years of the explanations. Today comes first, and may be left out.
        classes: each target's grades from the lowest, and then its final states.
        past: the time and grade of earlier visits, for the first target.
        influence: [horizons, variables], the probability that moves when a variable is set to its training average.
        curve: rows like those of `forecast` at many times, to draw the forecast over continuous time.
        final_states: each target's final states.
        notes: sentences that a reader must see before the forecast.
    """

    title: str
    forecast: pd.DataFrame
    image: np.ndarray | None = None
    attention: np.ndarray | None = None
    variables: np.ndarray | None = None
    variable_names: list[str] = field(default_factory=list)
    variable_values: list[str] = field(default_factory=list)
    horizons: list[float] = field(default_factory=list)
    classes: dict[str, list[str]] = field(default_factory=dict)
    past: list[tuple[float, str]] = field(default_factory=list)
    influence: np.ndarray | None = None
    curve: pd.DataFrame | None = None
    final_states: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: Sequence[str] = ()


class Outlook(NamedTuple):
    """The forecast of one target at one horizon. What the predictions leave blank is None."""

    probabilities: dict[str, float]
    prediction_set: list[str] | None
    predicted: str
    observed: str | None
    current: str | None
    progression: float | None
    grade_known: bool


class VariableUse(NamedTuple):
    """How much one variable counted at each horizon. `shades` are from 0 to 1."""

    name: str
    value: str
    shades: list[float]
    attention: list[float] | None
    influence: list[float] | None


@dataclass
class Case:
    """What the macro `forecast_case` shows."""

    example: Example
    targets: dict[str, dict[float, Outlook]]
    past: list[tuple[float, str]]  # years ago, and the grade
    charts: list[Chart]
    pictures: list[tuple[str, np.ndarray]]
    variables: list[VariableUse]
    variable_horizons: list[str]
    other_variables: list[tuple[str, str]]


def write_case_page(path: str | Path, example: Example, *, made_up: bool = False) -> None:
    """Write one visit's forecast as a page that needs no other file."""
    write_page(path, "case.html", case=describe_case(example), made_up=made_up)


def describe_case(example: Example) -> Case:
    """Lay out an example for the template `case.html`."""
    targets = _outlooks(example.forecast, example.classes)
    first_target = next(iter(targets))
    curve = targets if example.curve is None else _outlooks(example.curve, example.classes)
    now = float(example.forecast["time"].iloc[0])
    variables, other_variables = _variables(example)
    return Case(
        example=example,
        targets=targets,
        past=[(now - time, grade) for time, grade in sorted(example.past) if time < now][-MOST_PAST_VISITS:],
        charts=_charts(curve[first_target], first_target, example.final_states.get(first_target, ())),
        pictures=_pictures(example),
        variables=variables,
        variable_horizons=_horizon_names(example, len(variables[0].shades)) if variables else [],
        other_variables=other_variables,
    )


def _outlooks(rows: pd.DataFrame, classes: dict[str, list[str]]) -> dict[str, dict[float, Outlook]]:
    """By target and horizon. Of two forecasts for a horizon, the one that knew today's grade is kept."""
    targets: dict[str, dict[float, Outlook]] = {target: {} for target in rows["target"]}
    for record in rows.sort_values(["horizon", "grade_known"]).to_dict("records"):
        row = {name: value for name, value in record.items() if pd.notna(value) and value != ""}
        names = classes[row["target"]]
        probabilities = {name: row[f"p_{name}"] for name in names}
        members = [name for name in names if f"|{name}|" in f"|{row.get('prediction_set', '')}|"]
        targets[row["target"]][float(row["horizon"])] = Outlook(
            probabilities=probabilities,
            prediction_set=members or None,
            predicted=max(names, key=probabilities.__getitem__),
            observed=row.get("observed"),
            current=row.get("current"),
            progression=None if row.get("current") == names[-1] else row.get("progression"),
            grade_known=row["grade_known"],
        )
    return targets


def _charts(outlooks: dict[float, Outlook], target: str, final_states: Sequence[str]) -> list[Chart]:
    """Each class's probability against time, and the chance of being worse."""
    # Today's grade is guessed without seeing it, so that guess is no start for forecasts that did see it.
    grade_known = outlooks[max(outlooks)].grade_known
    outlooks = {horizon: outlook for horizon, outlook in outlooks.items() if outlook.grade_known == grade_known}
    if len(outlooks) < 2:
        return []
    years = list(outlooks)
    dots = len(years) < 10
    by_class = []
    for index, name in enumerate(outlooks[years[0]].probabilities):
        percents = [100 * outlook.probabilities[name] for outlook in outlooks.values()]
        label = name if name in final_states else f"{target} {name}"
        by_class.append(Series(label, years, percents, nth_style(index), dots=dots))
    worse = 100 * np.array([outlook.progression for outlook in outlooks.values()], float)
    risks = [Series("Worse than today", years, worse, dots=dots)] if np.isfinite(worse).any() else []
    risks += [line for line in by_class if line.name in final_states]

    def draw(lines: list[Series], title: str) -> Chart | None:
        highest = max((np.nanmax(np.asarray(line.y)) for line in lines), default=0)
        return line_chart(
            lines,
            title=title,
            x_label="Years ahead",
            y_label="Chance (%)",
            x_ticks=round_ticks([0, years[-1]]),
            y_ticks=round_ticks([0, min(max(highest, 10), 100)]),
        )

    return [chart for chart in (draw(risks, "Risks over time"), draw(by_class, "Each grade over time")) if chart]


def _horizon_names(example: Example, count: int) -> list[str]:
    return [horizon_name(horizon) for horizon in [0, *example.horizons][-count:]]


def _pictures(example: Example) -> list[tuple[str, np.ndarray]]:
    if example.image is None:
        return []
    size = 128 if example.image.ndim == 4 else 192
    pictures = [("The image", overlay(example.image, size=size))]
    if example.attention is not None:
        maps = zip(_horizon_names(example, len(example.attention)), example.attention, strict=True)
        pictures += [(name, overlay(example.image, heat, size=size)) for name, heat in maps]
    return pictures


def _variables(example: Example) -> tuple[list[VariableUse], list[tuple[str, str]]]:
    """The variables that count most, by influence or else by attention; and the names and values of the rest."""
    named = list(zip_longest(example.variable_names, example.variable_values, fillvalue=""))
    attention = example.variables
    if attention is not None:
        attention = attention / attention.sum(axis=1, keepdims=True).clip(1e-12)
    importance = attention if example.influence is None else example.influence
    if importance is None or not named:
        return [], named
    shades = importance / importance.max().clip(0.01)
    order = np.argsort(-importance.mean(axis=0), kind="stable")
    uses = [
        VariableUse(
            name=named[index][0],
            value=named[index][1],
            shades=shades[:, index].tolist(),
            attention=None if attention is None else attention[:, index].tolist(),
            influence=None if example.influence is None else example.influence[:, index].tolist(),
        )
        for index in order[:MOST_VARIABLES]
    ]
    return uses, [named[index] for index in order[MOST_VARIABLES:]]
