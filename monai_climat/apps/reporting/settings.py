"""The settings of the chest_report bundle. Its configs explain each."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, JsonValue, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from monai_climat.apps.settings import Auto, EvaluationSettings, Listed, OptionalPath, Settings, TrainingSettings

EncoderOptions = dict[str, JsonValue]


def _has_name(options: EncoderOptions) -> EncoderOptions:
    if not isinstance(options.get("name"), str):
        raise ValueError("a whole mapping, with the encoder's 'name' and its options")
    return options


Encoder = str | Annotated[EncoderOptions, AfterValidator(_has_name)]


class ReportSettings(TrainingSettings):
    read_ids: ClassVar[frozenset[str]] = frozenset({"stages", "decoding", "usual_classifier", "usual_image_size"})
    wired_settings: ClassVar[frozenset[str]] = frozenset(
        {
            *("classifier", "frozen", "locator", "backbone", "equalise", "knowledge", "gating", "adm"),
            *("learning_rate", "classifier_learning_rate", "classifier_weight_decay"),
        }
    )

    findings: Listed[str] | None
    labeller: str
    test_site: Listed[str] | None
    test_fraction: Annotated[float, Field(gt=0, lt=1)]
    folds: Literal[1]

    classifier: Encoder
    frozen: bool | Auto
    augmented_copies: NonNegativeInt | Auto = 0
    locator: Encoder | None
    backbone: Encoder | None
    pretrained: bool
    image_size: PositiveInt | Auto
    equalise: bool | Auto
    classifiers_from: OptionalPath

    knowledge: Literal["rks", "pks", "none"]
    gating: bool
    text_encoder: str | None
    adm: bool
    gid: Literal["frozen", "moving", "none"]
    outline: bool
    finding_weight: PositiveFloat | Auto
    true_gate: bool
    warm_start: bool
    min_count: PositiveInt | Auto

    batch_size: PositiveInt
    classifier_epochs: PositiveInt | Auto
    teacher_epochs: PositiveInt | Auto
    classifier_learning_rate: PositiveFloat | Auto
    classifier_weight_decay: NonNegativeFloat | Auto = "auto"


class ReportEvaluationSettings(EvaluationSettings):
    labeller: str


class InferenceSettings(Settings):
    overlays: bool
