"""Fitting the plain models and their weights to a dataset, and forecasting all its targets with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from monai_climat.apps.forecasting.spec import ForecastSpec, follow_up_of
from monai_climat.apps.forecasting.target_model import (
    LATER,
    NETWORK,
    NETWORK_ALONE,
    PRIOR_WEIGHTS,
    RISKS,
    TODAY,
    TargetModel,
    Weights,
)
from monai_climat.baselines.people import FOLDS
from monai_climat.baselines.plain_models import PlainModels, TargetInputs
from monai_climat.calibration.blend import fit_blend
from monai_climat.calibration.temperature import Calibration
from monai_climat.data.cohort.labels import FollowUp
from monai_climat.data.dataset import CaseDataset

EVENTS_TO_REFIT = 25  # people who reached each final state; with fewer, fine-tuning keeps the earlier plain models


def forecast_targets(
    spec: ForecastSpec,
    models: Sequence[TargetModel],
    dataset: CaseDataset,
    network: np.ndarray,
    times: Sequence[float],
) -> np.ndarray:
    """Probabilities `visits x grade_known x targets x (1 + times) x classes`.

    Args:
        spec: of the model.
        models: one for each target.
        dataset: the visits.
        network: its probabilities `visits x grade_known x targets x (1 + horizons) x its classes`.
        times: in years, without today.
    """
    forecasts = np.zeros((*network.shape[:3], 1 + len(times), max(spec.num_classes)))
    for target, model in enumerate(models):
        own = network[:, :, target, :, : spec.network_classes[target]]
        inputs = _inputs(spec, dataset, own, target)
        forecasts[:, :, target, :, : model.num_classes] = model.forecast(inputs, own, times)
        state = dataset.arrays["observed"][:, target, 0]
        has_ended = state >= spec.network_classes[target]
        forecasts[has_ended, :, target] = np.eye(forecasts.shape[-1])[state[has_ended], None, None]
    return forecasts


def fit_target_models(
    spec: ForecastSpec,
    dataset: CaseDataset,
    network: np.ndarray,
    validated: np.ndarray,
    *,
    blend: bool,
    seed: int,
    earlier: Sequence[TargetModel] = (),
) -> tuple[list[TargetModel], np.ndarray]:
    """Fit each target's plain models, and weigh them and the network on visits that none of them was fitted to.

    Args:
        spec: of the model.
        dataset: the training and validation visits.
        network: as in `forecast_targets`. It is read only where `validated`.
        validated: the visits for which `network` comes from a model that was not fitted to them.
        blend: False takes the grades from the network alone.
        seed: decides which people the plain models hold out together.
        earlier: those of the model that is being fine-tuned.

    Returns:
        The models, and the forecasts of the validated visits by models that were not fitted to them.
    """
    codes, subjects = pd.factorize(dataset.rows["subject"])
    person = np.random.default_rng(seed).permutation(len(subjects))[codes]
    folds = [validated & (person % FOLDS == fold) for fold in range(FOLDS)]
    models = []
    held_out = []  # for each target and fold
    for target, num_classes in enumerate(spec.num_classes):
        own = network[:, :, target, :, : spec.network_classes[target]]
        visits = _Visits(
            _inputs(spec, dataset, own, target),
            own,
            _grade_labels(spec, dataset, target),
            follow_up_of(dataset, target),
            person,
        )
        if earlier and not _can_refit(visits, num_classes - spec.num_grades[target]):
            model = earlier[target]
            plain_by_fold = [model.plain] * FOLDS
        else:
            model = TargetModel(_fit_plain(spec, target, visits, validated), spec.horizons, num_classes, {})
            plain_by_fold = [model.plain.without(fold) for fold in range(FOLDS)]

        # A network that forecasts the final states itself, as the paper's does, is never blended.
        if spec.horizons and own.shape[-1] == spec.num_grades[target] and (blend or model.plain.hazards):
            parts = [(plain, visits.select(rows)) for plain, rows in zip(plain_by_fold, folds, strict=True)]
            weights = _fit_weights(model, parts)
            if not blend:
                weights = NETWORK_ALONE | {part: weights[part] for part in RISKS if part in weights}
            model = replace(model, weights=weights)
            model.temperatures = _fit_temperatures(model, parts)
        else:
            model = replace(model, weights={}, temperatures=None)
        models.append(model)
        held_out.append([replace(model, plain=plain) for plain in plain_by_fold])

    forecasts = np.zeros((*network.shape[:4], max(spec.num_classes)))
    for rows, fold_models in zip(folds, zip(*held_out, strict=True), strict=True):
        forecasts[rows] = forecast_targets(spec, fold_models, dataset.select(rows), network[rows], spec.horizons)
    return models, forecasts[validated]


@dataclass
class _Visits:
    """One target's view of some visits: the inputs, the network's probabilities, and what happened."""

    inputs: TargetInputs
    network: np.ndarray
    labels: np.ndarray
    follow_up: FollowUp
    person: np.ndarray

    def select(self, rows: np.ndarray) -> "_Visits":
        return _Visits(
            self.inputs.select(rows),
            self.network[rows],
            self.labels[rows],
            self.follow_up.select(rows),
            self.person[rows],
        )


HeldOut = Sequence[tuple[PlainModels, _Visits]]  # each fold's validated visits, with plain models that never saw them


def _fit_plain(spec: ForecastSpec, target: int, visits: _Visits, validated: np.ndarray) -> PlainModels:
    import sklearn.linear_model  # noqa: F401  (loads the thread pools that are limited below)

    with threadpool_limits(1):  # threads make these small fits slower, and far slower on a shared machine
        return PlainModels.fit(
            visits.inputs,
            visits.labels,
            visits.follow_up,
            categorical=spec.categorical,
            horizons=spec.horizons,
            num_final=spec.num_classes[target] - spec.num_grades[target],
            modes=visits.network.shape[1],
            images=spec.uses_images,
            person=visits.person,
            validated=validated,
        )


def _fit_weights(model: TargetModel, held_out: HeldOut) -> Weights:
    """Any weights that the model already has are the prior."""
    people: dict[str, list[np.ndarray]] = {}
    likelihoods: dict[str, dict[str, list[np.ndarray]]] = {}
    for plain, visits in held_out:
        parts = replace(model, plain=plain).likelihoods(visits.inputs, visits.network, visits.labels, visits.follow_up)
        for part, (visit, by_model) in parts.items():
            people.setdefault(part, []).append(visits.person[visit])
            for name, values in by_model.items():
                likelihoods.setdefault(part, {}).setdefault(name, []).append(values)

    weights = {}
    for part, pieces in likelihoods.items():
        joined = {name: np.concatenate(values) for name, values in pieces.items()}
        prior = {name: weight for name, weight in (PRIOR_WEIGHTS | model.weights)[part].items() if name in joined}
        weights[part] = fit_blend(joined, np.concatenate(people[part]), prior)
    return weights


def _fit_temperatures(model: TargetModel, held_out: HeldOut) -> list[list[float]]:
    """The network alone is already calibrated. A horizon without labels keeps any temperature that the model has."""
    person = np.concatenate([visits.person for _, visits in held_out])
    temperatures = []
    for known in map(bool, range(held_out[0][1].network.shape[1])):
        labels = np.concatenate([visits.labels for _, visits in held_out])
        if known:
            labels[labels[:, 0] < 0] = -1
            labels[:, 0] = -1
        untempered = [(replace(model, plain=plain, temperatures=None), visits) for plain, visits in held_out]
        grades = np.concatenate([own.grades(visits.inputs, visits.network, known) for own, visits in untempered])
        logits = np.log(grades + 1e-30)[:, None]
        fitted = Calibration.fit(logits, labels[:, None], [grades.shape[-1]], subjects=person).temperatures[0]
        if model.temperatures:
            fitted = np.where((labels >= 0).any(axis=0), fitted, model.temperatures[known])
        parts = [TODAY, *[LATER[known]] * len(model.horizons)]
        temperatures.append(np.where([list(model.weights[part]) == [NETWORK] for part in parts], 1.0, fitted).tolist())
    return temperatures


def _can_refit(visits: _Visits, num_final: int) -> bool:
    """Whether a cohort for fine-tuning has labels at every horizon, and enough people in each final state."""
    events = [len(np.unique(visits.person[visits.follow_up.outcome == state])) for state in range(num_final)]
    return bool((visits.labels >= 0).any(axis=0).all()) and all(count >= EVENTS_TO_REFIT for count in events)


def _grade_labels(spec: ForecastSpec, dataset: CaseDataset, target: int) -> np.ndarray:
    """The grades `visits x (1 + horizons)` of those who are free of a final state, or -1."""
    observed = dataset.arrays["observed"][:, target]
    return np.where(observed < spec.num_grades[target], observed, -1)


def _inputs(spec: ForecastSpec, dataset: CaseDataset, network: np.ndarray, target: int) -> TargetInputs:
    variables, history = np.split(dataset.arrays["variables"], [len(spec.categorical)], axis=1)
    grades = dataset.arrays["grades"]
    other_grades = np.delete(np.where(grades < 0, np.nan, grades), target, axis=1)
    return TargetInputs(
        variables=variables,
        history=np.hstack([history, other_grades]),
        grade=grades[:, target],
        grade_age=dataset.arrays["grade_age"][:, target],
        image_score=network[:, 0, 0, : spec.num_grades[target]],
    )
