"""Writing and opening a trained bundle: a MONAI Bundle that holds nothing that comes from one person alone."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from monai.bundle import ConfigParser
from torch import nn

from monai_climat import plugins
from monai_climat.apps import migration
from monai_climat.apps.bundles import packaged_bundle
from monai_climat.apps.config import UNTRAINED, Config, RawConfig
from monai_climat.apps.given_config import GivenConfig
from monai_climat.data.images.profile import ImageProfile
from monai_climat.errors import UserError
from monai_climat.files import atomic, read_json, write_json, write_text
from monai_climat.networks.weights import load_state, load_tensors, save_tensors

FORMAT_VERSION = 2
REQUIRED_PACKAGES = ("monai-climat", "pytorch-ignite", "timm")

ArrayGroups = Mapping[str, Mapping[str, np.ndarray]]


@dataclass
class TrainedBundle:
    """What a task's training leaves for its bundle.

    Attributes:
        network: with its weights.
        items: the literal `network_def`, `preprocessing` and so on, for the evaluate and inference configs.
        data_format: the metadata's `network_data_format`.
        card: the model card.
        profile: what the training images have in common, if there were any.
        files: the task's own files in `models`, by name: a JSON value, or groups of arrays for an .npz file.
    """

    network: nn.Module
    items: RawConfig
    data_format: Mapping[str, object]
    card: str
    profile: ImageProfile | None
    files: Mapping[str, Any] = field(default_factory=dict)


class FoundBundle(NamedTuple):
    root: Path
    task: str
    format_version: int


def write_bundle(
    folder: Path, trained: TrainedBundle, given: GivenConfig[Any], config: Config, task: str, default_bundle: str
) -> None:
    """Write a trained bundle. `given` is the config as the user gave it, and `config` is that resolved."""
    packaged = packaged_bundle(default_bundle)
    own = config.folder.parent

    def source(name: str) -> Path:
        """The bundle's own file. A config that was trained already is not reused, since it may be of another format."""
        return own / name if (own / name).is_file() else packaged / name

    for name in ("evaluate", "inference"):
        template = ConfigParser.load_config_file(source(f"configs/{name}.yaml"))
        imports = template["imports"]
        if '"$' in json.dumps(trained.items):  # an expression was kept, and may need what training imported
            imports = list(dict.fromkeys([*imports, *config.raw["imports"]]))
        write_json(folder / f"configs/{name}.json", template | trained.items | {"imports": imports, "dataset": []})

    settings = {name: _shareable(value) for name, value in given.settings if name in given.config.raw}
    settings |= {name: "auto" for name in given.settings.cohort_settings if name in settings}
    training = settings | given.wiring | {"device": "auto", "dataset_dir": None}
    training.setdefault("initialize", "$@workflow.initialize()")
    # `monai.bundle.load` builds the `network_def` of train.json, so the untrained definition is set aside.
    training[UNTRAINED] = training["network_def"]
    write_json(folder / "configs/train.json", training | {"network_def": trained.items["network_def"]})
    resolved = {name: _shareable(value) for name, value in config.values.items() if name != "bundle_root"}
    write_json(folder / "configs/settings.json", resolved | {"device": "auto"})

    metadata = (config.raw.get("_meta_") or read_json(source("configs/metadata.json"))) | {
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "required_packages_version": {name: version(name) for name in REQUIRED_PACKAGES},
        "network_data_format": trained.data_format,
        "monai_climat": {"format_version": FORMAT_VERSION, "task": task},
    }
    write_json(folder / "configs/metadata.json", metadata)
    for name in ("configs/logging.conf", "LICENSE"):
        write_text(folder / name, (packaged / name).read_text(encoding="utf-8"))
    write_text(folder / "docs/README.md", trained.card)
    save_tensors(dict(trained.network.cpu().state_dict()), folder / "models/model.pt")
    save_arrays(folder / "models/images.npz", {"profile": trained.profile.to_arrays()} if trained.profile else {})
    for name, content in trained.files.items():
        save = save_arrays if name.endswith(".npz") else write_json
        save(folder / "models" / name, content)


