"""The settings of the chest_report bundle. Its configs explain each."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from monai_climat.apps.settings import Auto, Listed, OptionalPath, Settings, TrainingSettings

Encoder = str | dict[str, Any] | None


class ReportSettings(TrainingSettings):
    labeller: str
    test_site: Listed[str] | None
    test_fraction: Annotated[float, Field(gt=0, lt=1)]
    folds: Literal[1]
    classifier: str | dict[str, Any]
    locator: Encoder
    backbone: Encoder
    image_size: PositiveInt | Auto
    classifiers_from: OptionalPath
    knowledge: Literal["rks", "pks", "none"]
    gating: bool
    text_encoder: str | None
    adm: bool
    gid: Literal["frozen", "moving", "none"]
    outline: bool | Auto
    true_gate: bool | Auto
    warm_start: bool | Auto
    min_count: PositiveInt | Auto
    classifier_epochs: PositiveInt | Auto
    teacher_epochs: PositiveInt | Auto
    classifier_learning_rate: PositiveFloat | Auto


class EvaluationSettings(Settings):
    labeller: str
    training_run: OptionalPath


class InferenceSettings(Settings):
    overlays: bool
