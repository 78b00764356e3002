"""Module paths and overrides that the manual has shown, and where they are now. Programs that use them keep working."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType

MOVED = {
    "data.cells": "data.tables.cells",
    "data.table": "data.tables.table",
    "data.labels": "data.cohort.labels",
    "data.schema": "data.cohort.schema",
    "data.radiograph": "data.images.radiograph",
    "data.image_profile": "data.images.profile",
    "data.knee_localiser": "data.knees.localiser",
    "data.findings": "data.reports.findings",
    "data.report_text": "data.reports.text",
    "data.rule_labeller": "data.reports.rule_labeller",
    "metrics.forecast_scores": "metrics.forecast.scores",
}

MOVED_SETTINGS = {
    ("columns", "final_grade"): "final_grades",
    ("network_def", "prior"): "transition_model",
    ("network_def", "readout"): "readout",
    ("network_def", "image_rows"): "image_rows",
}


def _forward(module: str, name: str) -> object:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(import_module(f"monai_climat.{module}"), name)


def register_moved_modules() -> None:
    """Make each earlier path importable. The module behind it is imported only when one of its names is used."""
    for old, new in MOVED.items():
        alias = ModuleType(f"monai_climat.{old}")
        vars(alias)["__getattr__"] = partial(_forward, new)
        sys.modules[alias.__name__] = alias
