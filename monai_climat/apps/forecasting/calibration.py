"""Calibrating trained models on the people who chose their checkpoints."""

from collections.abc import Sequence

import numpy as np
import torch

from monai_climat.apps.forecasting.plan import ForecastPlan
from monai_climat.apps.forecasting.training import TrainedFold
from monai_climat.calibration.residual_scale import fit_residual_scale
from monai_climat.calibration.temperature import Calibration
from monai_climat.networks.climat.forecast_network import ABSENT
from monai_climat.networks.climat.grade_known import by_visit, doubled_grades


def calibrate(plan: ForecastPlan, folds: Sequence[TrainedFold], *, apply: bool = True) -> list[Calibration]:
    """One calibration with the grade hidden and one with it known, from all these folds' validation visits.

    With `apply` the models take its temperatures, and keep as much of their correction to the transition model as those
    visits support. A fine-tuned model keeps its earlier calibration wherever the new cohort has no labels.
    """
    spec = plan.spec
    models = [trained.model for trained in folds] if apply else []
    subjects = np.concatenate([trained.fold.val.rows["subject"].to_numpy(str) for trained in folds])
    logits = torch.cat([trained.logits for trained in folds]).numpy()
    labels = torch.cat([trained.labels for trained in folds]).numpy()
    if folds[0].model.transition_model is not None and spec.use_grades:
        uncorrected = np.concatenate([_transition_logits(trained) for trained in folds])
        scale = fit_residual_scale(uncorrected, logits, labels, subjects, spec.num_classes)
        logits = uncorrected + scale[..., None] * (logits - uncorrected)
        for model in models:
            model.calibration.residual_scale *= torch.from_numpy(scale).to(model.calibration.residual_scale)

    calibrations = []
    for grade_known in range(logits.shape[1]):
        fitted = Calibration.fit(
            logits[:, grade_known],
            labels[:, grade_known],
            spec.num_classes,
            coverage=plan.config["coverage"],
            subjects=subjects,
            temperature=plan.config["temperature"],
        )
        if plan.init_model:
            earlier = plan.init_model.calibrations[grade_known]
            unlabelled = (labels[:, grade_known] < 0).all(axis=0)
            fitted.temperatures[unlabelled] = earlier.temperatures[unlabelled]
            fitted.thresholds[unlabelled] = earlier.thresholds[unlabelled]
        for model in models:
            model.calibration.temperature[grade_known] = torch.from_numpy(fitted.temperatures)
        calibrations.append(fitted)
    return calibrations


def _transition_logits(trained: TrainedFold) -> np.ndarray:
    """What the transition model alone gives for the validation visits, laid out like the whole model's logits."""
    network = trained.model.network
    arrays = trained.fold.val.arrays
    grades = doubled_grades(torch.tensor(arrays["grades"], device=network.tau.device))
    variables = torch.tensor(arrays["variables"], device=network.tau.device).repeat(2, 1)
    logits = trained.model.transition_model(trained.model.design(variables, grades), grades)
    logits = (logits * network.tau[..., None]).masked_fill(network.absent, ABSENT)
    return by_visit(logits, len(trained.fold.val)).cpu().numpy()
