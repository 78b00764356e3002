"""A network as one ONNX graph, checked against PyTorch before it is kept."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from monai_climat.errors import UserError
from monai_climat.files import atomic

TOLERANCE = 1e-4
OUTPUTS = ("logits", "probabilities")

Inputs = Mapping[str, Tensor]


def write_onnx(model: nn.Module, examples: Sequence[Inputs], path: Path) -> None:
    """Export a model from its inputs, in order, to logits and probabilities. Each input's first axis stays free.

    The first example is traced. The others, which should have other batch sizes, are run in ONNX Runtime.
    """
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise UserError("The `onnx` extra is not installed. Run: pip install onnx onnxscript onnxruntime")
    with torch.no_grad(), atomic(path) as partial:
        _convert(model, examples[0], partial)
        difference = max(_difference(model, partial, example) for example in examples[1:])
        if difference > TOLERANCE:
            raise UserError(f"In ONNX Runtime this network's probabilities differ by {difference:.2g}. Use the bundle.")


def _convert(model: nn.Module, inputs: Inputs, path: Path) -> None:
    free_axes = tuple({0: "images" if name == "image" else "rows"} for name in inputs)
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                model,
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=OUTPUTS,
                dynamic_shapes=(free_axes,),
                dynamo=True,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    # The exporter notes each operation's source lines, and with them this machine's paths.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.model.graph.metadata_props.clear()
    program.save(path, external_data=False)


def _difference(model: nn.Module, path: Path, inputs: Inputs) -> float:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (found,) = session.run(["probabilities"], {name: tensor.numpy() for name, tensor in inputs.items()})
    _, expected = model(*inputs.values())
    return float(np.nan_to_num(np.abs(found - expected.numpy()), nan=np.inf).max())
