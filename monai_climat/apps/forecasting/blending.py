"""Fitting the plain models and their weights to a dataset, and forecasting all its targets with them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from monai_climat.apps.forecasting.spec import ForecastSpec, follow_up_of
from monai_climat.apps.forecasting.target_model import (
    NETWORK_ALONE,
    PRIOR_WEIGHTS,
    RISKS,
    TargetModel,
    Weights,
)
from monai_climat.baselines.people import FOLDS
from monai_climat.baselines.plain_models import PlainModels, TargetInputs
from monai_climat.calibration.blend import fit_blend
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
    by_fold: list[list[TargetModel]] = [[] for _ in folds]
    for target, num_classes in enumerate(spec.num_classes):
        own = network[:, :, target, :, : spec.network_classes[target]]
        keeps_earlier = bool(earlier) and not _can_refit(spec, dataset, target)
        if keeps_earlier:
            model = earlier[target]
        else:
            model = TargetModel(
                _fit_plain(spec, dataset, own, target, person, validated), spec.horizons, num_classes, {}
            )
        held_out = [
            model if keeps_earlier else replace(model, plain=model.plain.without(fold)) for fold in range(FOLDS)
        ]

        # A network that forecasts the final states itself, as the paper's does, is never blended.
        weights: Weights = {}
        is_comparable = own.shape[-1] == spec.num_grades[target]
        if spec.horizons and is_comparable and (blend or model.plain.hazards):
            prior = PRIOR_WEIGHTS | (model.weights if keeps_earlier else {})
            weights = _fit_weights(spec, dataset, own, target, person, list(zip(folds, held_out, strict=True)), prior)
            if not blend:
                weights = NETWORK_ALONE | {part: weights[part] for part in RISKS if part in weights}
        models.append(replace(model, weights=weights))
        for fold_models, fold_model in zip(by_fold, held_out, strict=True):
            fold_models.append(replace(fold_model, weights=weights))

    forecasts = np.zeros((*network.shape[:4], max(spec.num_classes)))
    for rows, fold_models in zip(folds, by_fold, strict=True):
        forecasts[rows] = forecast_targets(spec, fold_models, dataset.select(rows), network[rows], spec.horizons)
    return models, forecasts[validated]


def _fit_plain(
    spec: ForecastSpec,
    dataset: CaseDataset,
    network: np.ndarray,
    target: int,
    person: np.ndarray,
    validated: np.ndarray,
) -> PlainModels:
    import sklearn.linear_model  # noqa: F401  (loads the thread pools that are limited below)

    with threadpool_limits(1):  # threads make these small fits slower, and far slower on a shared machine
        return PlainModels.fit(
            _inputs(spec, dataset, network, target),
            _grade_labels(spec, dataset, target),
            follow_up_of(dataset, target),
            categorical=spec.categorical,
            horizons=spec.horizons,
            num_final=spec.num_classes[target] - spec.num_grades[target],
            modes=network.shape[1],
            images=spec.uses_images,
            person=person,
            validated=validated,
        )


def _fit_weights(
    spec: ForecastSpec,
    dataset: CaseDataset,
    network: np.ndarray,
    target: int,
    person: np.ndarray,
    held_out: Sequence[tuple[np.ndarray, TargetModel]],
    prior: Weights,
) -> Weights:
    """`held_out` pairs each fold's validated visits with the models that never saw them."""
    inputs = _inputs(spec, dataset, network, target)
    labels = _grade_labels(spec, dataset, target)
    follow_up = follow_up_of(dataset, target)
    people: dict[str, list[np.ndarray]] = {}
    likelihoods: dict[str, dict[str, list[np.ndarray]]] = {}
    for rows, model in held_out:
        parts = model.likelihoods(inputs.select(rows), network[rows], labels[rows], follow_up.select(rows))
        for part, (visit, by_model) in parts.items():
            people.setdefault(part, []).append(person[rows][visit])
            for name, values in by_model.items():
                likelihoods.setdefault(part, {}).setdefault(name, []).append(values)

    weights = {}
    for part, pieces in likelihoods.items():
        joined = {name: np.concatenate(values) for name, values in pieces.items()}
        usable_prior = {name: weight for name, weight in prior[part].items() if name in joined}
        weights[part] = fit_blend(joined, np.concatenate(people[part]), usable_prior)
    return weights


def _can_refit(spec: ForecastSpec, dataset: CaseDataset, target: int) -> bool:
    """Whether a cohort for fine-tuning has labels at every horizon, and enough people in each final state."""
    outcome = follow_up_of(dataset, target).outcome
    final_states = range(spec.num_classes[target] - spec.num_grades[target])
    events = [dataset.rows["subject"][outcome == state].nunique() for state in final_states]
    has_every_horizon = (_grade_labels(spec, dataset, target) >= 0).any(axis=0).all()
    return bool(has_every_horizon) and all(count >= EVENTS_TO_REFIT for count in events)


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
