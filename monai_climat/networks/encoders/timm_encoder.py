"""Encoders from timm."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from monai_climat.errors import UserError


class TimmEncoder(nn.Module):
    """A timm CNN or vision transformer, with the input normalisation that its weights expect. See `make_encoder`."""

    def __init__(
        self,
        name: str,
        *,
        in_channels: int,
        pretrained: bool,
        weights: str | Path | None,
        image_size: int | Sequence[int] | None,
        blocks: Sequence[int] | None = None,
        **options: object,
    ) -> None:
        import timm

        super().__init__()
        if image_size and timm.models.get_pretrained_cfg(name).fixed_input_size:
            options.setdefault("img_size", image_size)
        if weights:
            options["pretrained_cfg_overlay"] = {"file": str(weights)}
        self.model = timm.create_model(
            name, pretrained=pretrained or bool(weights), in_chans=in_channels, num_classes=0, **options
        )
        self.out_channels = self.model.num_features
        self.blocks = blocks
        if blocks:
            is_plain = isinstance(self.model, timm.models.VisionTransformer | timm.models.Eva)
            if not is_plain or not 0 < min(blocks) <= max(blocks) <= len(self.model.blocks):
                raise UserError(f"blocks is {list(blocks)}, but '{name}' is not a plain vision transformer with them.")
            self.model.prune_intermediate_layers([max(blocks) - 1], prune_norm=True)
            self.out_channels *= len(set(blocks))
        self.register_buffer("mean", per_channel(self.model.pretrained_cfg["mean"], in_channels))
        self.register_buffer("std", per_channel(self.model.pretrained_cfg["std"], in_channels))

    def forward(self, image: Tensor) -> Tensor:
        image = (image - self.mean) / self.std
        if self.blocks:
            indices = [block - 1 for block in self.blocks]
            return join_blocks(self.model.forward_intermediates(image, indices=indices, intermediates_only=True))
        features = self.model.forward_features(image)
        if features.ndim == 3:  # [batch, class tokens + patches, channels]
            rows, columns = self.model.patch_embed.dynamic_feat_size(image.shape[2:])
            return features[:, -rows * columns :].mT.unflatten(2, (rows, columns))
        return features.permute(0, 3, 1, 2) if getattr(self.model, "output_fmt", None) == "NHWC" else features


def join_blocks(grids: Sequence[Tensor]) -> Tensor:
    """Concatenate blocks' outputs [batch, channels, rows, columns], after giving each patch of each one scale."""
    patches = [grid.movedim(1, -1).float() for grid in grids]
    return torch.cat([functional.layer_norm(part, part.shape[-1:]) for part in patches], -1).movedim(-1, 1)


def per_channel(values: Sequence[float], channels: int) -> Tensor:
    """A model's normalisation values as [1, channels, 1, 1]. For another number of channels, each gets their mean."""
    tensor = torch.tensor(values)
    if len(values) != channels:
        tensor = tensor.mean().repeat(channels)
    return tensor.view(1, -1, 1, 1)
