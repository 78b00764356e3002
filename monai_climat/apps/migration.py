"""Opening bundles of format version 1. No other module knows what that format looked like."""

import gc
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from weakref import WeakSet

import numpy as np
from monai.bundle import ConfigParser, ConfigWorkflow
from torch import Tensor, nn

from monai_climat.apps.bundles import packaged_bundle
from monai_climat.apps.config import RawConfig
from monai_climat.calibration.findings import FindingCalibration
from monai_climat.data.cohort.final_states import is_final
from monai_climat.data.reports.findings import FINDINGS
from monai_climat.data.tables.cells import label
from monai_climat.errors import UserError, one_line_errors
from monai_climat.files import read_json
from monai_climat.transforms import PrepareImage

TRAINED_ITEMS = ("network_def", "preprocessing", "inferer")
WIRING = (*TRAINED_ITEMS, "imports", "bundle_root", "network", "evaluator", "evaluating", "inference", "run")
TOKENISER_PARTS = ("encoder", "projection", "no_image", "scaler", "measurement_tokens", "context_tokens")
MODEL_PARTS = {
    "prior": "transition_model",
    "readout": "readout",
    "trust": "calibration.residual_scale",
    "temperature": "calibration.temperature",
}

_started: WeakSet[ConfigWorkflow] = WeakSet()


def train(*_: object) -> None:
    """`$forecasting.train()` or `$reporting.train()` in a format 1 config. So too `evaluate` and `infer`."""
    _run("train")


def evaluate() -> None:
    _run("evaluate")


def infer() -> None:
    _run("infer")


def provide() -> None:
    """The `initialize` of a format 1 train.json, which has nothing left to do."""


def _run(command: str) -> None:
    from monai_climat.apps import workflow
    from monai_climat.apps.task import find_task

    with one_line_errors():
        running = _running_workflow()
        raw = running.parser.get()
        folder = running.config_root_path
        task = find_task("report" if "reporting" in str(raw["imports"]) else "forecast")
        if command == "train":
            workflow.train(task, *_upgrade_training_config(raw, folder, task.name))
        elif command == "evaluate":
            workflow.evaluate(task, upgrade_config(raw, task.name, "evaluate"), folder)
        else:
            workflow.infer(task, upgrade_config(raw, task.name, "inference"), folder)


def _running_workflow() -> ConfigWorkflow:
    """A format 1 config passes nothing by which to know it, so it is the one that has begun and was not yet run."""
    from monai_climat.apps.commands import live_workflows

    gc.collect()
    stored = [found for found in live_workflows() if "monai_climat.apps" in str(found.parser.get("imports"))]
    begun = [found for found in stored if found.parser.ref_resolver.resolved_content]
    candidates = [candidate for candidate in begun if candidate not in _started] or begun
    if len(candidates) != 1:
        raise UserError("Several format 1 workflows are open in this process. Run one at a time, or use `load`.")
    _started.add(candidates[0])
    return candidates[0]


def upgrade_config(raw: RawConfig, task: str, name: str) -> RawConfig:
    """Today's evaluate or inference config, with the stored one's settings and trained items."""
    bundle = packaged_bundle("trajectory" if task == "forecast" else "chest_report")
    config = ConfigParser.load_config_file(bundle / f"configs/{name}.yaml")
    config |= {key: item for key, item in raw.items() if key not in WIRING}
    config |= {key: raw[key] for key in TRAINED_ITEMS}
    if config["preprocessing"] is None:
        raise UserError("This is not a trained bundle. Train first, then use the folder RUN/bundle and its configs.")
    if config["preprocessing"]["_target_"].endswith("PrepareImage"):
        options = {key: item for key, item in raw["preprocessing"].items() if key != "_target_"}
        config["preprocessing"] = PrepareImage(**options).compose_config
    if task == "forecast":
        config["network_def"] = _upgrade_forecaster(raw["network_def"])
    else:  # each entry of the knowledge embedded a whole report
        network = raw["network_def"]
        config["network_def"] = network | {"knowledge_width": network["knowledge_width"] or network.get("width", 128)}
    return config


def _upgrade_training_config(raw: RawConfig, folder: Path, task: str) -> tuple[RawConfig, Path]:
    """Today's train.yaml of the same bundle and its folder, with the stored config's settings."""
    from monai_climat.apps.task import find_task

    name = "chest_report" if task == "report" else "knee_oa" if "merge_kl01" in raw else "trajectory"
    if name == "trajectory" and raw["preprocessing"].get("spatial_dims") == 3:
        name = "alzheimer"
    todays = packaged_bundle(name) / "configs"
    config = ConfigParser.load_config_file(todays / "train.yaml")
    stored = read_json(folder / "train.json") if (folder / "train.json").is_file() else {}
    settings = find_task(task).training_settings.model_fields
    for key, item in raw.items():
        if key in settings or (key in ("columns", "decoding") and item):
            config[key] = config.get(key) if item == "auto" else item
        elif key != "_meta_" and str(item) != str(stored.get(key)) and not isinstance(item, dict):
            config[key] = item  # an override, which is refused later on if it is unknown
        elif key != "_meta_" and str(item) != str(stored.get(key)):
            raise UserError(
                f"'{key}' cannot be changed in a format 1 training config. Copy today's bundle with "
                f"`monai-climat new {name} DIR`, and change it there."
            )
    return config, todays


