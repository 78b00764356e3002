"""Building an image encoder from its name."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from monai_climat import plugins
from monai_climat.errors import UserError, suggest
from monai_climat.networks.encoders.frozen_layers import freeze_batch_norms, freeze_stages
from monai_climat.networks.encoders.monai_encoders import MONAI_BACKBONES, MonaiEncoder
from monai_climat.networks.encoders.timm_encoder import TimmEncoder
from monai_climat.networks.weights import load_weights

MONAI_PREFIX = "monai/"


def make_encoder(
    name: str,
    *,
    spatial_dims: int = 2,
    in_channels: int = 1,
    pretrained: bool = True,
    weights: str | Path | None = None,
    image_size: int | Sequence[int] | None = None,
    freeze: int = 0,
    freeze_norm: bool = False,
    **options: object,
) -> nn.Module:
    """Build a module that maps images in 0..1 to features [batch, out_channels, *grid].

    Args:
        name: an encoder plugin ("tiny", "shufflenet"), "monai/<name>", or in 2D any timm name.
        spatial_dims: 2 or 3.
        in_channels: the number of channels in an image.
        pretrained: whether to start from downloaded weights.
        weights: a local file to start from, in place of downloaded weights.
        image_size: the size of the images, which a transformer needs for its positions.
        freeze: the number of early stages of a timm encoder that do not learn.
        freeze_norm: whether batch norms keep their pretrained statistics and weights.
        options: further arguments of `timm.create_model`.

    Example:
        >>> import torch
        >>> make_encoder("resnet18", pretrained=False)(torch.rand(2, 1, 64, 64)).shape
        torch.Size([2, 512, 2, 2])
    """
    if weights and not Path(weights).is_file():
        raise UserError(f"The weights file {weights} does not exist. Correct the path.")
    download = pretrained and not weights
    try:
        if name in plugins.names("encoder"):
            encoder = plugins.get("encoder", name)(spatial_dims, in_channels, download)
        elif name.startswith(MONAI_PREFIX) or spatial_dims == 3:
            name = name.removeprefix(MONAI_PREFIX)
            encoder = MonaiEncoder(name, spatial_dims=spatial_dims, in_channels=in_channels, pretrained=download)
        else:
            _require_timm_name(name)
            encoder = TimmEncoder(
                name, in_channels=in_channels, pretrained=download, weights=weights, image_size=image_size, **options
            )
    except Exception as error:  # A failed download raises the errors of several HTTP libraries.
        if isinstance(error, UserError) or not (pretrained or weights):
            raise
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"The pretrained weights of '{name}' could not be loaded ({cause}). Download them on a machine with a "
            "network and pass --backbone_weights FILE, or train from scratch with --pretrained false."
        ) from error
    if weights and hasattr(encoder, "load_weights"):
        encoder.load_weights(weights)
    elif weights and not isinstance(encoder, TimmEncoder):
        load_weights(getattr(encoder, "model", encoder), weights)
    if freeze:
        freeze_stages(encoder, freeze)
    if freeze_norm:
        freeze_batch_norms(encoder)
    return encoder


def _require_timm_name(name: str) -> None:
    import timm

    if timm.is_model(name):
        return
    own_names = [*plugins.names("encoder"), *(MONAI_PREFIX + backbone for backbone in MONAI_BACKBONES)]
    hint = suggest(name, [*timm.list_models(), *own_names])
    if not hint.startswith("Did you mean"):  # timm has too many names to list
        hint = f"Use a timm name or one of: {', '.join(own_names)}."
    raise UserError(f"Unknown backbone '{name}'. {hint}")
