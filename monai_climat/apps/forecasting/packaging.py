"""What goes into a trained forecasting bundle."""

from collections.abc import Sequence

from monai_climat.apps.bundle_io import TrainedBundle, data_format
from monai_climat.apps.forecasting.calibration import Calibrated
from monai_climat.apps.forecasting.model_card import model_card
from monai_climat.apps.forecasting.plan import ForecastPlan
from monai_climat.apps.forecasting.spec import ForecastSpec
from monai_climat.apps.images import fit_image_profile
from monai_climat.networks import FoldEnsemble, ForecastModel
from monai_climat.networks.encoders.factory import offline_options

LARGEST_IMAGE_BATCH = 32


def package(plan: ForecastPlan, members: Sequence[ForecastModel], calibrated: Calibrated) -> TrainedBundle:
    spec = plan.spec
    config = plan.config
    init_model = plan.init_model
    definition = config.literal("model")
    definition["network"] |= {"pretrained": False, "backbone_weights": None}
    if options := offline_options(members[0].network.tokeniser.encoder):
        definition["network"]["backbone_options"] = (definition["network"].get("backbone_options") or {}) | options
    network = members[0]
    if len(members) > 1:
        network = FoldEnsemble(members)
        definition = {"_target_": "FoldEnsemble", "members": [definition] * len(members)}

    used = plan.dataset.select(plan.is_usable)
    models = calibrated.target_models
    baselines: dict[str, object] = {}
    for index, model in enumerate(models):
        baselines |= model.plain.to_arrays(f"{index}-")
    batch_size = config["val_batch_size"]
    return TrainedBundle(
        network=network,
        items={
            "network_def": definition,
            "preprocessing": config.literal("preprocessing"),
            "inferer": config.literal("train#inferer"),
            "batch_size": min(batch_size, LARGEST_IMAGE_BATCH) if spec.uses_images else batch_size,
        },
        data_format=_network_data_format(spec, members[0]),
        card=model_card(spec, members, models, people=used.rows["subject"].nunique(), visits=len(used)),
        profile=init_model.profile if init_model else fit_image_profile(plan.dataset.select(plan.split != "test")),
        files={
            "forecast.json": {
                "task": spec.to_dict(),
                "calibrations": [fitted.to_dict() for fitted in calibrated.calibrations],
                "blends": [{"weights": model.weights, "temperatures": model.temperatures} for model in models],
            },
            "baselines.npz": baselines,
        },
    )


def _network_data_format(spec: ForecastSpec, model: ForecastModel) -> dict[str, object]:
    channels, *sides = model.image_shape
    columns = [column for variable in spec.schema.variables for column in variable.columns]
    columns += [f"earlier visits {index + 1}" for index in range(spec.history_columns)]
    colours = (
        ["red", "green", "blue"] if channels == 3 else ["intensity" if spec.uses_images else "not used"] * channels
    )
    targets = spec.schema.targets
    return {
        "inputs": {
            "image": data_format("image", "magnitude", colours, sides, [0, 1]),
            "variables": data_format("tuples", "raw", columns, [], []),
            "grades": data_format("tuples", "labels", targets, [], []) | {"dtype": "int64"},
        },
        "outputs": {"pred": data_format("tuples", "logits", targets, model.network.output_shape[1:], [])},
    }
