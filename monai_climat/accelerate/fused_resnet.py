"""Predicting with a timm ResNet on a CPU, in one call for each convolution."""

import torch
from torch import Tensor, nn

from monai_climat.accelerate.onednn import FusedConvolution, compute_dtype, prepared

PASS_PIXELS = 8 * 256**2  # in one pass, so that a layer's output is still in the processor's cache for the next
PLAIN_LAYERS = (nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.Identity, nn.Sequential)


def features(model: nn.Module, image: Tensor) -> Tensor:
    """A timm model's `forward_features`, fused inside `fixed_weights` where the model and the machine allow."""
    fused = prepared(
        model, image, lambda: FusedResNet(model, compute_dtype(image)) if _is_plain_resnet(model) else None
    )
    return (fused or model.forward_features)(image)


def _is_plain_resnet(model: nn.Module) -> bool:
    """No deep stem, attention, pooled shortcut, or other norm or activation."""
    from timm.layers import DropPath
    from timm.models.resnet import BasicBlock, Bottleneck, ResNet

    if type(model) is not ResNet or type(model.conv1) is not nn.Conv2d:
        return False
    parts = (model.bn1, model.act1, model.layer1, model.layer2, model.layer3, model.layer4)
    plain = (*PLAIN_LAYERS, BasicBlock, Bottleneck, DropPath)
    return all(isinstance(layer, plain) for part in parts for layer in part.modules())


class FusedResNet:
    """A copy of a timm ResNet's weights as they are now, which gives its `forward_features` in evaluation mode."""

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        self.dtype, self.pool = dtype, model.maxpool
        self.stem = FusedConvolution(model.conv1, model.bn1, dtype)
        self.blocks = []
        for block in (*model.layer1, *model.layer2, *model.layer3, *model.layer4):
            numbers = "123" if hasattr(block, "conv3") else "12"
            path = [FusedConvolution(getattr(block, f"conv{n}"), getattr(block, f"bn{n}"), dtype) for n in numbers]
            shrink = block.downsample and FusedConvolution(
                block.downsample[-2], block.downsample[-1], dtype, relu=False
            )
            self.blocks.append((path, shrink))

    def __call__(self, image: Tensor) -> Tensor:
        image = image.to(self.dtype, memory_format=torch.channels_last)
        return torch.cat([self._pass(part) for part in image.split(max(PASS_PIXELS // image.shape[2:].numel(), 1))])

    def _pass(self, image: Tensor) -> Tensor:
        values = self.pool(self.stem(image))
        for (*first, last), shrink in self.blocks:
            shortcut = shrink(values) if shrink else values
            for convolution in first:
                values = convolution(values)
            values = last(values, shortcut)
        return values
