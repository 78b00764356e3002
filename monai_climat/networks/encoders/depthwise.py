"""A 3 x 3 x 3 depthwise convolution with a fast backward pass on the CPU."""

from itertools import product
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import FunctionCtx


class DepthwiseConv3d(nn.Conv3d):
    """`nn.Conv3d(channels, channels, 3, stride, padding=1, groups=channels, bias=False)`, with the same results.

    PyTorch's CPU backend has a direct kernel for this forward pass but not for its gradients, which cost ten to a
    hundred times as much, most of all in bfloat16. They are therefore written with the kernels that it does have.
    """

    def __init__(self, channels: int, *, stride: Literal[1, 2] = 1) -> None:
        super().__init__(channels, channels, 3, stride, padding=1, groups=channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        if x.device.type != "cpu" or not torch.is_grad_enabled() or torch.jit.is_tracing():
            return super().forward(x)
        return _Depthwise.apply(x, self.weight, self.stride[0])


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: FunctionCtx, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return F.conv3d(x, weight, stride=stride, padding=1, groups=len(weight))

    @staticmethod
    def backward(ctx: FunctionCtx, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        x, weight = ctx.saved_tensors
        grad = grad.contiguous(memory_format=torch.channels_last_3d)
        for_input, for_weight, _ = ctx.needs_input_grad
        return (
            _input_gradient(x, weight, grad, ctx.stride) if for_input else None,
            _weight_gradient(x, weight, grad, ctx.stride) if for_weight else None,
            None,
        )


def _input_gradient(x: Tensor, weight: Tensor, grad: Tensor, stride: int) -> Tensor:
    """A forward convolution with the mirrored kernel.

    At stride 2, an even voxel was read by the kernel's middle tap and an odd one by its two outer taps, so each of the
    eight combinations has a small kernel of its own.
    """
    mirrored = weight.flip(2, 3, 4).to(grad.dtype)
    if stride == 1:
        return F.conv3d(grad, mirrored, padding=1, groups=len(weight))
    result = torch.empty_like(x, dtype=grad.dtype, memory_format=torch.channels_last_3d)
    grad = F.pad(grad, (0, 1) * 3)
    for d, h, w in product((0, 1), repeat=3):
        voxels = result[..., d::2, h::2, w::2]
        part = F.conv3d(grad, mirrored[..., 1 - d :: 2, 1 - h :: 2, 1 - w :: 2], groups=len(weight))
        voxels.copy_(part[tuple(map(slice, voxels.shape))])
    return result


def _weight_gradient(x: Tensor, weight: Tensor, grad: Tensor, stride: int) -> Tensor:
    """Each of the kernel's three planes is a 2D convolution's gradient, with the slices taken as a batch."""

    def slices(volume: Tensor) -> Tensor:  # [B, C, D, H, W] -> [B * D, C, H, W], channels last
        return volume.movedim(1, -1).to(weight.dtype).flatten(0, 1).contiguous().movedim(-1, 1)

    planes = []
    for offset in (-1, 0, 1):  # output slice d reads input slice d * stride + offset, where there is one
        first = int(offset < 0)
        read = x[:, :, first * stride + offset :: stride][:, :, : grad.shape[2] - first]
        written = grad[:, :, first : first + read.shape[2]]
        planes.append(
            torch.nn.grad.conv2d_weight(
                slices(read), weight[:, :, 0].shape, slices(written), stride, padding=1, groups=len(weight)
            )
        )
    return torch.stack(planes, dim=2)
