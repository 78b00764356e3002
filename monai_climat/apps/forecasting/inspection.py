"""What a table means for forecasting, and what is wrong with it. Training and `check` both ask here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monai_climat.apps.demos import is_made_up
from monai_climat.apps.forecasting.spec import ForecastSpec
from monai_climat.data.cohort.columns import FinalGrades
from monai_climat.data.cohort.leaks import find_leaks
from monai_climat.data.cohort.schema import Schema
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem


@dataclass
class ColumnChoice:
    """The settings that say which columns are read, and how. A bundle's train.yaml explains each.

    Attributes:
        horizons: None takes those of `usual_horizons` that have labels.
        columns: the config's item of that name: the usual variables, groups and measurements.
    """

    targets: Sequence[str]
    variables: Sequence[str] | str | None = "all"
    classes: Mapping[str, Sequence[str]] | Sequence[str] | None = None
    horizons: Sequence[float] | None = None
    usual_horizons: Sequence[float] = (1, 2, 3)
    tolerance: float = 0.5
    merge_kl01: bool = False
    final_grades: FinalGrades = None
    final_as_grade: bool = False
    columns: Mapping[str, Any] = field(default_factory=dict)


def inspect_columns(cohort: Cohort, is_learned: np.ndarray, choice: ColumnChoice) -> tuple[ForecastSpec, list[Problem]]:
    """The targets, horizons and variables, fitted to the rows that a model may learn from, and their problems."""
    groups = choice.columns.get("groups", {})
    variables = choice.variables
    if variables == "auto":
        groups = {name: [part for part in parts if part in cohort.columns] for name, parts in groups.items()}
        groups = {name: parts for name, parts in groups.items() if parts}
        available = {*cohort.columns, *groups} - set(choice.targets)
        variables = [name for name in choice.columns.get("variables", []) if name in available] or None
    classes = choice.classes or {}
    schema, problems = Schema.inspect(
        cohort,
        fit_rows=is_learned,
        final_grades=choice.final_grades,
        targets=choice.targets,
        variables=variables,
        groups=groups,
        measurements=[name for name in choice.columns.get("measurements", []) if name in cohort.columns],
        classes=classes if isinstance(classes, Mapping) else dict.fromkeys(choice.targets, classes),
        merge={"kl": {"0": "0-1", "1": "0-1"}} if choice.merge_kl01 else {},
    )
    horizons = choice.usual_horizons if choice.horizons is None else choice.horizons
    spec = ForecastSpec(
        schema,
        sorted({float(horizon) for horizon in horizons}),
        choice.tolerance,
        final_as_grade=choice.final_as_grade,
        made_up=is_made_up(cohort.visits["subject"]),
    )
    if not schema.targets:
        return spec, problems

    learned = cohort.select(is_learned)
    spec.note_graded_times(learned)
    observed, follow_ups = spec.observed(learned)
    later = observed[:, :, 1:]
    is_graded = np.count_nonzero((later >= 0) & (later < np.array(spec.num_grades)[:, None]), axis=0) > 0
    # Without later grades, the risks of final states can still be learned for as long as people were followed.
    is_followed = np.array([followed.years.max() >= np.array(spec.horizons) for followed in follow_ups])
    is_followed &= np.less(spec.network_classes, spec.num_classes)[:, None]
    if choice.horizons is None:
        is_kept = is_graded.all(axis=0) if is_graded.any() else is_followed.all(axis=0)
        spec.horizons = np.array(spec.horizons)[is_kept].tolist()
        is_graded = is_graded[:, is_kept]
        is_followed = is_followed[:, is_kept]
    for target, horizon in np.argwhere(~is_graded):
        if not is_followed[target, horizon] or spec.num_grades[target] > 1:
            problems.append(_unlabelled(cohort, spec, target, horizon, is_followed[target, horizon]))
    return spec, problems + find_leaks(learned, schema, horizons=spec.horizons, tolerance=spec.tolerance)


def _unlabelled(cohort: Cohort, spec: ForecastSpec, target: int, horizon: int, is_followed: bool) -> Problem:
    message = (
        f"no training visit has a '{spec.schema.targets[target]}' grade {spec.horizons[horizon]:g} years later, "
        f"to within {spec.tolerance:g}."
    )
    if is_followed:
        remedy = "At that horizon, read only the risks of the final states: the chances of the grades are guesses."
        return Problem(cohort.name, message=message, remedy=remedy, fatal=False)
    return Problem(cohort.name, message=message, remedy="Drop that from --horizons, or raise --tolerance.")
