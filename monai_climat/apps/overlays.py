"""Presets, and the other settings that stand for an overlay file in a bundle's `configs/presets` folder.

An overlay replaces only what the config leaves open, which is "auto" or a value written as `{default: VALUE}`. So a
value that the user gave always wins, even where it equals the default.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from monai_climat.apps.config import RawConfig
from monai_climat.errors import UserError, require_choice


def is_default(value: object) -> bool:
    return isinstance(value, dict) and list(value) == ["default"]


def is_open(value: object) -> bool:
    return value == "auto" or is_default(value)


def without_markers(item: Any) -> Any:
    """An item with each `{default: VALUE}` replaced by its value."""
    if is_default(item):
        return item["default"]
    if isinstance(item, dict):
        return {key: without_markers(part) for key, part in item.items()}
    return [without_markers(part) for part in item] if isinstance(item, list) else item


def apply_presets(raw: RawConfig, folder: Path, choices: Sequence[str]) -> None:
    """Apply, in place, the overlay of each of these settings.

    `--preset NAME` is the file NAME.yaml. Another setting, such as `--network NAME`, is the entry NAME of network.yaml.
    """
    for setting in choices:
        name = without_markers(raw.get(setting))
        if name is None or raw.get("applied", {}).get(setting) == name:
            continue
        if "applied" in raw:
            raise UserError(f"This trained bundle has its own --{setting}. Train from the untrained bundle's config.")
        if setting == "preset":
            files = {file.stem: file for file in folder.glob("presets/*.yaml") if file.stem not in choices}
            require_choice(setting, name, ["default", *files])
            overlay = ConfigParser.load_config_file(files[name]) if name in files else {}
        else:
            table = ConfigParser.load_config_file(folder / f"presets/{setting}.yaml")
            require_choice(setting, name, table)
            overlay = table[name]
        _apply(raw, overlay, f"--{setting} {name}", is_given=not is_open(raw[setting]))
    if choices:
        raw["applied"] = {setting: without_markers(raw.get(setting)) for setting in choices}


def _apply(raw: RawConfig, overlay: RawConfig, option: str, *, is_given: bool) -> None:
    for id, value in overlay.items():
        *parents, key = id.split("#")
        parent: Any = raw
        for name in parents:
            parent = parent.get(name) if isinstance(parent, dict) else None
        if not isinstance(parent, dict):
            continue
        if key == "_target_":
            _replace_component(parent, value, option, is_given=is_given)
        elif is_open(parent.get(key)) or (key not in parent and not parents):
            parent[key] = value if value == "auto" else {"default": value}


def _replace_component(item: RawConfig, change: RawConfig, option: str, *, is_given: bool) -> None:
    """`change` names the class that is replaced, the class that it becomes, and the arguments which that one lacks."""
    if item.get("_target_") != change["from"]:
        if is_given:
            raise UserError(f"{option} replaces {change['from']}, but the config has {item.get('_target_')} there.")
        return
    item["_target_"] = change["to"]
    for argument in change.get("without", []):
        if is_default(item.get(argument)) or item.get(argument) == f"@{argument}":
            del item[argument]
