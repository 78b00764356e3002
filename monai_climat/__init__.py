"""Disease trajectory forecasting and chest X-ray report drafting for MONAI.

Research software, not a medical device.
"""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from monai_climat.moved import register_moved_modules

__version__ = "0.1.0"
__all__ = ["load"]

COMPONENT_PACKAGES = ("networks", "losses", "metrics", "transforms", "inferers", "handlers", "engines")


def register_components() -> None:
    """Import every public component, which is all that MONAI needs to resolve its short `_target_` name."""
    for name in COMPONENT_PACKAGES:
        package = import_module(f"{__name__}.{name}")
        for component in getattr(package, "__all__", ()):
            getattr(package, component)


def load(bundle: str | Path, *, device: str = "auto", precision: str = "auto") -> Any:
    """Open a trained bundle, or the run folder that holds one, as a predictor for a table or one case."""
    return import_module(f"{__name__}.apps.predictors").load(bundle, device=device, precision=precision)


def __getattr__(name: str) -> Any:
    if name in (*COMPONENT_PACKAGES, "apps"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


register_moved_modules()

# Importing MONAI takes seconds, which the command line spends only in the commands that need it.
if Path(sys.argv[0]).stem != "monai-climat" and sys.orig_argv[1:3] != ["-m", __name__]:
    register_components()
