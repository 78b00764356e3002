"""What a plugin can add.

Each hook returns a mapping from a name to the thing, or to a "module:attribute" text that is imported on first use.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("monai_climat")
hookimpl = pluggy.HookimplMarker("monai_climat")


@hookspec
def climat_importers() -> Mapping[str, Any]:
    """`importer(source: Path, output_dir: Path, **options) -> Imported`, for `monai-climat import`."""
    raise NotImplementedError


@hookspec
def climat_checks() -> Mapping[str, Any]:
    """`check(cohort: Cohort) -> Iterable[Problem]`, run by `monai-climat check` and before training."""
    raise NotImplementedError


@hookspec
def climat_encoders() -> Mapping[str, Any]:
    """`encoder(spatial_dims: int, in_channels: int, pretrained: bool) -> Module`, for the `backbone` setting.

    The module maps images to a grid of features, channels first, and has the attribute `out_channels`.
    """
    raise NotImplementedError


@hookspec
def climat_labellers() -> Mapping[str, Any]:
    """`make(**options) -> labeller`, where `labeller(reports)` gives a reports x 14 array of findings."""
    raise NotImplementedError


@hookspec
def climat_metrics() -> Mapping[str, Any]:
    """`metric(predictions: DataFrame) -> Mapping[str, float]`, added to metrics.json. Empty where it does not apply."""
    raise NotImplementedError


@hookspec
def climat_models() -> Mapping[str, Path]:
    """The folder of a trained bundle, whose name then serves wherever a bundle's path does."""
    raise NotImplementedError


@hookspec
def climat_exporters() -> Mapping[str, Any]:
    """`exporter(predictor, output_dir: Path, **options) -> list[Path]`, for `monai-climat export`.

    `predictor` is what `monai_climat.load` returns. The result lists the files written.
    """
    raise NotImplementedError
