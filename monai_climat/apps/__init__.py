"""What the bundles and commands call. docs/architecture.md follows a row and a setting through these modules."""

from importlib import import_module


def __getattr__(name: str) -> object:
    """Format 1 configs reach these three modules as attributes."""
    if name in ("forecasting", "reporting"):
        return import_module(f"{__name__}.{name}")
    if name == "properties":
        return import_module(f"{__name__}.migration")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
