"""The predictions table: one row for each visit, target, horizon and value of `grade_known`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.apps.forecasting.spec import ForecastSpec
from monai_climat.calibration.temperature import Calibration
from monai_climat.data.cohort.identifiers import one_spelling
from monai_climat.data.cohort.visits import VISIT, Cohort
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.tables.table import write_table
from monai_climat.errors import UserError, suggest

SEX_COLUMNS = ("sex", "gender", "ptgender", "male", "female")
FROM_LATER_ROWS = ["observed", "follow_up", "outcome"]  # the columns that inference leaves out
OWN_COLUMNS = (*FROM_LATER_ROWS, "target", "horizon", "predicted", "current", "progression")


def predictions_table(
    spec: ForecastSpec,
    dataset: CaseDataset,
    probabilities: np.ndarray,
    calibrations: Sequence[Calibration] = (),
    *,
    horizons: Sequence[float] | None = None,
    subgroups: Sequence[str] = (),
    for_scoring: bool = False,
) -> pd.DataFrame:
    """Lay out probabilities `visits x grade_known x targets x (1 + horizons) x classes`.

    Args:
        spec: of the model.
        dataset: the visits.
        probabilities: for today and then for each horizon.
        calibrations: one for each value of `grade_known`, if prediction sets are wanted.
        horizons: by default those of training. At any other, `observed` is blank.
        subgroups: columns of the cohort to copy.
        for_scoring: leave out the forecasts from an earlier visit's grade, since today's is not known there.
    """
    times = np.array([0.0, *(spec.horizons if horizons is None else horizons)])
    slots = np.searchsorted([0.0, *spec.horizons], times)
    is_trained = np.isin(times, [0.0, *spec.horizons])
    labels = np.where(is_trained, dataset.arrays["observed"][:, :, slots], -1)
    is_asked = np.ones(probabilities.shape[:4], bool)
    is_asked[:, 1:, :, 0] = False  # today's grade is not forecast from itself
    is_asked[(dataset.arrays["grades"] < 0).all(axis=1) & ~spec.has_ended(dataset), 1:] = False
    if for_scoring:
        is_asked[:, 1:] &= (dataset.arrays["grade_age"] == 0)[:, None, :, None]
    visit, target, horizon, grade_known = np.nonzero(is_asked.transpose(0, 2, 3, 1))
    by_class = probabilities[visit, grade_known, target, horizon]
    current = labels[visit, target, 0]

    # There is one more column than classes, so that the index -1 of a missing grade finds None.
    names = np.full((len(spec.num_classes), by_class.shape[1] + 1), None, dtype=object)
    for index, name in enumerate(spec.schema.targets):
        names[index, : spec.num_classes[index]] = spec.schema.classes[name]
    columns = {
        "target": np.array(spec.schema.targets, dtype=object)[target],
        "horizon": pd.to_numeric(times, downcast="integer")[horizon],
        "grade_known": grade_known == 1,
        "observed": names[target, labels[visit, target, horizon]],
        "predicted": names[target, by_class.argmax(axis=1)],
    }
    for name in dict.fromkeys(name for name in names.ravel() if name is not None):
        position = np.where((names == name).any(axis=1), (names == name).argmax(axis=1), -1)[target]
        columns[f"p_{name}"] = np.where(position >= 0, by_class[np.arange(len(visit)), position], np.nan)
    columns["current"] = names[target, current]
    higher = (by_class * (np.arange(by_class.shape[1]) > current[:, None])).sum(axis=1).clip(max=1)
    columns["progression"] = np.where((current >= 0) & (horizon > 0), higher, np.nan)
    if calibrations:
        # A time between two trained horizons takes the wider of their thresholds.
        neighbours = [slots, np.where(is_trained, slots, (slots - 1).clip(min=1))]
        at_times = [replace(fitted, thresholds=fitted.thresholds[:, neighbours].max(axis=1)) for fitted in calibrations]
        in_set = np.stack([fitted.sets(probabilities[:, index]) for index, fitted in enumerate(at_times)], axis=1)
        columns["prediction_set"] = _set_names(in_set[visit, grade_known, target, horizon], names[target])
    outcome = dataset.arrays["outcome"][visit, target]
    columns["follow_up"] = dataset.arrays["years"][visit, target]
    columns["outcome"] = names[target, np.where(outcome >= 0, np.array(spec.num_grades)[target] + outcome, -1)]
    columns["has_image"] = dataset.images.present[visit]
    columns["site"] = dataset.rows["site"].to_numpy(object)[visit]
    sex = next((one_spelling(dataset.rows[name]) for name in SEX_COLUMNS if name in dataset.rows), None)
    columns["sex"] = np.full(len(visit), "") if sex is None else sex.fillna("").to_numpy(object)[visit]
    for name in subgroups:
        if name not in VISIT and name not in columns:
            columns[name] = one_spelling(dataset.rows[name]).to_numpy(object)[visit]
    identifiers = dataset.rows[["subject", "side", "time"]].iloc[visit].reset_index(drop=True)
    return pd.concat([identifiers, pd.DataFrame(columns)], axis=1)


def _set_names(in_set: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Each row's classes, joined by "|"."""
    sets = np.full(len(in_set), "", dtype=object)
    for grade, is_member in enumerate(in_set.T):
        sets[is_member] += np.where(sets[is_member] == "", "", "|").astype(object) + names[is_member, grade]
    return sets


def require_subgroups(cohort: Cohort, subgroups: Sequence[str] | None) -> None:
    """Refuse a column for `subgroups` that the predictions could not carry."""
    available = [*cohort.columns, "side", "site", "time", "has_image", "current"]
    for name in subgroups or ():
        if name not in available:
            raise UserError(f"{cohort.name} has no column '{name}' for --subgroups. {suggest(name, available)}")
        if name in cohort.columns and (name in OWN_COLUMNS or name.startswith("p_")):
            raise UserError(f"predictions.csv has a column '{name}' of its own. Rename yours to use it in --subgroups.")


def write_forecasts(table: pd.DataFrame, path: Path) -> None:
    flags = {name: np.where(table[name], "true", "false") for name in ("grade_known", "has_image")}
    write_table(table.assign(**flags), path)
