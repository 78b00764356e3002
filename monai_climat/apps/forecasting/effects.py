"""Each variable's effect on the rates of the Markov model, as hazard ratios with 95% intervals."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from monai_climat.apps.forecasting.spec import ForecastSpec
from monai_climat.apps.forecasting.target_model import TargetModel
from monai_climat.baselines.encoding import Encoding

COLUMNS = ["target", "outcome", "variable", "per", "ratio", "low", "high"]
Z_95 = 1.96


def effects_table(spec: ForecastSpec, models: Sequence[TargetModel]) -> pd.DataFrame:
    """One row for each target, kind of move and change of a variable. The ratios are mutually adjusted."""
    rows = []
    for target, model, num_grades in zip(spec.schema.targets, models, spec.num_grades, strict=True):
        markov = model.plain.markov
        if markov is None:
            continue
        outcomes = dict(enumerate(["getting worse", "getting better", *spec.final_states[target]]))
        changes = [
            (name, per, *markov.log_rate_ratios(*pair))
            for name, per, pair in _changes(spec, Encoding.from_arrays(markov.arrays))
        ]
        for kind, outcome in outcomes.items():
            for name, per, log_ratios, errors in changes:
                if errors[kind] > 0 and (kind >= 2 or num_grades > 1):
                    bounds = np.exp(log_ratios[kind] + np.array([0, -Z_95, Z_95]) * errors[kind])
                    rows.append([target, outcome, name, per, *bounds])
    return pd.DataFrame(rows, columns=COLUMNS)


def _changes(spec: ForecastSpec, encoding: Encoding) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each variable's name, a change of it in words, and the two rows of variables that differ by that change."""
    columns = [(variable, index) for variable in spec.schema.variables for index in range(len(variable.columns))]
    number = np.cumsum(encoding.categories == 0) - 1  # the encoding puts the numbers first
    changes: dict[str, ArrayLike]
    for position, (variable, index) in enumerate(columns):
        if variable.kind == "category":
            names = variable.categories[: encoding.categories[position]]
            changes = {f"{name} against {names[0]}": (level, 0) for level, name in enumerate(names) if level}
        else:
            centre = encoding.centre[number[position]]
            spread = encoding.spread[number[position]]
            if encoding.logged[position]:
                changes = {f"1 SD of its logarithm (times {np.exp(spread):.3g})": np.exp([centre + spread, centre])}
            elif (variable.low[index], variable.high[index]) == (0, 1):
                changes = {"1 against 0": (1, 0)}
            else:
                changes = {f"1 SD ({spread:.3g})": (centre + spread, centre)}
        for per, values_of_pair in changes.items():
            pair = np.full((2, len(columns)), np.nan)
            pair[:, position] = values_of_pair
            yield variable.columns[index], per, pair