def _shareable(value: object) -> object:
    """A path says where the user keeps data, so it is left out."""
    return None if isinstance(value, Path) else value


def as_untrained(raw: RawConfig, folder: Path) -> RawConfig:
    """A trained bundle's train.json as it was before training. Any other config is returned as it is."""
    if UNTRAINED not in raw:
        return raw
    if raw["network_def"] != read_json(folder / "inference.json")["network_def"]:
        raise UserError(f"In a trained bundle 'network_def' describes the saved weights. Override '{UNTRAINED}'.")
    return {key: item for key, item in raw.items() if key != UNTRAINED} | {"network_def": raw[UNTRAINED]}


def find_bundle(path: str | Path) -> FoundBundle:
    """The trained bundle at or in `path`, or else the installed model of that name."""
    root = Path(path).expanduser().absolute()
    name = root.name if root.parent == Path.cwd() else ""  # a setting has already been made absolute
    root = root / "bundle" if (root / "bundle").is_dir() else root
    if not (root / "configs/metadata.json").is_file() and name in plugins.names("model"):
        root = Path(plugins.get("model", name))
    metadata = root / "configs/metadata.json"
    stamp = read_json(metadata).get("monai_climat") if metadata.is_file() else None
    if stamp is None:
        raise UserError(
            f"{root} is not a trained bundle. Train first, then use the folder RUN/bundle and its configs, or name an "
            f"installed model: {', '.join(plugins.names('model'))}."
        )
    if stamp["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{root} has format version {stamp['format_version']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade monai_climat."
        )
    return FoundBundle(root, stamp["task"], stamp["format_version"])


def read_inference_config(bundle: FoundBundle) -> RawConfig:
    raw = read_json(bundle.root / "configs/inference.json")
    return migration.upgrade_config(raw, bundle.task, "inference") if bundle.format_version == 1 else raw


def read_training_settings(bundle: FoundBundle) -> dict[str, Any]:
    """The settings of the run that trained a bundle."""
    return read_json(bundle.root / "configs" / ("train.json" if bundle.format_version == 1 else "settings.json"))


def load_trained_weights(network: nn.Module, bundle: str | Path) -> nn.Module:
    """Load a bundle's weights strictly, and put the network in evaluation mode."""
    found = find_bundle(bundle)
    path = found.root / "models/model.pt"
    state = load_tensors(path)
    if found.format_version == 1:
        state = migration.upgrade_weights(state, found.task, network)
    load_state(network, state, path)
    return network.eval()


def read_arrays(bundle: FoundBundle, name: str) -> dict[str, dict[str, np.ndarray]]:
    """The groups of arrays in one of a bundle's .npz files."""
    groups: dict[str, dict[str, np.ndarray]] = {}
    with np.load(bundle.root / "models" / name, allow_pickle=False) as file:
        for entry in file.files:
            group, key = entry.split("/", 1)
            groups.setdefault(group, {})[key] = file[entry]
    return migration.upgrade_arrays(groups, name) if bundle.format_version == 1 else groups


def save_arrays(path: Path, groups: ArrayGroups) -> None:
    arrays: dict[str, Any] = {f"{group}/{key}": item for group, items in groups.items() for key, item in items.items()}
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    with atomic(path) as partial:
        partial.write_bytes(content.getbuffer())


def data_format(kind: str, form: str, names: Sequence[str], shape: Sequence[int], span: list[int]) -> dict[str, object]:
    """One input or output in the metadata's `network_data_format`."""
    return {
        "type": kind,
        "format": form,
        "modality": "n/a",
        "num_channels": len(names),
        "spatial_shape": list(shape),
        "dtype": "float32",
        "value_range": span,
        "is_patch_data": False,
        "channel_def": {str(index): name for index, name in enumerate(names)},
    }
