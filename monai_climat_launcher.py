"""Starts the `monai-climat` command. Imported from here, the package leaves MONAI to the commands that need it."""

from monai_climat.cli import main

__all__ = ["main"]
