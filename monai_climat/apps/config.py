"""Building the items of a MONAI config, with mistakes in it named in one line."""

import inspect
import json
import os
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from pydoc import locate
from typing import Any

from monai.bundle import ComponentLocator, ConfigParser

from monai_climat import register_components
from monai_climat.errors import UserError, causes, suggest

RawConfig = dict[str, Any]
# In a trained bundle's train.json, the id that keeps the network's definition from before training.
UNTRAINED = "untrained_network_def"


class Config:
    """A config whose items are built on demand: `config["train#trainer"]` builds that item, and what it needs, once.

    Args:
        raw: the config's content, which is never changed.
        folder: the bundle's `configs` folder.
        values: ready values for some top-level ids. They are taken as they are, so a user's text is never read as an
            expression.
    """

    def __init__(self, raw: RawConfig, folder: Path, values: Mapping[str, object] | None = None) -> None:
        register_components()
        self.raw = raw
        self.folder = folder.absolute()
        self.values = {"bundle_root": str(self.folder.parent), **(values or {})}
        self.locator = ComponentLocator()
        self._parser: ConfigParser | None = None

    def with_values(self, **values: object) -> "Config":
        """The same config with these further values. It builds every item anew, as each fold or stage needs."""
        config = Config(self.raw, self.folder, self.values | values)
        config.locator = self.locator
        return config

    def with_items(self, **items: object) -> "Config":
        """The same config with these top-level items in place of its own."""
        values = {name: value for name, value in self.values.items() if name not in items}
        config = Config(self.raw | items, self.folder, values)
        config.locator = self.locator
        return config

    def __getitem__(self, id: str) -> Any:
        if id in self.values:
            return self.values[id]
        if self._parser is None:
            self._parser = ConfigParser(deepcopy(self.raw))
            self._parser.locator = self.locator
            self._parser.parse()
            self._parser.ref_resolver.resolved_content.update(self.values)
        try:
            return self._parser.get_parsed_content(id)
        except RuntimeError as error:  # MONAI wraps whatever a component raises
            *_, cause = causes(error)
            if isinstance(cause, TypeError | ValueError) and not isinstance(cause, UserError):
                raise UserError(f"Cannot build '{id}': {str(cause).rstrip('.')}. Correct that setting.") from None
            raise

    def literal(self, id: str) -> Any:
        """An item as plain JSON, with its references and expressions replaced by their values.

        An expression that gives an object, such as `$torch.float32`, stays as it is if it refers to nothing else.
        """
        item = ConfigParser(self.raw)[id]
        if id in self.values or not isinstance(item, dict | list):
            if isinstance(item, str) and item.startswith("@") and id not in self.values:
                return self.literal(item[1:])
            try:
                return json.loads(json.dumps(self[id], default=os.fspath))
            except (TypeError, AttributeError):
                if isinstance(item, str) and not references_in(item):
                    return item
                raise UserError(f"'{id}' cannot be stored in the trained bundle. Write it with _target_.") from None
        if isinstance(item, dict):
            return {key: self.literal(f"{id}::{key}") for key in item if key != "_requires_"}
        parts = [self.literal(f"{id}::{index}") for index in range(len(item))]
        return [part for part in parts if not (isinstance(part, dict) and part.pop("_disabled_", False))]

    def references(self, *ids: str) -> set[str]:
        """The top-level ids that these top-level items refer to, directly or through others."""
        found: set[str] = set()
        waiting = list(ids)
        while waiting:
            names = top_level_references_in(self.raw.get(waiting.pop()))
            waiting += names - found
            found |= names
        return found

    def check_components(self) -> None:
        """Refuse a `_target_` that does not exist, or an argument that it does not have."""
        for item in _components(self.raw):
            name = item["_target_"]
            if not isinstance(name, str) or name.startswith(("$", "@")):
                continue
            module = self.locator.get_component_module_name(name)
            module = module[0] if isinstance(module, list) else module
            component = locate(f"{module}.{name}" if module else name)
            if not callable(component):
                raise UserError(f"No component is named '{name}'. Correct the _target_, or give its full path.")
            parameters = inspect.signature(component).parameters
            if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
                continue
            for argument in item:
                if argument not in parameters and not argument.startswith("_"):
                    hint = suggest(argument, parameters)
                    raise UserError(f"Cannot build {name}: it has no argument '{argument}'. {hint}")


def references_in(item: object) -> set[str]:
    """The ids, such as "train::dataset", that an item's references, expressions and macros name."""
    return set(re.findall(r"[@%](\w+(?:::\w+)*)", json.dumps(item, default=str).replace("#", "::")))


def top_level_references_in(item: object) -> set[str]:
    """As `references_in`, with each id cut to its top level, such as "train"."""
    return {reference.split("::")[0] for reference in references_in(item)}


def _components(item: object) -> Iterator[RawConfig]:
    if isinstance(item, dict) and "_target_" in item and "_disabled_" not in item:
        yield item
    if isinstance(item, dict | list):
        for part in item.values() if isinstance(item, dict) else item:
            yield from _components(part)
