"""Layers for prediction on a CPU, whose weights are laid out once for oneDNN and not again at every call.

They use the kernels that `torch.compile` would choose, without its wait or its need for a compiler. Each holds a copy
of the weights as they were when it was made.
"""

import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)

_prepared: ContextVar[dict[tuple[nn.Module, torch.dtype], Any]] = ContextVar("prepared")


@contextmanager
def fixed_weights() -> Iterator[None]:
    """Promise that no weight changes inside, so that modules can be `prepared` once and reused."""
    token = _prepared.set({})
    try:
        yield
    finally:
        _prepared.reset(token)


def prepared(module: nn.Module, values: Tensor, make: Callable[[], Any]) -> Any:
    """What `make` gave for this module inside `fixed_weights`; None wherever the module has to run as it is."""
    known = _prepared.get(None)
    if known is None or module.training or torch.is_grad_enabled() or not has_kernels(values):
        return None
    if (key := (module, compute_dtype(values))) not in known:
        known[key] = make()
    return known[key]


def compute_dtype(values: Tensor) -> torch.dtype:
    """What a product with these values is computed in, here and now."""
    kind = values.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else values.dtype


def has_kernels(values: Tensor) -> bool:
    backend, dtype = torch.backends.mkldnn, compute_dtype(values)
    if not (values.is_cpu and backend.is_available() and backend.enabled and platform.machine() in ("x86_64", "AMD64")):
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


class FusedConvolution:
    """relu(norm(convolution(x)) + shortcut) in one call, the norm folded into the weights. It overwrites `shortcut`."""

    def __init__(self, convolution: nn.Module, norm: nn.Module, dtype: torch.dtype, *, relu: bool = True) -> None:
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        self.activation = "relu" if relu else "none"
        self.geometry = convolution.padding, convolution.stride, convolution.dilation, convolution.groups
        self.weight = (convolution.weight * scale[:, None, None, None]).to(dtype)
        self.bias = norm.bias - norm.running_mean * scale

    def __call__(self, values: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if not self.weight.is_mkldnn:  # the best layout depends on the input's shape
            self.weight = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *self.geometry, values.shape)
        if shortcut is None:
            return torch.ops.mkldnn._convolution_pointwise(
                values, self.weight, self.bias, *self.geometry, self.activation, [], ""
            )
        arguments = values, self.weight, self.bias.to(values.dtype), *self.geometry
        return torch.ops.mkldnn._convolution_pointwise_.binary(shortcut, *arguments, "add", None, "relu", [], None)


class PackedLinear:
    """A bfloat16 linear layer for about `rows` rows a call."""

    def __init__(self, linear: nn.Linear, rows: int) -> None:
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.bfloat16(), rows)
        self.bias = None if linear.bias is None else linear.bias.bfloat16()

    def __call__(self, values: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(values.bfloat16(), self.weight, self.bias, "none", [], "")


def with_packed_linears(network: Network, rows: int) -> Network:
    """A twin that can only be called, without dropout. It shares the network's other parameters."""
    packed: dict[int, Any] = {id(m): PackedLinear(m, rows) for m in network.modules() if type(m) is nn.Linear}
    packed |= {id(layer): lambda values: values for layer in network.modules() if isinstance(layer, nn.Dropout)}
    return deepcopy(network, {id(parameter): parameter for parameter in network.parameters()} | packed)