def _upgrade_forecaster(definition: RawConfig) -> RawConfig:
    """Format 1 had one class for the network and all the parts around it."""
    if "members" in definition:
        return definition | {"members": [_upgrade_forecaster(member) for member in definition["members"]]}
    network = dict(definition)
    model = {
        "_target_": "ForecastModel",
        "use_grades": network.pop("use_grades", False),
        "history_columns": sum(variable["size"] for variable in network["variables"] if variable.get("history")),
        "transition_model": network.pop("prior", False),
        "readout": network.pop("readout", False),
    }
    variables = [{key: item for key, item in variable.items() if key != "history"} for variable in network["variables"]]
    grades = [{"categories": count} for count in network["num_classes"]] if model["use_grades"] else []
    network["variables"] = variables + grades
    if rows := network.pop("image_rows", None):
        network["image_size"] = [rows, *[network["image_size"]] * (network.get("spatial_dims", 2) - 1)]
    if network["_target_"].endswith(("FCNForecaster", "GRUForecaster", "LSTMForecaster")):
        network = {key: item for key, item in network.items() if key not in ("heads", "mlp_width")}
    return model | {"network": network}


def upgrade_weights(state: Mapping[str, Tensor], task: str, network: nn.Module) -> dict[str, Tensor]:
    """A stored state dict under today's names, for `network`."""
    if task != "forecast":
        return dict(state)
    upgraded = {}
    for name, tensor in state.items():
        words = name.split(".")
        position = 2 if words[0] == "members" else 0
        part = words[position]
        words[position] = f"network.tokeniser.{part}" if part in TOKENISER_PARTS else f"network.{part}"
        words[position] = MODEL_PARTS.get(part, words[position])
        if part.endswith("_tokens") and words[-1] == "weight":  # it had a row for every design column, used or not
            tensor = tensor[network.get_submodule(".".join(words[:-1])).columns]
        upgraded[".".join(words)] = tensor
    return upgraded


def upgrade_report(saved: RawConfig, network: nn.Module) -> RawConfig:
    """The content of report.json, with a calibration that keeps the probabilities and rules nothing out."""
    calibration = FindingCalibration.from_thresholds(FINDINGS, network.classifier.thresholds.tolist())
    return saved | {"calibration": calibration.to_dict()}


def upgrade_arrays(groups: dict[str, dict[str, np.ndarray]], name: str) -> dict[str, dict[str, np.ndarray]]:
    """The content of a stored .npz file, as today's code reads it."""
    return {key: _upgrade_baselines(arrays) for key, arrays in groups.items()} if name == "baselines.npz" else groups


def upgrade_forecaster(
    saved: RawConfig, groups: dict[str, dict[str, np.ndarray]]
) -> tuple[RawConfig, dict[str, dict[str, np.ndarray]]]:
    """forecast.json and baselines.npz. A bundle without blends has a network that forecasts every class."""
    if "blends" in saved:
        return saved, groups
    spec: RawConfig = saved["task"] | {"final_as_grade": True}
    named = [label(spec.pop("final_grade") or "")]
    final_states = {
        target: list(takewhile(lambda name: is_final(label(name), named), classes[:0:-1]))[::-1]
        for target, classes in spec["schema"]["classes"].items()
    }
    spec["schema"] = spec["schema"] | {"final_states": final_states}
    renamed = {}
    for name, arrays in groups.items():
        grade_known, target = name.split("-")
        logged = np.zeros(len(arrays["categories"]), bool)
        renamed[f"{target}-grades-{('hidden', 'known')[int(grade_known)]}"] = arrays | {"logged": logged}
    return saved | {"task": spec, "blends": [{"weights": {}} for _ in final_states]}, renamed


def _upgrade_baselines(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays of one format 1 `Baselines`, with each fold's arrays of tree nodes as a LightGBM model."""
    kept = {name: array for name, array in arrays.items() if not name.startswith("trees")}
    folds = [name.removesuffix("bias") for name in arrays if name.endswith("_bias")]
    return kept | {"trees": np.array([_lightgbm_text(arrays, fold) for fold in folds], dtype=bytes)}


def _lightgbm_text(arrays: Mapping[str, np.ndarray], fold: str) -> str:
    """LightGBM wants a tree for every class in each round, so the other classes get a leaf of 0."""
    bias = arrays[fold + "bias"].clip(min=-1e4)
    trees = [f"num_leaves=1\nnum_cat=0\nleaf_value={value}" for value in bias]
    for index, own_class in enumerate(arrays[fold + "tree_class"]):
        # A leaf pointed at itself. Here each node has a leaf of its own, and a negative child -1 - n means leaf n.
        nodes = np.arange(arrays[fold + "left"].shape[1])
        left, right = (arrays[fold + side][index] for side in ("left", "right"))
        fields = {
            "split_feature": arrays[fold + "feature_idx"][index],
            "threshold": arrays[fold + "num_threshold"][index].clip(max=1e300),
            "decision_type": 8 + 2 * arrays[fold + "missing_go_to_left"][index],  # 8: NaN is missing; 2: it goes left
            "left_child": np.where(left > nodes, left, -1 - nodes),
            "right_child": np.where(right > nodes, right, -1 - nodes),
            "leaf_value": np.append(arrays[fold + "value"][index], 0),
        }
        lines = [f"{name}={' '.join(map(str, values))}" for name, values in fields.items()]
        tree = "\n".join([f"num_leaves={len(nodes) + 1}\nnum_cat=0", *lines])
        trees += [tree if other == own_class else "num_leaves=1\nnum_cat=0\nleaf_value=0" for other in range(len(bias))]
    width = len(arrays["centre"]) + 1
    header = (
        f"tree\nnum_class={len(bias)}\nnum_tree_per_iteration={len(bias)}\nlabel_index=0\nmax_feature_idx={width - 1}\n"
        f"objective=multiclass num_class:{len(bias)}\nfeature_names={' x' * width}\nfeature_infos={' none' * width}\n\n"
    )
    return header + "".join(f"Tree={index}\n{tree}\n\n\n" for index, tree in enumerate(trees)) + "end of trees\n"
