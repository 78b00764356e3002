"""Finding what plugins offer. The built-ins arrive through the same entry point as everyone else's."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

import pluggy

from monai_climat import hookspecs
from monai_climat.errors import UserError, require_choice

BUILTIN = "builtin"
KINDS = ("importer", "check", "encoder", "labeller", "metric", "exporter", "model")


@dataclass
class Registry:
    """For each kind and name, the plugin that offers it and the offer; and what went wrong while loading."""

    offers: dict[str, dict[str, tuple[str, Any]]] = field(default_factory=lambda: {kind: {} for kind in KINDS})
    problems: list[str] = field(default_factory=list)

    def add(self, plugin: str, module: object) -> None:
        manager = pluggy.PluginManager("monai_climat")
        manager.add_hookspecs(hookspecs)
        manager.register(module)
        manager.check_pending()
        found = {kind: [dict(offer) for offer in getattr(manager.hook, f"climat_{kind}s")()] for kind in KINDS}
        offered = [(kind, *item) for kind, offers in found.items() for offer in offers for item in offer.items()]
        if not offered or not all(isinstance(name, str) for _, name, _ in offered):
            raise TypeError("it must offer something under a text name, from a function marked with @hookimpl")
        for kind, name, thing in offered:
            if name in self.offers[kind]:
                owner, _ = self.offers[kind][name]
                self.problems.append(
                    f"The plugins '{owner}' and '{plugin}' both offer the {kind} '{name}'; "
                    f"that of '{owner}' is used. Rename or uninstall one."
                )
            self.offers[kind].setdefault(name, (plugin, thing))


@cache
def registry() -> Registry:
    """Load every installed plugin once, the built-ins first. A broken plugin is named and leaves the rest working."""
    found = Registry()
    for point in sorted(entry_points(group="monai_climat"), key=lambda point: (point.name != BUILTIN, point.name)):
        try:
            found.add(point.name, point.load())
        except (Exception, SystemExit) as error:
            found.problems.append(f"The plugin '{point.name}' is broken and was left out: {error!r}")
    for problem in found.problems:
        warnings.warn(problem, stacklevel=2)
    return found


def names(kind: str) -> list[str]:
    return list(registry().offers[kind])


def get(kind: str, name: str) -> Any:
    """The thing of this kind and name. An unknown name lists the choices."""
    require_choice(kind, name, names(kind))
    plugin, thing = registry().offers[kind][name]
    try:
        return resolve_name(thing) if isinstance(thing, str) else thing
    except Exception as error:
        if plugin == BUILTIN:
            raise
        raise UserError(f"The {kind} '{name}' of the plugin '{plugin}' cannot be loaded: {error!r}") from error


def unloadable() -> Iterator[str]:
    """A message for each offer of an outside plugin that names something which cannot be imported."""
    for kind, offers in registry().offers.items():
        for name in (name for name, (plugin, _) in offers.items() if plugin != BUILTIN):
            try:
                get(kind, name)
            except UserError as error:
                yield str(error)
