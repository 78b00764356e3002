"""The settings that all bundles share, and their types."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt

T = TypeVar("T")
Auto = Literal["auto"]


def _listed(value: object) -> object:
    """One value, "a,b" and "[a, b]" are lists too."""
    if isinstance(value, str):
        return [part.strip().strip("'\"") for part in value.strip().strip("[]").split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _path(value: object) -> object:
    return value if value is None else Path(str(value)).expanduser().absolute()


Listed = Annotated[list[T], BeforeValidator(_listed)]
OptionalPath = Annotated[Path | None, BeforeValidator(_path)]


class Settings(BaseModel):
    """The settings of every command. Their values come from the config, which explains them and holds the defaults.

    Attributes:
        read_ids: top-level ids, beside the settings, that Python reads although no item refers to them.
        cohort_settings: those that describe one cohort, and so are "auto" again in a trained bundle.
        overlay_settings: the settings that choose an overlay, in the order in which they are applied.
        wired_settings: those that act only through a reference in the config, and are refused where there is none.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)
    read_ids: ClassVar[frozenset[str]] = frozenset()
    cohort_settings: ClassVar[tuple[str, ...]] = ()
    overlay_settings: ClassVar[tuple[str, ...]] = ()
    wired_settings: ClassVar[frozenset[str]] = frozenset()

    cohort: OptionalPath
    output_dir: OptionalPath
    cache_dir: OptionalPath = None
    device: str
    precision: Literal["auto", "float32", "bfloat16"]
    batch_size: PositiveInt | Auto


class EvaluationSettings(Settings):
    training_run: OptionalPath = None


class TrainingSettings(Settings):
    overlay_settings: ClassVar[tuple[str, ...]] = ("preset",)

    preset: str
    seed: NonNegativeInt
    max_epochs: PositiveInt | Auto
    learning_rate: PositiveFloat | Auto
    pretrained: bool | Auto
    backbone_weights: OptionalPath = None
    start_from: OptionalPath = None
    tensorboard: bool = False
