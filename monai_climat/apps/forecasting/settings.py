"""The settings of the forecasting bundles. Their train.yaml explains each."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from monai_climat.apps.settings import Auto, EvaluationSettings, Listed, OptionalPath, Settings, TrainingSettings

Share = Annotated[float, Field(ge=0, lt=1)]


class ForecastSettings(TrainingSettings):
    read_ids: ClassVar[frozenset[str]] = frozenset({"columns", "usual_horizons", "prepared_size"})
    cohort_settings: ClassVar[tuple[str, ...]] = ("oai",)
    overlay_settings: ClassVar[tuple[str, ...]] = ("network", "loss", "preset")
    wired_settings: ClassVar[frozenset[str]] = frozenset(
        {
            *("learning_rate", "backbone_lr_multiplier", "weight_decay", "max_epochs", "patience", "score_start"),
            *("image_width", "context_width", "mlp_width", "dropout", "drop_path", "readout", "transition_model"),
            *("consistency", "diagnosis_weight", "image_dropout", "flip", "invert", "mirror_right", "knee_span"),
            *("backbone_weights", "accumulation_steps", "colour"),
        }
    )

    targets: Listed[str] | None
    horizons: Auto | Listed[PositiveFloat]
    tolerance: NonNegativeFloat
    variables: Literal["all", "none", "auto"] | None | Listed[str]
    classes: dict[str, Listed[str]] | Listed[str] | None
    merge_kl01: bool = False
    final_grades: dict[str, Listed[str]] | None | Listed[str] = None
    final_as_grade: bool = False
    oai: bool | Auto = "auto"
    use_grades: bool
    skip_top_grade: bool
    score_first_visits: bool

    test_site: None | Listed[str]
    test_fraction: Share
    folds: PositiveInt | Auto
    coverage: Annotated[float, Field(gt=0, lt=1)]
    temperature: bool
    blend: bool = True
    subgroups: None | Listed[str] = None

    spatial_dims: Literal[2, 3] | Auto
    colour: bool | Auto = False
    image_size: PositiveInt | Auto
    image_rows: PositiveInt | Auto | None = None
    mirror_right: bool = False
    knee_span: PositiveFloat | Auto | None = None
    flip: bool | Auto
    invert: Share | Auto

    network: str
    backbone: str | dict[str, Any] | None
    grader: Auto | OptionalPath = None
    frozen: bool | Auto
    drop_path: Share | Auto
    image_width: PositiveInt | Auto | None
    context_width: PositiveInt | Auto
    mlp_width: PositiveInt | Auto
    dropout: Share | Auto
    transition_model: bool
    readout: bool | Auto

    loss: str
    consistency: NonNegativeFloat | Auto
    diagnosis_weight: NonNegativeFloat | Auto
    image_dropout: Share | Auto
    accumulation_steps: PositiveInt | Auto
    backbone_lr_multiplier: NonNegativeFloat | Auto
    weight_decay: NonNegativeFloat | Auto
    patience: NonNegativeInt | Auto | None
    score_start: bool | Auto


class ForecastEvaluationSettings(EvaluationSettings):
    subgroups: None | Listed[str] = None


class InferenceSettings(Settings):
    horizons: None | Listed[float] = None
    pages: bool
