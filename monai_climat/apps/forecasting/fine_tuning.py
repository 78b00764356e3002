"""What a run takes over from the trained bundle that `start_from` names."""

from monai_climat.apps.bundle_io import read_training_settings
from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.apps.forecasting.settings import ForecastSettings
from monai_climat.apps.given_config import GivenConfig
from monai_climat.errors import UserError

KEPT_ITEMS = ("network_def", "model", "preprocessing")
KEPT_SETTINGS = (
    *("targets", "horizons", "tolerance", "variables", "classes", "merge_kl01", "use_grades"),
    *("final_grades", "final_as_grade"),
    *("network", "image_size", "image_rows", "spatial_dims", "colour"),
)


def refuse_changes(given: GivenConfig[ForecastSettings], init_model: Forecaster) -> None:
    """Fine-tuning keeps the network, the preprocessing and the columns, so an override of them could not act."""
    trained = read_training_settings(init_model.found)
    kept = {*KEPT_SETTINGS, *given.config.references(*KEPT_ITEMS)}
    changed = [name for name in KEPT_ITEMS if given.changes(name)]
    for name in sorted(kept & given.overridden):
        if name in trained and trained[name] != "auto" and getattr(given.settings, name) != trained[name]:
            changed.append(name)
    if changed:
        raise UserError(f"--start_from keeps the trained model's '{changed[0]}', so it cannot change. Leave it out.")


def kept_items(init_model: Forecaster) -> dict[str, object]:
    """The trained model's definition and preprocessing, in place of the config's."""
    definition = init_model.config.raw["network_def"]
    member = definition.get("members", [definition])[0]
    return {
        "network_def": member["network"],
        "model": member | {"network": "@network_def"},
        "preprocessing": init_model.config.raw["preprocessing"],
    }


def kept_settings(settings: ForecastSettings, init_model: Forecaster) -> ForecastSettings:
    """The settings, with what the trained model fixes filled in."""
    model = init_model.members[0]
    channels, *sides = model.image_shape
    definition = init_model.config.raw["network_def"]
    update = {
        "backbone": definition.get("members", [definition])[0]["network"]["backbone"],
        "pretrained": False,
        "frozen": model.network.tokeniser.frozen,
        "spatial_dims": len(sides),
        "colour": channels == 3,
        "image_size": sides[-1],
        "image_rows": sides[0],
    }
    if settings.flip == "auto":
        update["flip"] = init_model.config["inferer"].flip
    return settings.model_copy(update=update)
