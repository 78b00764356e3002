"""Switch a network to its fast paths while it predicts."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from monai_climat.accelerate.fused_resnet import FusedResNet, is_plain_resnet
from monai_climat.accelerate.onednn import PackedLinear, compute_dtype, has_kernels

LEAST_PRODUCTS = 50_000_000  # in a float32 linear layer's first call, for packing its weights to pay

Function = Callable[[Tensor], Tensor]


@contextmanager
def accelerated(network: nn.Module) -> Iterator[None]:
    """Predict faster on a CPU, with the same results up to rounding. No weight may change inside the block.

    A plain timm ResNet runs as fused convolutions, in float32 by Winograd's method, and linear layers use packed
    weights. The network's own code runs in training mode, with gradients, on a GPU, and where torch lacks the
    kernels. Forward hooks on the layers inside a fused ResNet are not called.

    Args:
        network: any module. It is left as it was when the block ends.

    Example:
        >>> network = nn.Linear(4, 2).eval()
        >>> with torch.no_grad(), accelerated(network):
        ...     network(torch.rand(3, 4)).shape
        torch.Size([3, 2])
    """
    with ExitStack() as stack:
        for module in network.modules():
            if is_plain_resnet(module):
                stack.enter_context(_replaced(module, "forward_features", _fuse))
            elif type(module) is nn.Linear:
                stack.enter_context(_replaced(module, "forward", _pack))
        yield


def _fuse(resnet: nn.Module, image: Tensor) -> Function:
    return FusedResNet(resnet, compute_dtype(image))


def _pack(linear: nn.Module, values: Tensor) -> Function | None:
    dtype = compute_dtype(values)
    if dtype == torch.float32 and values.numel() * linear.out_features < LEAST_PRODUCTS:
        return None
    return PackedLinear(linear.weight, linear.bias, values.shape[:-1].numel(), dtype)


@contextmanager
def _replaced(module: nn.Module, name: str, make: Callable[[nn.Module, Tensor], Function | None]) -> Iterator[None]:
    """Send a method's calls to what `make` builds from the first input of each precision, wherever that is safe."""
    if name in vars(module):  # an enclosing block, or another thread's, has replaced it
        yield
        return
    plain = getattr(module, name)
    fast: dict[torch.dtype, Function] = {}

    def dispatch(values: Tensor) -> Tensor:
        if module.training or torch.is_grad_enabled() or not has_kernels(values):
            return plain(values)
        dtype = compute_dtype(values)
        if dtype not in fast:
            fast[dtype] = make(module, values) or plain
        return fast[dtype](values)

    setattr(module, name, dispatch)
    try:
        yield
    finally:
        vars(module).pop(name, None)
