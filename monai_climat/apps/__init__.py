"""What the bundles and commands call. docs/architecture.md follows a row and a setting through these modules."""

from importlib import import_module


def __getattr__(name: str) -> object:
    if name == "properties":  # named in format 1 configs
        return import_module("monai_climat.apps.migration")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
