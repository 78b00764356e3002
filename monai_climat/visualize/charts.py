"""The geometry of the charts that the macros in templates/parts.html draw as SVG, in a page or in a file.

A summary has dozens of charts, and matplotlib would take longer to draw them than a small run takes to score.
"""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

WIDTH = 340
HEIGHT = 230
LEFT = 54
RIGHT = 326
TOP = 10
BOTTOM = 192
COLOURS = {
    "model": "#0f62a8",
    "guide": "#8593a0",
    "c1": "#d9822b",
    "c2": "#2a9d78",
    "c3": "#a65fb5",
    "c4": "#c9485b",
    "c5": "#7d7a1e",
    "c6": "#3d3d3d",
}

Segment = tuple[float, float, float, float]  # x and y of one end, then of the other


@dataclass
class Series:
    """One line, with bars from `low` to `high`. `style` is a key of `COLOURS`, to which " dashed" may be added."""

    name: str
    x: ArrayLike
    y: ArrayLike
    style: str = "model"
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    dots: bool = True

    @property
    def colour(self) -> str:
        return COLOURS[self.style.split()[0]]

    @property
    def dashed(self) -> bool:
        return self.style == "guide" or self.style.endswith("dashed")


class Text(NamedTuple):
    x: float
    y: float
    text: str
    anchor: str = "middle"
    upright: bool = True


class Line(NamedTuple):
    """A series in the chart's coordinates."""

    series: Series
    points: list[list[float]]
    bars: list[Segment]


@dataclass
class Chart:
    title: str
    lines: list[Line] = field(default_factory=list)
    rules: list[Segment] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)
    width: int = WIDTH
    height: int = HEIGHT


def nth_style(index: int) -> str:
    """The style of one among several lines. After six colours come the same colours dashed."""
    colour = f"c{index % 6 + 1}"
    return colour if index < 6 else f"{colour} dashed"


def line_chart(
    series: Sequence[Series],
    *,
    title: str,
    x_label: str,
    y_label: str = "",
    x_ticks: Sequence[float] | None = None,
    y_ticks: Sequence[float] | None = None,
) -> Chart | None:
    """Lay out lines. Points that are undefined or lie below `y_ticks` are left out; None if no point is left."""
    lowest = -np.inf if y_ticks is None else y_ticks[0]
    tables = [(line, _points(line, lowest)) for line in series]
    tables = [(line, table) for line, table in tables if len(table)]
    if not tables:
        return None
    points = np.concatenate([table for _, table in tables])
    xs = round_ticks(points[:, 0], smallest_step=1) if x_ticks is None else list(x_ticks)
    ys = round_ticks(points[:, 1:]) if y_ticks is None else list(y_ticks)
    margin = (xs[-1] - xs[0]) * 0.03 or 1

    def across(values: ArrayLike) -> list[float]:
        return np.interp(np.asarray(values), (xs[0] - margin, xs[-1] + margin), (LEFT, RIGHT)).round(1).tolist()

    def up(values: ArrayLike) -> list[float]:
        return np.interp(np.asarray(values), (ys[0], ys[-1]), (BOTTOM, TOP)).round(1).tolist()

    chart = Chart(title)
    chart.rules = [(LEFT, y, RIGHT, y) for y in up(ys)]
    chart.texts = [
        *(Text(x, BOTTOM + 16, f"{tick:.4g}") for x, tick in zip(across(xs), xs, strict=True)),
        *(Text(LEFT - 6, y + 4, f"{tick:zg}", "end") for y, tick in zip(up(ys), ys, strict=True)),
        Text((LEFT + RIGHT) / 2, HEIGHT - 5, x_label),
        Text(11, (TOP + BOTTOM) / 2, y_label, upright=False),
    ]
    for line, table in tables:
        places = list(zip(across(table[:, 0]), *map(up, table[:, 1:].T), strict=True))
        bars = [(x, low, x, high) for x, _, low, high in places if low != high]
        chart.lines.append(Line(line, [[x, y] for x, y, _, _ in places], bars))
    return chart


