"""Experiment tracking: TensorBoard, and MONAI's `--tracking mlflow` with one MLflow run for each fold or stage."""

from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path

from ignite.engine import Engine, Events
from monai.handlers import TensorBoardStatsHandler

from monai_climat.apps.config import Config, RawConfig
from monai_climat.errors import UserError


def with_tracking(raw: RawConfig) -> RawConfig:
    """Rearrange what `--tracking mlflow` added to a config.

    MONAI puts one handler on the trainer, where it would run before validation and log the last epoch's loss, and one
    on the validator. The first becomes the id `tracker`, which `track` attaches, and the second is then not needed.
    """
    if "tracking_uri" not in raw:
        return raw
    _require("mlflow", "--tracking")
    raw = deepcopy(raw)
    if isinstance(raw["tracking_uri"], str):
        raw["tracking_uri"] = raw["tracking_uri"].replace("@output_dir", "str(@output_dir)")
    for section in ("validate", "train"):
        handlers = raw.get(section, {}).get("handlers", [])
        for handler in list(handlers):
            if isinstance(handler, dict) and handler.get("_target_") == "MLFlowHandler":
                handlers.remove(handler)
                raw["tracker"] = handler | {"artifacts": "$str(@output_dir / 'settings.json')"}
    return raw


def track(trainer: Engine, name: str, config: Config, output_dir: Path) -> None:
    """Attach the trackers that were asked for to the trainer of this fold or stage."""
    if "tracker" in config.raw:
        prefix = config["run_name"]
        config.with_values(run_name=f"{prefix} {name}" if prefix else name)["tracker"].attach(trainer)
    if config["tensorboard"]:
        _require("tensorboard", "--tensorboard")
        handler = TensorBoardStatsHandler(log_dir=str(output_dir / "tensorboard" / name), iteration_log=False)
        handler.attach(trainer)
        trainer.add_event_handler(Events.COMPLETED, handler.close)


def _require(package: str, option: str) -> None:
    if find_spec(package) is None:
        raise UserError(
            f"{option} needs a package that is not installed. Run `pip install {package}`, or leave it out."
        )
