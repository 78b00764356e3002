"""Training the model of each fold."""

from dataclasses import dataclass

import pandas as pd
import torch

from monai_climat.apps.config import Config
from monai_climat.apps.features import with_cached_features
from monai_climat.apps.fitting import fit
from monai_climat.apps.forecasting.grading import load_grader
from monai_climat.apps.forecasting.plan import Fold, ForecastPlan
from monai_climat.apps.images import run_network
from monai_climat.apps.run_folder import RunFolder
from monai_climat.data.dataset import CaseDataset
from monai_climat.engines.device import place
from monai_climat.inferers.forecast_inferer import centre_crop
from monai_climat.networks import ForecastModel


@dataclass
class TrainedFold:
    """A fold's best model, with its `logits` and `labels` on the fold's validation visits.

    Both are `visits x grade_known x targets x (T+1)`, and the logits have a last axis of classes.
    """

    fold: Fold
    model: ForecastModel
    logits: torch.Tensor
    labels: torch.Tensor


def train_folds(plan: ForecastPlan, run: RunFolder) -> list[TrainedFold]:
    folds = list(plan.folds(_training_dataset(plan, run)))
    return [_train_fold(plan, index, fold, run) for index, fold in enumerate(folds)]


def _training_dataset(plan: ForecastPlan, run: RunFolder) -> CaseDataset:
    """A frozen backbone sees each image once, without augmentation, unless the user has asked for their own."""
    config = plan.config
    if not (plan.spec.uses_images and _is_frozen(plan)) or run.given.changes("augmentation"):
        return plan.dataset
    torch.manual_seed(config["seed"])
    model = plan.init_model.members[0] if plan.init_model else _new_model(plan, config.with_values())
    tokeniser = place(model, config["device"]).eval().network.tokeniser

    def encode(images: torch.Tensor) -> torch.Tensor:
        return tokeniser.encode(centre_crop(images, tokeniser.image_shape))

    return with_cached_features(plan.dataset, tokeniser.encoder, encode, config, run.cache, plan.split != "test")


def _new_model(plan: ForecastPlan, config: Config) -> ForecastModel:
    model = config["model"]
    if plan.grader:
        load_grader(model, plan.grader, plan.spec)
    return model


def _is_frozen(plan: ForecastPlan) -> bool:
    return "frozen" in plan.config.raw["network_def"] and plan.config["network_def#frozen"]


def _train_fold(plan: ForecastPlan, index: int, fold: Fold, run: RunFolder) -> TrainedFold:
    seed = plan.config["seed"]
    config = plan.config.with_values(train_set=fold.train, val_set=fold.val, seed=seed + 1000 * index)
    torch.manual_seed(seed if _is_frozen(plan) else config["seed"])  # the folds share a frozen backbone
    model = _new_model(plan, config)
    arrays = {name: torch.tensor(array) for name, array in fold.train.arrays.items()}
    if plan.init_model:
        members = plan.init_model.members
        model.load_state_dict(members[index % len(members)].state_dict())
        model.calibration.reset((arrays["label"] >= 0).any(dim=0))
    else:
        people = torch.tensor(pd.factorize(fold.train.rows["subject"])[0])
        model.fit(arrays["variables"], arrays["grades"], arrays["label"], people)
    fit(run, fold.name, config)
    outputs = run_network(config, model, config["objective"].validate, fold.val, config["val_batch_size"])
    return TrainedFold(fold, model, outputs["logits"], outputs["labels"])
