"""The predictions table: one row for each visit, target, horizon and value of `grade_known`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.apps.forecasting.task import ForecastTask
from monai_climat.calibration.temperature import Calibration
from monai_climat.data.cohort.identifiers import one_spelling
from monai_climat.data.samples import Samples
from monai_climat.data.tables.table import write_table

SEX_COLUMNS = ("sex", "gender", "ptgender", "male", "female")


def predictions_table(
    task: ForecastTask, samples: Samples, probabilities: np.ndarray, calibrations: Sequence[Calibration] = ()
) -> pd.DataFrame:
    """Lay out probabilities `N x modes x targets x (1 + horizons) x classes`, and any prediction sets."""
    asked = np.ones(probabilities.shape[:4], bool)
    asked[:, 1:, :, 0] = asked[(samples.grades < 0).all(axis=1), 1:] = False
    visit, target, horizon, mode = np.nonzero(asked.transpose(0, 2, 3, 1))
    p = probabilities[visit, mode, target, horizon]
    current = samples.grades[visit, target]

    # One more column, so that the index -1 of a missing grade finds None.
    names = np.full((len(task.num_classes), p.shape[1] + 1), None, dtype=object)
    for index, name in enumerate(task.schema.targets):
        names[index, : task.num_classes[index]] = task.schema.classes[name]
    table = samples.visits[["subject", "side", "time"]].iloc[visit].reset_index(drop=True)
    columns = {
        "target": np.array(task.schema.targets, dtype=object)[target],
        "horizon": pd.to_numeric(np.array([0.0, *task.horizons]), downcast="integer")[horizon],
        "grade_known": mode == 1,
        "observed": names[target, samples.labels[visit, target, horizon]],
        "predicted": names[target, p.argmax(axis=1)],
    }
    for name in dict.fromkeys(name for name in names.ravel() if name is not None):
        position = np.where((names == name).any(axis=1), (names == name).argmax(axis=1), -1)[target]
        columns[f"p_{name}"] = np.where(position >= 0, p[np.arange(len(p)), position], np.nan)
    columns["current"] = names[target, current]
    worse = (p * (np.arange(p.shape[1]) > current[:, None])).sum(axis=1).clip(max=1)
    columns["progression"] = np.where((current >= 0) & (horizon > 0), worse, np.nan)
    if calibrations:
        inside = np.stack([c.sets(probabilities[:, index]) for index, c in enumerate(calibrations)], axis=1)
        sets = np.full(len(p), "", dtype=object)
        for grade, member in enumerate(inside[visit, mode, target, horizon].T):
            sets[member] += np.where(sets[member] == "", "", "|").astype(object) + names[target[member], grade]
        columns["prediction_set"] = sets
    columns["site"] = samples.visits["site"].to_numpy(object)[visit]
    sex = next((one_spelling(samples.visits[name]) for name in SEX_COLUMNS if name in samples.visits), None)
    columns["sex"] = np.full(len(p), "") if sex is None else sex.fillna("").to_numpy(object)[visit]
    return pd.concat([table, pd.DataFrame(columns)], axis=1)


def write_predictions(table: pd.DataFrame, path: Path) -> None:
    write_table(table.assign(grade_known=np.where(table["grade_known"], "true", "false")), path)