def forest_chart(labels: Sequence[str], ratios: np.ndarray, *, title: str, x_label: str) -> Chart:
    """Lay out ratios [labels, (value, low, high)] on a logarithmic axis, each under its label."""
    doublings = np.log2(ratios.clip(1 / 16, 16))
    reach = math.ceil(np.abs(doublings[np.isfinite(doublings)]).max(initial=1))
    bottom = TOP + 30 * len(labels)

    def across(values: ArrayLike) -> list[float]:
        return np.interp(np.asarray(values), (-reach, reach), (18, WIDTH - 18)).round(1).tolist()

    chart = Chart(title, height=bottom + 38)
    ticks = range(-reach, reach + 1)
    for x, tick in zip(across(ticks), ticks, strict=True):
        chart.rules.append((x, TOP, x, bottom))
        chart.texts.append(Text(x, bottom + 16, f"{2**tick}" if tick >= 0 else f"1/{2**-tick}"))
    is_cut = (np.abs(doublings) == 4).any()
    chart.texts.append(Text(WIDTH / 2, bottom + 33, f"{x_label}, cut off at 1/16 and 16" if is_cut else x_label))
    no_effect = Series("No effect", [], [], "guide", dots=False)
    chart.lines.append(Line(no_effect, [[WIDTH / 2, TOP], [WIDTH / 2, bottom]], []))
    for index, (label, row) in enumerate(zip(labels, doublings, strict=True)):
        y = TOP + 30 * index + 21
        value, low, high = across(row)
        chart.rules.append((0, y + 8, WIDTH, y + 8))
        chart.texts.append(Text(4, y - 7, textwrap.fill(label, 48, max_lines=1, placeholder="…"), "start"))
        if math.isfinite(value):
            bars: list[Segment] = [(low, y, high, y)] if low < high else []
            chart.lines.append(Line(Series("Estimate and 95% interval", [], []), [[value, y]], bars))
    return chart


def learning_curves(history: pd.DataFrame | None) -> list[Chart]:
    """A chart of training and validation loss for each fold or stage."""
    charts = []
    for title, rows in history_parts(history):
        dots = len(rows) < 25
        training = Series("Training", rows["epoch"].tolist(), rows["train_loss"].tolist(), "c1", dots=dots)
        validation = Series("Validation", rows["epoch"].tolist(), rows["val_loss"].tolist(), dots=dots)
        charts.append(line_chart([training, validation], title=title, x_label="Epoch"))
    return [chart for chart in charts if chart]


def history_parts(history: pd.DataFrame | None) -> list[tuple[str, pd.DataFrame]]:
    """The epochs of each stage or fold, under a title."""
    if history is None or history.empty:
        return []
    column = next((name for name in ("stage", "fold") if name in history and history[name].nunique() > 1), None)
    if column is None:
        return [("Loss", history)]
    return [
        (f"Loss, {name if isinstance(name, str) else f'{column} {name}'}", rows)
        for name, rows in history.groupby(column, sort=False)
    ]


def round_ticks(values: ArrayLike, smallest_step: float = 0.001) -> list[float]:
    """About five round numbers that span the values."""
    low = float(np.min(values))
    high = float(np.max(values))
    rough = max((high - low) / 5, smallest_step)
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return [round(step * index, 9) for index in range(first, last + 1)]


def _points(line: Series, lowest: float) -> np.ndarray:
    """Rows of x, y, low, high. Without an interval, low and high are y."""
    columns = [line.x, line.y, line.y if line.low is None else line.low, line.y if line.high is None else line.high]
    table = np.array(columns, dtype=float).T
    table[:, 2:] = np.where(np.isfinite(table[:, 2:]), table[:, 2:], table[:, 1:2])
    return table[np.isfinite(table[:, 1]) & (table[:, 1] >= lowest)]
