"""The paper's feature extractors: one visit's image and variables as tokens."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from monai_climat.networks.climat.variables import VariableScaler, VariableSpec, VariableTokens
from monai_climat.networks.encoders.factory import make_encoder


class VisitTokeniser(nn.Module):
    """Gives imaging tokens (the image's patches, then its measurements) and context tokens (the other variables).

    The arguments are those of `CLIMAT`.

    Attributes:
        image_shape: the channels and sides of an image.
        grid: the sides of the backbone's grid of features.
    """

    def __init__(
        self,
        *,
        variables: int | Sequence[VariableSpec] = 0,
        backbone: str | nn.Module | None = "resnet18",
        pretrained: bool = True,
        backbone_weights: str | Path | None = None,
        backbone_options: Mapping[str, Any] | None = None,
        frozen: bool = False,
        spatial_dims: int = 2,
        in_channels: int = 1,
        image_size: int | Sequence[int] = 256,
        image_width: int | None = None,
        context_width: int = 128,
        bins: int = 0,
        log_skewed: bool = False,
    ) -> None:
        super().__init__()
        sides = (image_size,) * spatial_dims if isinstance(image_size, int) else tuple(image_size)
        if len(sides) != spatial_dims:
            raise ValueError(f"image_size {image_size} must be one side, or {spatial_dims} as spatial_dims says")
        self.image_shape = (in_channels, *sides)
        self.frozen = frozen
        self.encoder: nn.Module | None = None if isinstance(backbone, str) else backbone
        if isinstance(backbone, str):
            self.encoder = make_encoder(
                backbone,
                spatial_dims=spatial_dims,
                in_channels=in_channels,
                pretrained=pretrained,
                weights=backbone_weights,
                image_size=sides,
                **backbone_options or {},
            )
        self.context_width = context_width
        self.image_width = image_width or context_width
        self.grid: tuple[int, ...] = (0,)
        self.feature_channels = 0
        if self.encoder is not None:
            with torch.no_grad():
                features = self._features(self.encoder.eval(), torch.zeros(1, *self.image_shape))
            if frozen:
                self.encoder.requires_grad_(False)
            self.feature_channels = features.shape[1]
            self.grid = tuple(features.shape[2:])
            self.image_width = image_width or self.feature_channels
            keeps_width = self.image_width == self.feature_channels
            self.projection = nn.Identity() if keeps_width else nn.Linear(self.feature_channels, self.image_width)
            self.no_image = nn.Parameter(torch.zeros(1, 1, self.image_width))

        specs = [VariableSpec(size=1)] * variables if isinstance(variables, int) else variables
        self.scaler = VariableScaler(specs, bins=bins, log_skewed=log_skewed)
        self.measurements = [index for index, spec in enumerate(specs) if spec.get("imaging")]
        self.others = [index for index, spec in enumerate(specs) if not spec.get("imaging")]
        columns = self.scaler.design_columns
        self.measurement_tokens = VariableTokens([columns[index] for index in self.measurements], self.image_width)
        self.context_tokens = VariableTokens([columns[index] for index in self.others], context_width)
        self.num_patches = torch.Size(self.grid).numel()
        self.num_imaging = self.num_patches + len(self.measurements)
        self.num_context = len(self.others)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen and self.encoder is not None:
            self.encoder.eval()
        return self

    def encode(self, image: Tensor | None) -> Tensor | None:
        """The backbone's features `M x channels x grid`, or None without an image or a backbone."""
        if image is None or self.encoder is None:
            return None
        if tuple(image.shape[1:]) != self.image_shape:
            raise ValueError(f"The network takes images of shape {self.image_shape}, not {tuple(image.shape[1:])}.")
        return self._features(self.encoder, image.as_tensor() if hasattr(image, "as_tensor") else image)

    @staticmethod
    def _features(backbone: nn.Module, image: Tensor) -> Tensor:
        """Of a backbone's several scales the last is used, and a plain vector counts as a grid of one cell."""
        features = backbone(image)
        if isinstance(features, list | tuple):
            features = features[-1]
        return features.unflatten(1, (-1, *[1] * (image.ndim - 2))) if features.ndim == 2 else features

    def forward(self, features: Tensor | None, design: Tensor, image_index: Tensor | None) -> tuple[Tensor, Tensor]:
        """Imaging tokens `B x num_imaging x image_width`, and context tokens `B x num_context x context_width`."""
        imaging = self.measurement_tokens(design)
        if self.encoder is not None:
            patches = self._patches(features, design.shape[0], image_index)
            imaging = torch.cat([patches, imaging.to(patches.dtype)], dim=1)
        return imaging, self.context_tokens(design)

    def _patches(self, features: Tensor | None, rows: int, image_index: Tensor | None) -> Tensor:
        placeholder = self.no_image.expand(rows, self.num_patches, -1)
        if features is None:
            return placeholder
        patches = self.projection(features.flatten(2).transpose(1, 2))
        if image_index is None:
            return patches
        patches = patches.index_select(0, image_index.clamp(min=0))
        return torch.where((image_index >= 0)[:, None, None], patches, placeholder.to(patches.dtype))
