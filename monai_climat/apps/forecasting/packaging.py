"""Writing a trained forecaster as a bundle."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from monai_climat.apps.config import Config
from monai_climat.apps.forecasting.baselines import fit_baselines
from monai_climat.apps.forecasting.model_card import model_card
from monai_climat.apps.forecasting.plan import Plan
from monai_climat.apps.settings import Settings
from monai_climat.apps.trained_bundle import save_arrays, writing_bundle
from monai_climat.apps.trained_model import data_format
from monai_climat.calibration.temperature import Calibration
from monai_climat.data.cohort.people import PeopleRecord
from monai_climat.data.images.profile import ImageProfile
from monai_climat.data.knees.localiser import fit_knee_span, is_bilateral
from monai_climat.files import write_json
from monai_climat.networks import FoldEnsemble

PROFILED_IMAGES, PROFILED_VOLUMES = 500, 60
SMALLEST_MEASURABLE_KNEE = 64  # pixels


def write_bundle(
    path: Path,
    given: Config,
    settings: Settings,
    plan: Plan,
    members: Sequence[Any],
    calibrations: Sequence[Calibration],
) -> None:
    """`given` is the config as the user gave it; the plan's has every value filled in."""
    task, config, start, seen = plan.task, plan.config, plan.start, plan.split != "test"
    definition = config.literal("network_def") | {"pretrained": False, "backbone_weights": None}
    network = members[0].cpu()
    if len(members) > 1:
        network = FoldEnsemble(members).cpu()
        definition = {"_target_": "FoldEnsemble", "members": [definition] * len(members)}

    preprocessing, profile = config.literal("preprocessing"), start.profile if start else None
    pictured = np.flatnonzero(seen & plan.samples.images.present)
    if len(pictured) and not start:
        most = PROFILED_VOLUMES if len(members[0].grid) == 3 else PROFILED_IMAGES
        images = plan.samples.images.read(np.random.default_rng(0).permutation(pictured)[:most])
        profile = ImageProfile.fit(images)
        ready_cut = preprocessing.get("knee") and not is_bilateral(plan.cohort.visits["image"][pictured[0]])
        if ready_cut and images.shape[-1] >= SMALLEST_MEASURABLE_KNEE:
            preprocessing["knee_span"] = fit_knee_span(images)  # so that whole films are later cut like these knees

    used = plan.samples.select(seen & plan.usable)
    complete = (used.labels >= 0).any(axis=0).all()
    baselines = start.baselines if start and not complete else fit_baselines(task, used, seed=config["seed"])
    people = PeopleRecord.fit(
        plan.cohort.select(seen), columns=task.schema.columns, images=plan.samples.images.digests[seen]
    )
    with writing_bundle(
        path,
        given,
        settings,
        task="forecast",
        network=network,
        items={
            "network_def": definition,
            "preprocessing": preprocessing,
            "inferer": config.literal("train#inferer"),
            "batch_size": min(config["pass_size"], 32) if task.uses_images else 1024,
        },
        data_format=_network_data_format(plan, members[0]),
        card=model_card(task, members, people=used.visits["subject"].nunique(), visits=len(used)),
    ) as models:
        write_json(
            models / "forecast.json", {"task": task.to_dict(), "calibrations": [c.to_dict() for c in calibrations]}
        )
        write_json(models / "people.json", [record.to_dict() for record in (*(start.people if start else ()), people)])
        save_arrays(models / "baselines.npz", {name: fitted.to_arrays() for name, fitted in baselines.items()})
        save_arrays(models / "images.npz", {"profile": profile.to_arrays()} if profile else {})


def _network_data_format(plan: Plan, network: Any) -> dict[str, Any]:
    task, (channels, *sides) = plan.task, network.image_shape
    columns = [column for variable in task.schema.variables for column in variable.columns]
    columns += [f"earlier visits {index + 1}" for index in range(network.num_columns - len(columns))]
    colours = ["red", "green", "blue"] if channels == 3 else ["intensity" if task.uses_images else "not used"]
    inputs = {
        "image": data_format("image", "magnitude", colours, sides, [0, 1]),
        "variables": data_format("tuples", "raw", columns, [], []),
        "grades": data_format("tuples", "labels", task.schema.targets, [], []) | {"dtype": "int64"},
    }
    return {
        "inputs": inputs,
        "outputs": {"pred": data_format("tuples", "logits", task.schema.targets, network.output_shape[1:], [])},
    }
