"""Calibrating and blending trained models on the people who chose their checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from monai_climat.apps.forecasting.blending import fit_target_models
from monai_climat.apps.forecasting.plan import ForecastPlan
from monai_climat.apps.forecasting.spec import ForecastSpec, follow_up_of
from monai_climat.apps.forecasting.target_model import TargetModel
from monai_climat.apps.forecasting.training import TrainedFold
from monai_climat.calibration.residual_scale import fit_residual_scale
from monai_climat.calibration.temperature import Calibration
from monai_climat.data.dataset import CaseDataset
from monai_climat.metrics.forecast.censoring import censoring_weights
from monai_climat.networks.climat.forecast_network import ABSENT
from monai_climat.networks.climat.grade_known import by_visit, doubled_grades


@dataclass
class Calibrated:
    """What is fitted once the networks are trained.

    Attributes:
        calibrations: one with the grade hidden and, if the model can be shown it, one with it known.
        target_models: for each target, the plain models and their weights in the blend.
    """

    calibrations: list[Calibration]
    target_models: list[TargetModel]


def calibrate(
    plan: ForecastPlan, folds: Sequence[TrainedFold], learned: np.ndarray, *, apply: bool = True
) -> Calibrated:
    """Calibrate the networks, blend them with the plain models, and then fit the prediction sets to that blend.

    A fine-tuned model keeps its earlier calibration wherever the new cohort has no labels.

    Args:
        plan: of the run.
        folds: whose validation visits decide.
        learned: the visits of the plan's dataset that the plain models may be fitted to, these among them.
        apply: whether the networks take the temperatures and the residual scale.
    """
    spec = plan.spec
    calibrations, probabilities = _calibrate_networks(plan, folds, apply)
    positions = np.concatenate([trained.fold.val_positions for trained in folds])
    network = np.full((len(learned), *probabilities.shape[1:]), np.nan)
    network[positions] = probabilities
    validated = np.isin(np.arange(len(learned)), positions)
    target_models, forecasts = fit_target_models(
        spec,
        plan.dataset.select(learned),
        network[learned],
        validated[learned],
        blend=plan.config["blend"],
        seed=plan.config["seed"],
        earlier=plan.init_model.target_models if plan.init_model else (),
    )

    dataset = plan.dataset.select(validated)
    weights = _label_weights(spec, dataset)
    for grade_known, fitted in enumerate(calibrations):
        labels = np.where(weights > 0, dataset.arrays["observed"], -1)
        if grade_known:
            labels[:, :, 0] = -1
            labels[(dataset.arrays["grades"] < 0).all(axis=1)] = -1
        fitted.fit_sets(forecasts[:, grade_known], labels, spec.num_classes, weights)
        if plan.init_model:
            unlabelled = (labels < 0).all(axis=0)
            fitted.thresholds[unlabelled] = plan.init_model.calibrations[grade_known].thresholds[unlabelled]
    return Calibrated(calibrations, target_models)


def _calibrate_networks(
    plan: ForecastPlan, folds: Sequence[TrainedFold], apply: bool
) -> tuple[list[Calibration], np.ndarray]:
    """The temperatures, and the networks' probabilities for the validation visits once they are calibrated."""
    spec = plan.spec
    models = [trained.model for trained in folds] if apply else []
    subjects = np.concatenate([trained.fold.val.rows["subject"].to_numpy(str) for trained in folds])
    logits = torch.cat([trained.logits for trained in folds]).numpy()
    labels = torch.cat([trained.labels for trained in folds]).numpy()
    if folds[0].model.transition_model is not None and spec.use_grades:
        uncorrected = np.concatenate([_transition_logits(trained) for trained in folds])
        scale = fit_residual_scale(uncorrected, logits, labels, subjects, spec.network_classes)
        logits = uncorrected + scale[..., None] * (logits - uncorrected)
        for model in models:
            model.calibration.residual_scale *= torch.from_numpy(scale).to(model.calibration.residual_scale)

    calibrations = []
    for grade_known in range(logits.shape[1]):
        fitted = Calibration.fit(
            logits[:, grade_known],
            labels[:, grade_known],
            spec.network_classes,
            coverage=plan.config["coverage"],
            subjects=subjects,
            temperature=plan.config["temperature"],
        )
        if plan.init_model:
            unlabelled = (labels[:, grade_known] < 0).all(axis=0)
            fitted.temperatures[unlabelled] = plan.init_model.calibrations[grade_known].temperatures[unlabelled]
        for model in models:
            model.calibration.temperature[grade_known] = torch.from_numpy(fitted.temperatures)
        calibrations.append(fitted)
    probabilities = [fitted.probabilities(logits[:, index]) for index, fitted in enumerate(calibrations)]
    return calibrations, np.stack(probabilities, axis=1)


def _label_weights(spec: ForecastSpec, dataset: CaseDataset) -> np.ndarray:
    """The censoring weight of each observed class. Without final states, it is 1 where there is one."""
    observed = dataset.arrays["observed"]
    weights = (observed >= 0).astype(float)
    series = dataset.cohort.series_ids
    for target in range(observed.shape[1]):
        follow_up = follow_up_of(dataset, target)
        for slot, horizon in enumerate(spec.horizons, start=1):
            weights[:, target, slot] = censoring_weights(
                horizon,
                series=series,
                time=dataset.rows["time"].to_numpy(float),
                grade=observed[:, target, 0],
                follow_up=follow_up.years,
                ended=follow_up.outcome >= 0,
                labelled=observed[:, target, slot] >= 0,
            )
    return weights


def _transition_logits(trained: TrainedFold) -> np.ndarray:
    """What the transition model alone gives for the validation visits, laid out like the whole model's logits."""
    assert trained.model.transition_model is not None
    network = trained.model.network
    arrays = trained.fold.val.arrays
    grades = doubled_grades(torch.tensor(arrays["grades"], device=network.tau.device))
    variables = torch.tensor(arrays["variables"], device=network.tau.device).repeat(2, 1)
    logits = trained.model.transition_model(trained.model.design(variables, grades), grades)
    logits = (logits * network.tau[..., None]).masked_fill(network.absent, ABSENT)
    return by_visit(logits, len(trained.fold.val)).cpu().numpy()
