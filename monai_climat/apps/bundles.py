"""The bundles that ship with the package."""

from pathlib import Path

from monai_climat.errors import require_choice

NAMES = ("knee_oa", "alzheimer", "chest_report", "trajectory")


def packaged_bundle(name: str) -> Path:
    """A wheel holds the bundles inside the package; a checkout holds them beside it."""
    require_choice("bundle", name, NAMES)
    package = Path(__file__).parents[1]
    return next(folder / name for folder in (package / "bundles", package.parent / "bundles") if folder.is_dir())


def shipped_model(name: str) -> Path:
    """A trained bundle that installs with the package. A checkout holds it in plugins/models."""
    package = Path(__file__).parents[1]
    in_wheel = package / "models"
    return (in_wheel if in_wheel.is_dir() else package.parent / "plugins/models") / name
