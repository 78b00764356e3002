"""Building an image encoder from its name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from monai_climat import plugins
from monai_climat.errors import UserError, suggest
from monai_climat.networks.encoders.frozen_layers import freeze_batch_norms, freeze_stages
from monai_climat.networks.encoders.huggingface import HuggingFaceEncoder, hugging_face_image_size, is_hugging_face_name
from monai_climat.networks.encoders.monai_encoders import MONAI_BACKBONES, MonaiEncoder
from monai_climat.networks.encoders.timm_encoder import TimmEncoder
from monai_climat.networks.weights import load_weights

MONAI_PREFIX = "monai/"
TIMM_PREFIX = "timm/"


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
    **options: Any,
) -> nn.Module:
    """Build a module that maps images in 0..1 to features [batch, out_channels, *grid].

    Args:
        name: an encoder plugin ("tiny", "shufflenet"), or "monai/<name>". In 2D it can also be any timm name, or
            the Hugging Face id or folder of a transformers model.
        spatial_dims: 2 or 3.
        in_channels: the number of channels in an image.
        pretrained: whether to start from downloaded weights.
        weights: a local file to start from, in place of downloaded weights.
        image_size: the size of the images, which a transformer needs for its positions.
        freeze: the number of early stages of a timm encoder that do not learn.
        freeze_norm: whether batch norms keep their pretrained statistics and weights.
        options: further arguments of `timm.create_model`. For a plain vision transformer, `blocks` lists the blocks,
            counted from 1, whose outputs are joined in place of the last one's.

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
        elif is_hugging_face_name(name):
            if weights:
                raise UserError(f"'{name}' takes no weights file. Give the downloaded model's folder as its name.")
            encoder = HuggingFaceEncoder(name, pretrained=download, **options)
        else:
            name = name.removeprefix(TIMM_PREFIX)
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


def own_image_size(name: str) -> int | None:
    """The side of the images that a transformer of timm, or any Hugging Face model, was trained on.

    It is None for the other encoders, which are convolutional and suit any size.
    """
    if name in plugins.names("encoder") or name.startswith(MONAI_PREFIX):
        return None
    if is_hugging_face_name(name):
        return hugging_face_image_size(name)
    import timm

    name = name.removeprefix(TIMM_PREFIX)
    _require_timm_name(name)
    config = timm.models.get_pretrained_cfg(name)
    return config.input_size[-1] if config.fixed_input_size else None


def offline_options(encoder: nn.Module | None) -> dict[str, object]:
    """The options with which `make_encoder` builds this encoder again without a download."""
    return {"architecture": encoder.architecture} if isinstance(encoder, HuggingFaceEncoder) else {}


def _require_timm_name(name: str) -> None:
    import timm

    architecture, _, tag = name.partition(".")
    if timm.is_model(architecture) and (not tag or name in timm.list_pretrained()):
        return
    own_names = [*plugins.names("encoder"), *(MONAI_PREFIX + backbone for backbone in MONAI_BACKBONES)]
    hint = suggest(name, [*timm.list_models(), *own_names])
    if not hint.startswith("Did you mean"):  # timm has too many names to list
        hint = f"Use a timm name or one of: {', '.join(own_names)}."
    raise UserError(f"Unknown backbone '{name}'. {hint}")
