"""Predicting with a timm ResNet on a CPU, in one call for each convolution."""

import sys

import torch
from torch import Tensor, nn

from monai_climat.accelerate.onednn import FusedConvolution
from monai_climat.accelerate.winograd import WinogradConvolution

PASS_PIXELS = 8 * 256**2  # in one pass, so that a layer's output is still in the processor's cache for the next
PLAIN_LAYERS = (nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.Identity, nn.Sequential)


def is_plain_resnet(model: nn.Module) -> bool:
    """Whether this is a timm ResNet with no deep stem, attention, pooled shortcut, or other norm or activation."""
    timm = sys.modules.get("timm")  # importing it takes a second, and a network that uses it has done so
    if timm is None or type(model) is not timm.models.ResNet or type(model.conv1) is not nn.Conv2d:
        return False
    parts = (model.bn1, model.act1, model.layer1, model.layer2, model.layer3, model.layer4)
    plain = (*PLAIN_LAYERS, timm.models.resnet.BasicBlock, timm.models.resnet.Bottleneck, timm.layers.DropPath)
    return all(isinstance(layer, plain) for part in parts for layer in part.modules())


class FusedResNet:
    """A copy of a timm ResNet's weights as they are now, which gives its `forward_features` in evaluation mode."""

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.stem = FusedConvolution(model.conv1, model.bn1, dtype)
        self.pool = model.maxpool
        self.early_blocks = [_FusedBlock(block, dtype) for block in (*model.layer1, *model.layer2)]
        self.late_blocks = [_FusedBlock(block, dtype) for block in (*model.layer3, *model.layer4)]

    def __call__(self, image: Tensor) -> Tensor:
        """The early layers have large outputs and take a few images at a time. The late ones have large weights."""
        image = image.to(self.dtype, memory_format=torch.channels_last)
        images_in_a_pass = max(PASS_PIXELS // image.shape[2:].numel(), 1)
        values = torch.cat([self._early_features(part) for part in image.split(images_in_a_pass)])
        for block in self.late_blocks:
            values = block(values)
        return values

    def _early_features(self, image: Tensor) -> Tensor:
        values = self.pool(self.stem(image))
        for block in self.early_blocks:
            values = block(values)
        return values


class _FusedBlock:
    def __init__(self, block: nn.Module, dtype: torch.dtype) -> None:
        pairs = [(block.conv1, block.bn1), (block.conv2, block.bn2)]
        if hasattr(block, "conv3"):
            pairs.append((block.conv3, block.bn3))
        self.convolutions = [
            WinogradConvolution(convolution, norm)
            if dtype == torch.float32 and WinogradConvolution.suits(convolution)
            else FusedConvolution(convolution, norm, dtype)
            for convolution, norm in pairs
        ]
        self.downsample = None
        if block.downsample:
            self.downsample = FusedConvolution(block.downsample[-2], block.downsample[-1], dtype, relu=False)

    def __call__(self, values: Tensor) -> Tensor:
        shortcut = self.downsample(values) if self.downsample else values
        for convolution in self.convolutions[:-1]:
            values = convolution(values)
        return self.convolutions[-1](values, shortcut)
