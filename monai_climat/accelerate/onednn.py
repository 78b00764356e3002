"""Layers for prediction on a CPU, whose weights are laid out once for oneDNN and not again at every call.

They use the kernels that `torch.compile` would choose, without its wait or its need for a compiler. Those operators are
private to torch, so ask `has_kernels` first: it tries them once against the public ones. Each layer holds a copy of the
weights as they were when it was made.
"""

import platform
from copy import deepcopy
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)
FEWEST_PACKED_WEIGHTS = 100_000  # a smaller layer is as fast unpacked, in float32


def compute_dtype(values: Tensor) -> torch.dtype:
    """What a product with these values is computed in, here and now."""
    kind = values.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else values.dtype


def has_kernels(values: Tensor) -> bool:
    """Whether this module's layers can be used on these values."""
    return values.is_cpu and torch.backends.mkldnn.enabled and _kernels_work(compute_dtype(values))


@cache
def _kernels_work(dtype: torch.dtype) -> bool:
    if dtype not in (torch.float32, torch.bfloat16) or platform.machine() not in ("x86_64", "AMD64"):
        return False
    with torch.no_grad(), torch.random.fork_rng([]), torch.autocast("cpu", enabled=False):
        image = torch.rand(2, 16, 4, 4).contiguous(memory_format=torch.channels_last)
        convolution = nn.Conv2d(16, 16, 3, padding=1, bias=False)
        norm = nn.BatchNorm2d(16).eval()
        linear = nn.Linear(4, 4)
        try:
            fused = FusedConvolution(convolution, norm, dtype)
            pairs = [
                (fused(image.to(dtype)), convolution(image).relu()),
                (fused(image.to(dtype), image.to(dtype, copy=True)), (convolution(image) + image).relu()),
                (PackedLinear(linear.weight, linear.bias, 128, dtype)(image), linear(image)),
            ]
            return all(torch.allclose(fast.float(), plain, atol=0.05) for fast, plain in pairs)
        except (AttributeError, RuntimeError, TypeError):  # an operator is gone, has changed, or needs another CPU
            return False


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
    """A linear layer for about `rows` rows a call."""

    def __init__(self, weight: Tensor, bias: Tensor | None, rows: int, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), rows)
        self.bias = None if bias is None else bias.to(dtype)

    def __call__(self, values: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(values.to(self.dtype), self.weight, self.bias, "none", [], "")


def with_packed_linears(network: Network, rows: int, dtype: torch.dtype) -> Network:
    """A copy that can only be called, with packed linear layers and no dropout. It shares the rest."""
    replacements: dict[int, object] = {id(parameter): parameter for parameter in network.parameters()}
    for layer in network.modules():
        if type(layer) is nn.Linear and (dtype != torch.float32 or layer.weight.numel() >= FEWEST_PACKED_WEIGHTS):
            replacements[id(layer)] = PackedLinear(layer.weight, layer.bias, rows, dtype)
        elif isinstance(layer, nn.Dropout):
            replacements[id(layer)] = lambda values: values
    return deepcopy(network, replacements)
