"""A forecaster as an ONNX graph with all its inputs, and a guide to filling them."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from monai_climat import __version__
from monai_climat.apps.forecasting.model_card import describe_blend
from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.apps.forecasting.spec import ForecastSpec
from monai_climat.apps.predictor import Predictor
from monai_climat.apps.run_folder import say
from monai_climat.errors import UserError
from monai_climat.export.onnx_model import write_onnx
from monai_climat.files import write_json
from monai_climat.inferers import ForecastInferer

NETWORK_ONLY = (
    "The graph holds the network alone. This bundle's forecasts also rest on other models, which model.json lists, so "
    "they differ from the graph's. To export the whole forecast of the grades, train with --blend false."
)
HISTORY_NOTE = (
    " The columns marked history summarise the person's earlier visits. Give 0 where there are none, or where "
    "today's value is missing. Grades count as class indices."
)
HISTORY_OF_TIMES = ("ln(1 + years since the first visit)", "ln(1 + number of earlier visits)")
HISTORY_OF_TARGETS = (
    "previous {} - today's",
    "mean earlier {} - today's",
    "highest earlier {} - today's",
    "ln(1 + years since {} took today's grade)",
)


class _WithProbabilities(nn.Module):
    def __init__(self, network: nn.Module, inferer: ForecastInferer, names: list[str]) -> None:
        super().__init__()
        self.network = network
        self.inferer = inferer
        self.names = names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.inferer.averaged(lambda batch: self.network(**batch), dict(zip(self.names, inputs, strict=True)))
        return logits, logits.softmax(-1)


def export_onnx(predictor: Predictor, output_dir: Path) -> list[Path]:
    """Write model.onnx, with the folds and calibration inside, and model.json, which says how to fill its inputs."""
    if not isinstance(predictor, Forecaster):
        raise UserError(f"{predictor.bundle} drafts reports. Only forecasting bundles are exported to ONNX.")
    examples = [_example(predictor, rows, images) for rows, images in ((3, 2), (1, 1), (5, 3))]
    names = list(examples[0])
    network = deepcopy(predictor.network).to("cpu", memory_format=torch.contiguous_format)
    model = _WithProbabilities(network, predictor.config["inferer"], names).eval()
    write_onnx(model, examples, output_dir / "model.onnx")
    if describe_blend(predictor.spec, predictor.target_models):
        say(NETWORK_ONLY)
    write_json(output_dir / "model.json", _guide(predictor, names))
    return [output_dir / "model.onnx", output_dir / "model.json"]


def _example(forecaster: Forecaster, rows: int, images: int) -> dict[str, Tensor]:
    """Inputs within the training range, some of them missing. An input that the network does not read is left out."""
    spec = forecaster.spec
    model = forecaster.members[0]
    rng = np.random.default_rng(rows)
    inputs: dict[str, np.ndarray] = {}
    if spec.uses_images:
        inputs["image"] = rng.random((images, *model.image_shape), np.float32)
    if model.num_columns:
        columns = [
            rng.integers(len(variable.categories), size=(rows, 1))
            if variable.kind == "category"
            else rng.uniform(variable.low, variable.high, (rows, len(variable.columns)))
            for variable in spec.schema.variables
        ]
        values = np.hstack([*columns, rng.random((rows, spec.history_columns))])
        inputs["variables"] = np.where(rng.random(values.shape) < 0.2, np.nan, values).astype(np.float32)
    if spec.use_grades:
        inputs["grades"] = rng.integers(-1, spec.network_classes, (rows, len(spec.num_classes)))
    if spec.uses_images:
        inputs["image_index"] = np.where(np.arange(rows) < images, np.arange(rows)[::-1] % images, -1)
    return {name: torch.from_numpy(array) for name, array in inputs.items()}


def _guide(forecaster: Forecaster, names: list[str]) -> dict[str, object]:
    """The content of model.json, for a graph with these inputs."""
    spec = forecaster.spec
    model = forecaster.members[0]
    inputs = {
        "image": {
            "dtype": "float32",
            "shape": ["images", *model.image_shape],
            "fill": "The `image` that this preprocessing gives for a case, cropped around its centre. In 2D, round it "
            "to a multiple of 1/255. Give at least one image; if no row has any, give one of zeros.",
            "preprocessing": forecaster.config.literal("preprocessing"),
        },
        "variables": {
            "dtype": "float32",
            "shape": ["rows", model.num_columns],
            "fill": "Numbers in the training table's units, and categories as their position in the list, from 0. "
            "NaN is missing." + (HISTORY_NOTE if spec.use_grades else ""),
            "columns": _columns(spec),
        },
        "grades": {
            "dtype": "int64",
            "shape": ["rows", len(spec.num_classes)],
            "fill": "For each target, the position of today's grade among its classes, or -1 to hide it. "
            "Read horizon 0 only from a row whose grades are all hidden.",
            "merged": spec.schema.merge,
        },
        "image_index": {
            "dtype": "int64",
            "shape": ["rows"],
            "fill": "The position of each row's image in `image`"
            + (". This model needs an image for every row." if spec.needs_image else ", or -1 for a row without one."),
        },
    }
    return {
        "notice": "Research software, not a medical device. The graph does not check its inputs as the bundle does.",
        "monai_climat_version": __version__,
        "made_up_training_data": spec.made_up,
        "inputs": {name: inputs[name] for name in names},
        "outputs": {
            "probabilities": "Calibrated, [rows, targets, horizons, classes]; 0 beyond a target's own classes.",
            "logits": "Their logarithms, up to a constant.",
        },
        "targets": [
            {"name": target, "classes": spec.schema.classes[target][:count]}
            for target, count in zip(spec.schema.targets, spec.network_classes, strict=True)
        ],
        "not_in_the_graph": describe_blend(spec, forecaster.target_models),
        "horizons": [0, *spec.horizons],
    }


def _columns(spec: ForecastSpec) -> list[dict[str, object]]:
    columns: list[dict[str, object]] = []
    for variable in spec.schema.variables:
        if variable.kind == "category":
            columns.append({"name": variable.name, "categories": variable.categories})
        else:
            ranges = zip(variable.columns, variable.low, variable.high, strict=True)
            columns += [{"name": name, "training_range": [low, high]} for name, low, high in ranges]
    if not spec.use_grades:
        return columns
    history = [
        *HISTORY_OF_TIMES,
        *(formula.format(target) for formula in HISTORY_OF_TARGETS for target in spec.schema.targets),
        *(f"mean earlier {column['name']} - today's" for column in columns if "training_range" in column),
    ]
    return columns + [{"name": name, "history": True} for name in history]
