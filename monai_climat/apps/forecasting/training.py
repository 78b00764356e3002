"""`run training` for the forecasting bundles."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from monai_climat.apps.fitting import fit
from monai_climat.apps.forecasting.baselines import fit_baselines
from monai_climat.apps.forecasting.calibration import calibrate
from monai_climat.apps.forecasting.evaluation import cohort_flow, samples_digest, write_evaluation
from monai_climat.apps.forecasting.packaging import write_bundle
from monai_climat.apps.forecasting.plan import Fold, Plan, make_plan
from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.apps.forecasting.settings import ForecastSettings, KneeSettings
from monai_climat.apps.run_folder import RunFolder, bundle_command
from monai_climat.data.cohort.visits import read_cohort
from monai_climat.data.samples import Samples
from monai_climat.data.tables.table import write_table
from monai_climat.engines import BatchLoader, FastEvaluator, distributed
from monai_climat.inferers.forecast_inferer import centre_crop

SETTINGS: dict[str, type[ForecastSettings]] = {"trajectory": ForecastSettings, "knee": KneeSettings}


def train(kind: str = "trajectory") -> None:
    """Train each fold, calibrate, write the trained bundle, and score the test split once with that bundle."""
    with bundle_command(SETTINGS[kind], ("columns",)) as (config, settings, run):
        plan = make_plan(run.as_begun(config), settings, read_cohort(settings.cohort), run)
        visits = plan.cohort.visits
        if not run.begin_training(samples_digest(plan.samples, plan.start.digest if plan.start else None), plan.config):
            return
        if distributed.is_writer():
            number = np.where(plan.fold < 0, "", (plan.fold + 1).astype(str))
            write_table(
                visits[["subject"]].assign(split=plan.split, fold=number).drop_duplicates(), run.path / "split.csv"
            )

        folds = list(plan.folds(_with_features(plan)))
        networks, outputs = zip(*(_train_fold(plan, index, fold, run) for index, fold in enumerate(folds)), strict=True)
        calibrations = calibrate(plan, networks, folds, outputs, apply=not plan.nested)
        own = [calibrate(plan, [networks[i]], [folds[i]], [outputs[i]]) for i in range(len(folds)) if plan.nested]
        if distributed.is_writer():
            run.write_history()
            write_bundle(run.path / "bundle", config, settings, plan, networks, calibrations)
        distributed.gather(None)

        forecaster = Forecaster.load(run.path / "bundle", device=config["device"], precision=settings.precision)
        if plan.nested:
            parts = [(_fold_model(forecaster, plan, i, own[i]), fold.test) for i, fold in enumerate(folds)]
        else:
            parts = [(forecaster, plan.samples.select((plan.split == "test") & plan.task.scored(plan.samples)))]
        flow = cohort_flow(plan.task, plan.samples, None if plan.nested else plan.split, pooled=len(folds) > 1)
        write_evaluation(run, parts, flow)
        run.say_next()


def _with_features(plan: Plan) -> Samples:
    """A frozen backbone sees each image once, not once an epoch for each fold."""
    config, samples = plan.config.fork(), plan.samples
    if not (plan.task.uses_images and config["network_def#frozen"]):
        return samples
    torch.manual_seed(config["seed"])
    network = plan.start.members[0] if plan.start else config["model"]
    pictured = samples.select(samples.images.present & (plan.split != "test"))
    features = FastEvaluator(
        network=network,
        step=lambda batch: {"features": network.encode(centre_crop(batch["image"], network.image_shape)).float()},
        val_data_loader=BatchLoader(pictured, 8 if len(network.grid) == 3 else 32, device=config["device"]),
        device=config["device"],
        precision=config["precision"],
    ).run()["features"]
    return replace(samples, features=dict(zip(pictured.images.files, features.numpy(), strict=True)))


def _train_fold(plan: Plan, index: int, fold: Fold, run: RunFolder) -> tuple[Any, dict[str, torch.Tensor]]:
    """The fold's best network, and its outputs on the fold's validation samples."""
    seed = plan.config["seed"]
    config = plan.config.fork(fold=fold, seed=seed + 1000 * index)
    torch.manual_seed(seed if config["network_def#frozen"] else config["seed"])  # a frozen backbone is shared
    network = config["model"]
    if plan.start:
        network.load_state_dict(plan.start.members[index % len(plan.start.members)].state_dict())
        network.resume(torch.from_numpy((fold.train.labels >= 0).any(axis=0)))
    else:
        people = pd.factorize(fold.train.visits["subject"])[0]
        network.fit(*map(torch.tensor, (fold.train.variables, fold.train.grades, fold.train.labels, people)))
    fit(run, fold.name, config["train#trainer"], config["validate#stopping"])
    return network, config["validate#evaluator"].run()


def _fold_model(forecaster: Forecaster, plan: Plan, index: int, calibrations: list[Any]) -> Forecaster:
    """One member alone, with a calibration and baselines that never saw the people it scores."""
    single = copy(forecaster)
    single.network, single.calibrations = forecaster.members[index], calibrations
    unscored = plan.usable & (plan.fold != (index + 1) % len(forecaster.members))
    single.baselines = fit_baselines(plan.task, plan.samples.select(unscored), seed=plan.config["seed"])
    return single
