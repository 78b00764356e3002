"""The plain models, given the same rows and the same table columns as the network."""

import numpy as np

from monai_climat.apps.forecasting.spec import ForecastSpec
from monai_climat.baselines.forecast import Baselines
from monai_climat.data.dataset import CaseDataset


def _inputs(spec: ForecastSpec, dataset: CaseDataset, grade_known: int, target: int) -> tuple[np.ndarray, np.ndarray]:
    """The features, and today's grade of this target."""
    variables = dataset.arrays["variables"]
    grades = dataset.arrays["grades"]
    if not grade_known:
        return variables[:, : len(spec.categorical)], np.full(len(dataset), -1)
    other_grades = np.delete(np.where(grades < 0, np.nan, grades), target, axis=1)
    return np.hstack([variables, other_grades]), grades[:, target]


def fit_baselines(spec: ForecastSpec, dataset: CaseDataset, *, seed: int) -> dict[str, Baselines]:
    """One set for each value of `grade_known` and each target, named like "1-0"."""
    subjects = dataset.rows["subject"].to_numpy(str)
    fitted = {}
    for grade_known, target in np.ndindex(2 if spec.use_grades else 1, len(spec.num_classes)):
        features, today = _inputs(spec, dataset, grade_known, target)
        labels = dataset.arrays["label"][:, target].copy()
        if grade_known:
            labels[:, 0] = -1
            labels[(dataset.arrays["grades"] < 0).all(axis=1)] = -1
        categorical = np.pad(spec.categorical, (0, features.shape[1] - len(spec.categorical)))
        fitted[f"{grade_known}-{target}"] = Baselines.fit(
            features, categorical, today, labels, spec.num_classes[target], subjects=subjects, seed=seed
        )
    return fitted


def predict_baselines(
    spec: ForecastSpec, baselines: dict[str, Baselines], dataset: CaseDataset
) -> dict[str, np.ndarray]:
    """Each baseline's probabilities, shaped like the network's."""
    shape = (len(dataset), 2 if spec.use_grades else 1, *dataset.arrays["label"].shape[1:], max(spec.num_classes))
    found: dict[str, np.ndarray] = {}
    for grade_known, target in np.ndindex(*shape[1:3]):
        inputs = _inputs(spec, dataset, grade_known, target)
        for name, part in baselines[f"{grade_known}-{target}"].predict(*inputs).items():
            found.setdefault(name, np.zeros(shape))[:, grade_known, target, :, : part.shape[-1]] = part
    return found
