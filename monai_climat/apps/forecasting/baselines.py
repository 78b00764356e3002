"""The plain models, given the same rows and the same table columns as the network."""

import numpy as np

from monai_climat.apps.forecasting.task import ForecastTask
from monai_climat.baselines.forecast import Baselines
from monai_climat.data.samples import Samples


def _inputs(task: ForecastTask, samples: Samples, mode: int, target: int) -> tuple[np.ndarray, np.ndarray]:
    if mode == 0:
        return samples.variables[:, : len(task.categorical)], np.full(len(samples), -1)
    others = np.delete(np.where(samples.grades < 0, np.nan, samples.grades), target, axis=1)
    return np.hstack([samples.variables, others]), samples.grades[:, target]


def fit_baselines(task: ForecastTask, samples: Samples, *, seed: int) -> dict[str, Baselines]:
    """One set for each mode (grade hidden, grade known) and target, named "mode-target"."""
    fitted = {}
    for mode, target in np.ndindex(1 + task.use_grades, len(task.num_classes)):
        features, today = _inputs(task, samples, mode, target)
        labels = samples.labels[:, target].copy()
        if mode:
            labels[:, 0] = labels[(samples.grades < 0).all(axis=1)] = -1
        categorical = np.pad(task.categorical, (0, features.shape[1] - len(task.categorical)))
        subjects = samples.visits["subject"].to_numpy(str)
        fitted[f"{mode}-{target}"] = Baselines.fit(
            features, categorical, today, labels, task.num_classes[target], subjects=subjects, seed=seed
        )
    return fitted


def predict_baselines(task: ForecastTask, baselines: dict[str, Baselines], samples: Samples) -> dict[str, np.ndarray]:
    """Each baseline's probabilities, shaped like the network's."""
    shape = (len(samples), 1 + task.use_grades, *samples.labels.shape[1:], max(task.num_classes))
    found: dict[str, np.ndarray] = {}
    for mode, target in np.ndindex(*shape[1:3]):
        for name, part in baselines[f"{mode}-{target}"].predict(*_inputs(task, samples, mode, target)).items():
            found.setdefault(name, np.zeros(shape))[:, mode, target, :, : part.shape[-1]] = part
    return found
