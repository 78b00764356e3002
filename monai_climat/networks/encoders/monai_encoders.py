"""Encoders that are made of MONAI's networks and blocks, in 2D and 3D."""

from monai.networks import nets
from monai.networks.blocks import Convolution
from torch import Tensor, nn

from monai_climat.errors import UserError, suggest

MONAI_BACKBONES = ("resnet10", "resnet18", "resnet34", "resnet50", "resnet101", "densenet121", "densenet169")


class TinyEncoder(nn.Sequential):
    """Four convolutions that reduce each side eightfold. It is for demos and tests, and has no pretrained weights."""

    out_channels = 64

    def __init__(self, spatial_dims: int = 2, in_channels: int = 1, pretrained: bool = False) -> None:
        super().__init__()
        for channels, stride in [(16, 2), (32, 2), (64, 2), (self.out_channels, 1)]:
            self.append(Convolution(spatial_dims, in_channels, channels, stride, act="relu", norm="batch", bias=False))
            in_channels = channels


class MonaiEncoder(nn.Module):
    """A MONAI ResNet (MedicalNet weights in 3D) or DenseNet (ImageNet weights in 2D) without its classifier."""

    def __init__(self, name: str, *, spatial_dims: int, in_channels: int, pretrained: bool) -> None:
        super().__init__()
        if name not in MONAI_BACKBONES:
            raise UserError(f"Unknown MONAI backbone '{name}'. {suggest(name, MONAI_BACKBONES)}")
        is_resnet = name.startswith("resnet")
        if pretrained and spatial_dims != (3 if is_resnet else 2):
            raise UserError(f"MONAI has no {spatial_dims}D weights for {name}. Pass --pretrained false.")
        if is_resnet:
            self.model = nets.ResNetFeatures(name, pretrained, spatial_dims, in_channels)
            self.out_channels = self.model.in_planes
        else:
            densenet = getattr(nets, name)(
                spatial_dims=spatial_dims, in_channels=in_channels, out_channels=1, pretrained=pretrained
            )
            self.model = nn.Sequential(densenet.features, nn.ReLU())
            self.out_channels = densenet.class_layers.out.in_features

    def forward(self, image: Tensor) -> Tensor:
        features = self.model(image)
        return features[-1] if isinstance(features, list) else features
