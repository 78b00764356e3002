"""CUDA tensors that have a shape, a device and a dtype but no values, under CUDA's autocast. No GPU is needed.

Mixing devices or dtypes fails as it would on a GPU, and so does reading a value, which would make a GPU wait. Autograd
needs a driver, so only forward passes can run.
"""

from contextlib import contextmanager
from unittest import mock

import torch
from torch._subclasses import FakeTensorMode


@contextmanager
def fake_cuda():
    with (
        mock.patch("torch.cuda.amp.common.amp_definitely_not_available", return_value=False),
        mock.patch("torch.cuda.is_bf16_supported", return_value=True),
        mock.patch("torch.Generator", return_value=mock.Mock(manual_seed=lambda seed: None)),
        FakeTensorMode(allow_non_fake_inputs=True),
        torch.autocast("cuda", torch.bfloat16),
    ):
        yield


def on_cuda(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")


def move_to_cuda(network):
    """As `network.cuda()`: a tensor that is neither a parameter nor a buffer stays behind."""
    for module in network.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            setattr(module, name, torch.nn.Parameter(on_cuda(parameter), parameter.requires_grad))
        for name, buffer in list(module.named_buffers(recurse=False)):
            setattr(module, name, on_cuda(buffer))
    return network
