"""A config as the user gave it: checked and typed, and resolved once the cohort is known."""

import json
import re
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, Generic, TypeVar

from monai.bundle import ConfigParser
from pydantic import ValidationError

from monai_climat.apps.config import UNTRAINED, Config, RawConfig, references_in, top_level_references_in
from monai_climat.apps.overlays import apply_presets, is_open, without_markers
from monai_climat.apps.settings import Settings, TrainingSettings
from monai_climat.engines.device import choose_device
from monai_climat.errors import UserError, suggest
from monai_climat.moved import MOVED_SETTINGS

SettingsType = TypeVar("SettingsType", bound=Settings)

# Ids that MONAI or the workflow reads. Any other id must be a setting or be referred to, or it would be ignored.
READ_IDS = {
    *("_meta_", "imports", "workflow", "bundle_root", "dataset_dir", "applied", "run", "initialize", "finalize"),
    *("training", "evaluating", "inference", "network_def", "preprocessing", "train", "validate", "evaluator"),
    *("trainer", "inferer", "handlers", "stopping", "save_execute_config", "tracker"),
}
TRACKING_IDS = ("tracking_uri", "experiment_name", "run_name", "save_execute_config", "is_not_rank0", "tracker")


class GivenConfig(Generic[SettingsType]):
    """The config files and overrides of one command, with the presets applied. Some settings may still be "auto".

    Args:
        raw: the merged content.
        folder: the bundle's `configs` folder.
        kind: the types of the settings.

    Attributes:
        settings: the typed settings.
        overridden: the settings that the user gave, as against those that the bundle's own config holds.
        config: builds the items that depend on nothing that is "auto".
    """

    def __init__(self, raw: RawConfig, folder: Path, kind: type[SettingsType]) -> None:
        names = kind.model_fields
        raw = {key: item if key in names else _typed(item) for key, item in deepcopy(raw).items()}
        _move_settings(raw)
        if {"help", "h"} & set(raw):
            listing = "\n".join(f"  --{name} {without_markers(raw[name])}" for name in names if name in raw)
            print(f"Settings and their values (the files in {folder} explain them):\n{listing}")
            raise SystemExit(0)
        self._as_typed = deepcopy(raw)
        self._own = _own_config(folder) if issubclass(kind, TrainingSettings) else {}
        _refuse_unknown_ids(raw, kind, self._own)
        self.overridden = {name for name in names if name in raw and not is_open(raw[name]) and self.changes(name)}

        apply_presets(raw, folder, kind.overlay_settings)
        config = Config(without_markers(raw), folder)
        self.settings = _read_settings(config, kind)
        values = {name: value for name, value in self.settings if not _is_component(value)}
        self.config = config.with_values(**values | {"device": choose_device(self.settings.device)})
        self.config.check_components()

    def changes(self, id: str) -> bool:
        """Whether an override or a second file changes this top-level item of the bundle's own training config."""
        return bool(self._own) and _comparable(self._as_typed.get(id)) != _comparable(self._own.get(id))

    @property
    def wiring(self) -> RawConfig:
        """Everything but the settings, metadata and logging. With the settings and the data, it decides the result."""
        skipped = {"_meta_", *TRACKING_IDS, *type(self.settings).model_fields}
        wiring = {key: deepcopy(item) for key, item in self.config.raw.items() if key not in skipped}
        for section in (wiring, *wiring.values()):
            if isinstance(section, dict) and "handlers" in section:
                section["handlers"] = []
        return wiring

    def resolve(self, chosen: Mapping[str, object], items: Mapping[str, object] | None = None) -> Config:
        """The config with nothing left at "auto".

        Args:
            chosen: the final value of each top-level id that depends on the cohort.
            items: top-level items to replace, such as those that a model which is being fine-tuned brings along.
        """
        settings = type(self.settings)
        for name in chosen:
            if name not in settings.model_fields and self.config.raw.get(name, "auto") != "auto":
                raise UserError(f"'{name}' follows from the cohort and cannot be set. Leave it out.")
        values = {name: value for name, value in chosen.items() if not _is_component(value)}
        config = self.config.with_items(**{**chosen, **(items or {})}).with_values(**values)
        unused = (self.overridden & settings.wired_settings) - top_level_references_in(self.config.raw)
        if unused:
            name = min(unused)
            raise UserError(f"--{name} would have no effect, since no part of this config uses it. Leave it out.")
        return config


def _typed(value: Any) -> Any:
    """The command line leaves `false` a text, and YAML leaves `1e-4` one."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_typed(item) for item in value]
    if isinstance(value, str) and re.fullmatch(r"true|false|null|-?\d+(\.\d+)?e-?\d+", value.lower()):
        return json.loads(value.lower())
    return value


def _is_component(value: object) -> bool:
    return isinstance(value, dict) and "_target_" in value


def _comparable(item: object) -> str:
    return json.dumps(item, sort_keys=True, default=str).replace("#", "::")


def _own_config(folder: Path) -> RawConfig:
    for name in ("train.yaml", "train.json"):
        if (folder / name).is_file():
            own = ConfigParser.load_config_file(folder / name)
            return own | {"network_def": own.get(UNTRAINED, own.get("network_def"))}
    return {}


def _move_settings(raw: RawConfig) -> None:
    for (section, key), setting in MOVED_SETTINGS.items():
        if setting in raw and isinstance(raw.get(section), dict) and key in raw[section]:
            raw[setting] = raw[section].pop(key)


def _refuse_unknown_ids(raw: RawConfig, kind: type[Settings], own: RawConfig) -> None:
    """An id that the bundle's own config uses stays known, even if an override has replaced what used it."""
    referred = references_in([raw, own]) | top_level_references_in([raw, own])
    if UNTRAINED in own:  # a trained bundle's config, whose ids were checked when it was trained
        referred |= set(own)
    known = {*READ_IDS, *kind.read_ids}
    ids = [key for key in raw if key not in {*known, *kind.model_fields}]
    ids += [
        f"{section}::{key}" for section in ("train", "validate") for key in raw.get(section, {}) if key not in known
    ]
    for id in ids:
        if id not in referred:
            hint = suggest(id.split("::")[-1], kind.model_fields)
            raise UserError(f"Unknown setting '{id.replace('::', '#')}'. {hint}")


def _read_settings(config: Config, kind: type[SettingsType]) -> SettingsType:
    values = {name: _setting(config, name) for name in kind.model_fields if name in config.raw}
    for name, value in values.items():
        if isinstance(value, bool) and "bool" not in str(kind.model_fields[name].annotation):
            raise UserError(f"--{name} cannot be {value}. A value must follow it.")
    try:
        return kind(**values)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        messages = dict.fromkeys(problem["msg"] for problem in error.errors() if problem["loc"][0] == name)
        wanted = [message.removeprefix("Value error, ").removeprefix("Input should be ") for message in messages]
        raise UserError(f"--{name} cannot be {values.get(name)!r}. Expected: {', or '.join(wanted)}.") from None


def _setting(config: Config, name: str) -> Any:
    """A setting as it was typed. MONAI's parser has turned each "#" of a text into "::"."""
    value = config.raw[name]
    if isinstance(value, str) and value.startswith(("$", "@")):
        return config[name]
    if value in ("null", "None"):
        return None
    return json.loads(json.dumps(value, default=str).replace("::", "#"))
