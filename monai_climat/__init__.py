"""Disease trajectory forecasting and chest X-ray report drafting for MONAI.

Research software, not a medical device.
"""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from monai_climat.moved import register_moved_modules

if TYPE_CHECKING:
    from monai_climat.apps.commands import BundleCommands
    from monai_climat.apps.predictor import Predictor

__version__ = "0.2.0"
__all__ = ["load", "workflow"]

COMPONENT_PACKAGES = ("networks", "losses", "metrics", "transforms", "inferers", "handlers", "engines")


def register_components() -> None:
    """Import every public component, which is all that MONAI needs to resolve its short `_target_` name."""
    for name in COMPONENT_PACKAGES:
        package = import_module(f"{__name__}.{name}")
        for component in getattr(package, "__all__", ()):
            getattr(package, component)


def load(bundle: str | Path, *, device: str = "auto", precision: str = "auto") -> "Predictor":
    """Open a trained bundle, or the run folder that holds one, as a predictor for a table or one case.

    Args:
        bundle: the folder, or the name of an installed model such as "knee_kl".
        device: "auto", "cpu", "cuda" or "cuda:N".
        precision: "auto", "float32" or "bfloat16".

    Example:
        >>> monai_climat.load("RUN/bundle").predict({"grade": 1, "age": 67})  # doctest: +SKIP
    """
    from monai_climat.apps.task import load_predictor

    return load_predictor(bundle, device=device, precision=precision)


def workflow(task: str) -> "BundleCommands":
    """The one entry point that a bundle's configs name. See `BundleCommands`.

    Args:
        task: "forecast" or "report".
    """
    from monai_climat.apps.commands import BundleCommands

    return BundleCommands(task)


def __getattr__(name: str) -> ModuleType:
    if name in (*COMPONENT_PACKAGES, "apps"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


register_moved_modules()

# Importing the components takes seconds, which the `monai-climat` command spends only where it needs them.
if "monai_climat_launcher" not in sys.modules:
    register_components()
