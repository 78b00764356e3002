"""Image encoders: a timm, MONAI or plugin backbone that turns images into a grid of features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from monai.networks import nets
from monai.networks.blocks import Convolution
from torch import Tensor, nn

from monai_climat import plugins
from monai_climat.errors import UserError, suggest
from monai_climat.networks.weights import load_weights

MONAI_PREFIX = "monai/"
MONAI_BACKBONES = ("resnet10", "resnet18", "resnet34", "resnet50", "resnet101", "densenet121", "densenet169")


class TinyEncoder(nn.Sequential):
    """Four convolutions that reduce each side eightfold. For demos and tests; it has no pretrained weights."""

    out_channels = 64

    def __init__(self, spatial_dims: int = 2, in_channels: int = 1, pretrained: bool = False) -> None:
        layers = [(in_channels, 16, 2), (16, 32, 2), (32, 64, 2), (64, self.out_channels, 1)]
        super().__init__(
            *(Convolution(spatial_dims, a, b, stride, act="relu", norm="batch", bias=False) for a, b, stride in layers)
        )


class TimmEncoder(nn.Module):
    """A timm CNN or vision transformer, with the input normalisation that its weights expect."""

    def __init__(
        self,
        name: str,
        *,
        in_channels: int,
        pretrained: bool,
        weights: str | None,
        image_size: int | Sequence[int] | None,
        **options: Any,
    ) -> None:
        import timm

        super().__init__()
        if not timm.is_model(name):
            known = [*timm.list_models(), *plugins.names("encoder"), *(MONAI_PREFIX + n for n in MONAI_BACKBONES)]
            hint = suggest(name, known)
            hint = (
                hint if hint.startswith("Did") else f"Use a timm name or one of: {', '.join(plugins.names('encoder'))}."
            )
            raise UserError(f"Unknown backbone '{name}'. {hint}")
        if image_size and "img_size" not in options and timm.models.get_pretrained_cfg(name).fixed_input_size:
            options["img_size"] = image_size
        if weights:
            options["pretrained_cfg_overlay"] = {"file": weights}
        self.model = timm.create_model(
            name, pretrained=pretrained or bool(weights), in_chans=in_channels, num_classes=0, **options
        )
        self.out_channels = self.model.num_features
        for key in ("mean", "std"):
            values = torch.tensor(self.model.pretrained_cfg[key])
            values = values if len(values) == in_channels else values.mean().expand(in_channels)
            self.register_buffer(key, values.reshape(1, -1, 1, 1).clone())

    def forward(self, image: Tensor) -> Tensor:
        features = self.model.forward_features((image - self.mean) / self.std)
        if features.ndim == 3:  # batch, prefix tokens + patches, channels
            rows, columns = self.model.patch_embed.dynamic_feat_size(image.shape[2:])
            return features[:, -rows * columns :].transpose(1, 2).unflatten(2, (rows, columns))
        return features.permute(0, 3, 1, 2) if getattr(self.model, "output_fmt", None) == "NHWC" else features


class MonaiEncoder(nn.Module):
    """A MONAI ResNet (MedicalNet weights in 3D) or DenseNet (ImageNet weights in 2D) without its classifier."""

    def __init__(self, name: str, *, spatial_dims: int, in_channels: int, pretrained: bool) -> None:
        super().__init__()
        if name not in MONAI_BACKBONES:
            raise UserError(f"Unknown MONAI backbone '{name}'. {suggest(name, MONAI_BACKBONES)}")
        resnet = name.startswith("resnet")
        if pretrained and (spatial_dims, resnet) not in ((3, True), (2, False)):
            raise UserError(f"MONAI has no {spatial_dims}D weights for {name}. Pass --pretrained false.")
        if resnet:
            self.model = nets.ResNetFeatures(name, pretrained, spatial_dims, in_channels)
            self.out_channels = self.model.in_planes
        else:
            dense = getattr(nets, name)(
                spatial_dims=spatial_dims, in_channels=in_channels, out_channels=1, pretrained=pretrained
            )
            self.model = nn.Sequential(dense.features, nn.ReLU())
            self.out_channels = dense.class_layers.out.in_features

    def forward(self, image: Tensor) -> Tensor:
        features = self.model(image)
        return features[-1] if isinstance(features, list) else features


def make_encoder(
    name: str,
    *,
    spatial_dims: int = 2,
    in_channels: int = 1,
    pretrained: bool = True,
    weights: str | Path | None = None,
    image_size: int | Sequence[int] | None = None,
    **options: Any,
) -> nn.Module:
    """Build a module that maps images in 0..1 to `batch x out_channels x grid`.

    Args:
        name: an encoder plugin ("tiny", "shufflenet"), "monai/<name>", or in 2D any timm name.
        weights: a local file to start from, in place of downloaded weights.
        image_size: for a transformer, whose positions depend on it.
        options: passed to `timm.create_model`.
    """
    if weights and not Path(weights).is_file():
        raise UserError(f"The weights file {weights} does not exist. Correct the path.")
    pretrained = pretrained and not weights
    try:
        if name in plugins.names("encoder"):
            encoder = plugins.get("encoder", name)(spatial_dims, in_channels, pretrained)
        elif name.startswith(MONAI_PREFIX) or spatial_dims == 3:
            encoder = MonaiEncoder(
                name.removeprefix(MONAI_PREFIX),
                spatial_dims=spatial_dims,
                in_channels=in_channels,
                pretrained=pretrained,
            )
        else:
            file = str(weights) if weights else None
            return TimmEncoder(
                name, in_channels=in_channels, pretrained=pretrained, weights=file, image_size=image_size, **options
            )
    except Exception as error:
        if isinstance(error, UserError) or not (pretrained or weights):
            raise
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise UserError(
            f"The pretrained weights of '{name}' could not be loaded ({cause}). Download them on a machine with a "
            "network and pass --backbone_weights FILE, or train from scratch with --pretrained false."
        ) from error
    if weights and hasattr(encoder, "load_weights"):
        encoder.load_weights(weights)
    elif weights:
        load_weights(getattr(encoder, "model", encoder), weights)
    return encoder
