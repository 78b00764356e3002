"""Stock MONAI and torch parts in place of a bundle's own, each from a second config file."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from monai.bundle import run as run_bundle
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.transforms import RandAffined

import monai_climat
from monai_climat.apps.bundles import packaged_bundle
from tests.apps.forecasting.runs import predictions
from tests.platform.trained import USUAL_FRAMING, table_of

CONFIGS = packaged_bundle("knee_oa") / "configs"
SMALL = {"backbone": "tiny", "image_size": 32, "horizons": [1], "max_epochs": 1, "score_start": False}


def train_with(overlay, folder, **overrides):
    if isinstance(overlay, dict):
        (folder / "overlay.yaml").write_text(yaml.safe_dump(overlay))
        overlay = folder / "overlay.yaml"
    settings = {name: value for name, value in (SMALL | overrides).items() if value is not None}
    if "image_size" in settings:  # the bundle's own preprocessing is in use
        settings |= USUAL_FRAMING
    files = [str(CONFIGS / "train.yaml"), str(overlay)]
    run_bundle(
        "training", config_file=files, cohort=str(table_of("knee_oa")), output_dir=str(folder / "run"), **settings
    )
    assert np.isfinite(predictions(folder / "run")["p_2"]).all()
    return monai_climat.load(folder / "run")


def calls_of(monkeypatch, component, method):
    calls, original = [], getattr(component, method)

    def recording(self, *args, **kwargs):
        calls.append((self, *args))
        return original(self, *args, **kwargs)

    monkeypatch.setattr(component, method, recording)
    return calls


def test_a_stock_compose_as_the_preprocessing_sets_the_networks_shape(tmp_path):
    steps = [
        {"_target_": "LoadImaged", "keys": "image", "ensure_channel_first": True},
        {"_target_": "Resized", "keys": "image", "spatial_size": [24, 40]},
        {"_target_": "ScaleIntensityd", "keys": "image", "dtype": "$np.float32"},
    ]
    predictor = train_with({"preprocessing": {"_target_": "Compose", "transforms": steps}}, tmp_path, image_size=None)
    assert predictor.network.image_shape == (1, 24, 40)
    assert [type(step).__name__ for step in predictor.preprocessing.transforms] == [step["_target_"] for step in steps]

    # Its own train.json fine-tunes it, although nothing there refers to the replaced preprocessing's helper ids.
    settings = {"cohort": str(table_of("knee_oa")), "output_dir": str(tmp_path / "tuned"), "max_epochs": 1}
    config = str(predictor.bundle / "configs/train.json")
    run_bundle("training", config_file=config, start_from=str(predictor.bundle), **settings)
    assert monai_climat.load(tmp_path / "tuned").network.image_shape == (1, 24, 40)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_stock_augmentation_gets_one_image_at_a_time(tmp_path, monkeypatch, frozen):
    calls = calls_of(monkeypatch, RandAffined, "__call__")
    augmentation = {"_target_": "RandAffined", "keys": "image", "prob": 1, "rotate_range": 0.2}
    train_with({"augmentation": augmentation}, tmp_path, frozen=frozen, folds=1)
    assert len(calls) > 50 and {data["image"].shape for _, data in calls} == {(1, 32, 32)}


@pytest.mark.parametrize("options", [{}, {"ignore_index": -1}])
def test_a_stock_loss_gets_the_classes_on_axis_one(tmp_path, monkeypatch, options):
    calls = calls_of(monkeypatch, torch.nn.CrossEntropyLoss, "forward")
    predictor = train_with({"loss_def": {"_target_": "torch.nn.CrossEntropyLoss", **options}}, tmp_path)
    assert calls and {logits.shape[1] for _, logits, _ in calls} == {len(predictor.schema.classes["kl"])}


@pytest.mark.parametrize("key", ["backbone", "network_def#backbone"])
def test_a_monai_network_as_the_backbone(tmp_path, key):
    backbone = {"_target_": "DenseNet", "spatial_dims": 2, "in_channels": 1, "out_channels": 8}
    backbone |= {"init_features": 4, "growth_rate": 4, "block_config": [1, 1]}
    tokeniser = train_with({key: backbone}, tmp_path, backbone=None).members[0].network.tokeniser
    assert type(tokeniser.encoder).__name__ == "DenseNet" and not tokeniser.frozen


def test_the_stock_trainer_and_evaluator_of_the_shipped_overlay(tmp_path, monkeypatch):
    trainers = calls_of(monkeypatch, SupervisedTrainer, "run")
    evaluators = calls_of(monkeypatch, SupervisedEvaluator, "run")
    predictor = train_with(CONFIGS / "stock_engines.yaml", tmp_path, max_epochs=3)
    assert [type(call[0]) for call in trainers + evaluators] == [SupervisedTrainer, *[SupervisedEvaluator] * 3]
    history = pd.read_csv(tmp_path / "run/history.csv")
    assert history["train_loss"].iloc[-1] < history["train_loss"].iloc[0] and history["lr"].is_monotonic_decreasing
    assert predictor.network.network.tau.min() < 1
    assert json.loads((tmp_path / "run/config.json").read_text())["train"]["trainer"]["_target_"] == "SupervisedTrainer"


def test_the_three_forecasting_bundles_share_their_wiring():
    def wiring(name):
        configs = packaged_bundle(name) / "configs"
        shared = [configs / file for file in ("stock_engines.yaml", "presets/network.yaml", "presets/loss.yaml")]
        return [
            (configs / "train.yaml").read_text().partition("\nnetwork_def:")[2],
            *map(type(configs).read_text, shared),
        ]

    assert wiring("knee_oa") == wiring("alzheimer") == wiring("trajectory")
