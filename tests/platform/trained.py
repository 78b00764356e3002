"""Tiny trained bundles, made once in each test process and never changed."""

import atexit
import shutil
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

from monai.bundle import run

from monai_climat.apps.bundles import packaged_bundle

SMALL = {"image_size": 32, "max_epochs": 1, "pretrained": False}
# With these set, a run does not search its knees for their joints, which takes longer than a tiny training.
# They are "null" because MONAI drops an override of None.
USUAL_FRAMING = {"knee_span": "null", "image_rows": "null"}
RUNS = {
    "knee_oa": ("knees", 24, SMALL | USUAL_FRAMING | {"backbone": "tiny", "folds": 2, "horizons": [1, 2]}),
    "trajectory": (
        "knees",
        24,
        SMALL | {"backbone": "none", "folds": 1, "targets": ["kl", "injury"], "horizons": [1], "variables": "age,sex"},
    ),
    "alzheimer": ("brains", 12, SMALL | {"folds": 1, "horizons": [1]}),
    "chest_report": ("chests", 48, SMALL | {"classifier": "tiny", "min_count": 1, "network_def#width": 32}),
}


@cache
def _root():
    folder = Path(tempfile.mkdtemp(prefix="trained-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@cache
def made_up_table(drawer, people, seed=0):
    module = import_module(f"monai_climat.apps.demos.{drawer}")
    return module.make_cohort(_root() / f"{drawer}-{people}-{seed}", people=people, seed=seed)


def table_of(name):
    return made_up_table(*RUNS[name][:2])


def train(name, output_dir, **overrides):
    settings = {"cohort": str(table_of(name)), "output_dir": str(output_dir)} | RUNS[name][2] | overrides
    run("training", config_file=str(packaged_bundle(name) / "configs/train.yaml"), **settings)
    return output_dir / "bundle"


@cache
def trained(name):
    return train(name, _root() / name)
