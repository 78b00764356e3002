"""Reading and writing tensors: atomically, strictly, and without unpickling code."""

import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from monai_climat.errors import UserError
from monai_climat.files import atomic


def save_tensors(value: Any, path: str | Path) -> None:
    buffer = io.BytesIO()  # torch's own file writer reports a full disk as an unreadable internal error
    torch.save(value, buffer)
    with atomic(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_tensors(path: str | Path) -> Any:
    if not Path(path).is_file():
        raise UserError(f"The weights file {path} does not exist. Correct the path, or copy the whole bundle again.")
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, KeyError, IndexError) as error:
        raise UserError(f"{path} is damaged or holds more than tensors. Copy or download it again.") from error


def load_weights(network: nn.Module, path: str | Path) -> None:
    """Load a flat state dict; every name and shape must match."""
    load_state(network, load_tensors(path), path)


def load_state(network: nn.Module, state: Mapping[str, Tensor], path: str | Path) -> None:
    """As `load_weights`, for a state dict that was already read from `path`."""
    try:
        network.load_state_dict(state, strict=True)
    except (RuntimeError, TypeError) as error:
        detail = " ".join(str(error).split())[:300]
        raise UserError(
            f"{path} does not fit this network ({detail}). Use the settings it was trained with."
        ) from error
