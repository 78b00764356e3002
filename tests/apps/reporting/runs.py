"""Tiny training runs of the chest_report bundle."""

import pandas as pd
import torch
from monai.bundle import run

from monai_climat.apps.bundles import packaged_bundle

CONFIG = str(packaged_bundle("chest_report") / "configs/train.yaml")
SMALL = {
    "classifier": "tiny",
    "image_size": 32,
    "max_epochs": 1,
    "network_def#width": 16,
    "network_def#feedforward": 16,
    "network_def#decoder_layers": 1,
    "network_def#max_length": 32,
    "decoding": {"beams": [2], "length_bonus": [0]},
}


def train(cohort, output_dir, small=True, **settings):
    settings = {"config_file": CONFIG} | (SMALL if small else {"max_epochs": 1}) | settings
    run("training", cohort=str(cohort), output_dir=str(output_dir), **settings)
    return output_dir


def use(command, bundle, cohort, output_dir, **settings):
    config = bundle / "configs" / {"evaluating": "evaluate.json", "inference": "inference.json"}[command]
    run(command, config_file=str(config), cohort=str(cohort), output_dir=str(output_dir), **settings)
    return output_dir


def weights(folder):
    return torch.load(folder / "bundle/models/model.pt", weights_only=True)


def same_weights(first, second):
    first, second = weights(first), weights(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def read(path):
    return pd.read_csv(path, keep_default_na=False)


def rewritten(cohort, path, change):
    """A changed copy of a table, with absolute image paths."""
    table = read(cohort)
    change(table.assign(image=[str(cohort.parent / image) for image in table["image"]])).to_csv(path, index=False)
    return path
