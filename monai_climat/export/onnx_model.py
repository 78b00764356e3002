"""A forecaster as one ONNX graph with all its inputs, checked against PyTorch before it is kept."""

import logging
import warnings
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from monai_climat.errors import UserError
from monai_climat.export.onnx_guide import describe_graph
from monai_climat.files import atomic, write_json

TOLERANCE = 1e-4
OUTPUTS = ("logits", "probabilities")


class _WithProbabilities(nn.Module):
    def __init__(self, network: nn.Module, inferer: Any, names: list[str]) -> None:
        super().__init__()
        self.network, self.inferer, self.names = network, inferer, names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.inferer.averaged(lambda batch: self.network(**batch), dict(zip(self.names, inputs, strict=True)))
        return logits, logits.softmax(-1)


def export_onnx(predictor: Any, output_dir: Path) -> list[Path]:
    """Write model.onnx, with the folds and calibration inside, and model.json, which says how to fill its inputs."""
    if predictor.kind != "forecast":
        raise UserError(f"{predictor.bundle} drafts reports. Only forecasting bundles are exported to ONNX.")
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise UserError("The `onnx` extra is not installed. Run: pip install onnx onnxscript onnxruntime")
    inputs = _example(predictor, rows=3, images=2)
    network = deepcopy(predictor.network).to("cpu", memory_format=torch.contiguous_format)
    model = _WithProbabilities(network, predictor.config["inferer"], list(inputs)).eval()
    graph, guide = output_dir / "model.onnx", output_dir / "model.json"
    with torch.no_grad(), atomic(graph) as partial:
        _convert(model, inputs, partial)
        checks = (_example(predictor, rows=rows, images=images) for rows, images in ((1, 1), (5, 3)))
        if not (difference := max(_difference(model, partial, check) for check in checks)) <= TOLERANCE:
            raise UserError(f"In ONNX Runtime this network's probabilities differ by {difference:.2g}. Use the bundle.")
    write_json(guide, describe_graph(predictor, list(inputs)))
    return [graph, guide]


def _example(predictor: Any, *, rows: int, images: int) -> dict[str, Tensor]:
    """Inputs within the training range, some of them missing. An input that the network does not read is left out."""
    task, network, rng = predictor.spec, predictor.members[0], np.random.default_rng(rows)
    inputs: dict[str, np.ndarray] = {}
    if task.uses_images:
        inputs["image"] = rng.random((images, *network.image_shape), np.float32)
    if network.num_columns:
        columns = [
            rng.integers(len(variable.categories), size=(1, rows))
            if variable.kind == "category"
            else rng.uniform(variable.low, variable.high, (rows, len(variable.columns))).T
            for variable in task.schema.variables
        ]
        values = np.vstack([*columns, rng.random((network.num_columns - sum(map(len, columns)), rows))]).T
        inputs["variables"] = np.where(rng.random(values.shape) < 0.2, np.nan, values).astype(np.float32)
    if task.use_grades:
        inputs["grades"] = rng.integers(-1, task.num_classes, (rows, len(task.num_classes)))
    if task.uses_images:
        inputs["image_index"] = np.where(np.arange(rows) < images, np.arange(rows)[::-1] % images, -1)
    return {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in inputs.items()}


def _convert(model: nn.Module, inputs: dict[str, Tensor], path: Path) -> None:
    shapes = tuple({0: "images" if name == "image" else "rows"} for name in inputs)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=OUTPUTS,
            dynamic_shapes=(shapes,),
            dynamo=True,
            verbose=False,
        )
    # The exporter notes each operation's source lines, and with them this machine's paths.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.model.graph.metadata_props.clear()
    program.save(path, external_data=False)


def _difference(model: nn.Module, path: Path, inputs: dict[str, Tensor]) -> float:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (found,) = session.run(["probabilities"], {name: tensor.numpy() for name, tensor in inputs.items()})
    return float(np.nan_to_num(np.abs(found - model(*inputs.values())[1].numpy()), nan=np.inf).max())
