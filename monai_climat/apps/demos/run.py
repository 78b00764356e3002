"""Training a bundle on its made-up cohort."""

import json
import shlex
from importlib import import_module
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

from monai_climat.apps.bundles import packaged_bundle
from monai_climat.errors import UserError
from monai_climat.output_folder import OutputFolder

_SMALL: dict[str, Any] = {"backbone": "tiny", "image_size": 64, "max_epochs": 10}
# For each bundle: the module that draws its cohort, the number of people, and the settings.
DEMOS: dict[str, tuple[str, int, dict[str, Any]]] = {
    "knee_oa": ("knees", 300, _SMALL),
    "trajectory": ("knees", 300, _SMALL | {"targets": "kl", "variables": "all"}),
    "alzheimer": ("brains", 200, _SMALL | {"image_size": 32}),
    "chest_report": (
        "chests",
        400,
        {
            "classifier": "tiny",
            "frozen": True,
            "augmented_copies": 0,
            "image_size": 64,
            "classifier_learning_rate": 0.01,
            "classifier_epochs": 20,
            "max_epochs": 6,
        },
    ),
}


def run_demo(bundle: str, output_dir: Path, *, seed: int = 0) -> None:
    """The cohort goes to `output_dir/cohort`, and the rest is an ordinary run folder."""
    config = packaged_bundle(bundle) / "configs/train.yaml"
    drawer, people, settings = DEMOS[bundle]
    folder = output_dir / "cohort"
    stamp = f".made-up-{drawer}-{seed}"
    with OutputFolder(output_dir).locked():
        if not folder.exists():
            partial = output_dir / ".partial-cohort"
            import_module(f"monai_climat.apps.demos.{drawer}").make_cohort(partial, people=people, seed=seed)
            (partial / stamp).touch()
            partial.rename(folder)
        elif not (folder / stamp).exists():
            raise UserError(f"{folder} holds another cohort. Use a new --output_dir.")
    settings = {"cohort": str(next(folder.glob("*.csv"))), "output_dir": str(output_dir), **settings, "seed": seed}
    options = [word for name, value in settings.items() for word in (f"--{name}", json.dumps(value).strip('"'))]
    command = ["python", "-m", "monai.bundle", "run", "training", "--config_file", str(config), *options]
    print(f"This cohort is made up: its scores say nothing about real patients. Running:\n{shlex.join(command)}")
    workflow = ConfigWorkflow(config_file=str(config), **settings)
    workflow.initialize()
    workflow.run()
