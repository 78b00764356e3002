"""Calibrating trained networks on the people who chose their checkpoints."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from monai_climat.apps.forecasting.plan import Fold, Plan
from monai_climat.calibration.residual_scale import fit_residual_scale
from monai_climat.calibration.temperature import Calibration
from monai_climat.networks.climat.forecast_network import both_modes


def calibrate(
    plan: Plan,
    networks: Sequence[Any],
    folds: Sequence[Fold],
    outputs: Sequence[Mapping[str, torch.Tensor]],
    *,
    apply: bool = True,
) -> list[Calibration]:
    """One calibration for each mode (grade hidden, grade known), from all these folds' validation outputs.

    With `apply` the networks take its temperatures, and keep as much of their correction to the prior as those outputs
    support. A fine-tuned model keeps its earlier calibration wherever the new
    cohort has no labels.
    """
    subjects = np.concatenate([fold.val.visits["subject"].to_numpy(str) for fold in folds])
    logits, labels = (torch.cat([output[key] for output in outputs]).numpy() for key in ("logits", "labels"))
    if networks[0].prior is not None and plan.task.use_grades:
        starts = np.concatenate([_uncorrected(network, fold) for network, fold in zip(networks, folds, strict=True)])
        trust = fit_residual_scale(starts, logits, labels, subjects, plan.task.num_classes)
        logits = starts + trust[..., None] * (logits - starts)
        for network in networks if apply else ():
            network.trust *= torch.from_numpy(trust).to(network.trust)
    calibrations = []
    for mode in range(logits.shape[1]):
        fitted = Calibration.fit(
            logits[:, mode], labels[:, mode], plan.task.num_classes, coverage=plan.config["coverage"], subjects=subjects
        )
        if plan.start:
            unlabelled, earlier = (labels[:, mode] < 0).all(axis=0), plan.start.calibrations[mode]
            fitted.temperatures[unlabelled] = earlier.temperatures[unlabelled]
            fitted.thresholds[unlabelled] = earlier.thresholds[unlabelled]
        for network in networks if apply else ():
            network.temperature[mode] = torch.from_numpy(fitted.temperatures)
        calibrations.append(fitted)
    return calibrations


def _uncorrected(network: Any, fold: Fold) -> np.ndarray:
    """The prior's own logits for the validation samples, laid out like the network's."""
    variables, grades = (
        torch.tensor(part, device=network.tau.device) for part in (fold.val.variables, fold.val.grades)
    )
    grades = both_modes(grades)
    logits = network.prior(network.scaler(network.columns(variables.repeat(2, 1), grades)), grades)
    return network.calibrate(logits, grades).unflatten(0, (2, -1)).transpose(0, 1).cpu().numpy()
