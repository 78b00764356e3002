"""The report task. `task.py` joins these modules."""

from importlib import import_module


def __getattr__(name: str) -> object:
    if name in ("train", "evaluate", "infer"):  # named in format 1 configs
        return getattr(import_module("monai_climat.apps.migration"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
