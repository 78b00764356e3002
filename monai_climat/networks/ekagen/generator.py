"""The language generation model of EKAGen: from what it is shown of an image, and a gate, to the next words."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from monai_climat.errors import UserError, require_choice
from monai_climat.networks.climat.transformer import TokenLayer
from monai_climat.networks.ekagen.decoder import Context, ReportDecoder
from monai_climat.networks.ekagen.knowledge import InstanceExpertKnowledge

POSITION_GRID = 8


class ReportGenerator(nn.Module):
    """A transformer encoder over image features and a decoder with expert knowledge: the teacher, or the student.

    Args:
        backbone: maps a view to a grid of `channels` features. An identity when the views are features already.
        channels: the backbone's number of features.
        vocab_size: the number of tokens.
        num_findings: the length of a gate.
        image_noise: in training, one random vector of this spread is added to all of an image's patches. Features that
            never change would otherwise identify each training study, and its report would be learned by heart.
        knowledge: "rks", "pks" or "none".
        gating: whether each image gets the knowledge of its own findings only, or all of it.
        pooling: how the findings' entries become one vector: "concat" (and a linear map) or "mean".
        knowledge_width: the length of an entry, if they come from a separate text encoder such as BERT.
    """

    def __init__(
        self,
        backbone: nn.Module,
        channels: int,
        vocab_size: int,
        *,
        num_findings: int = 14,
        width: int = 128,
        encoder_layers: int = 1,
        decoder_layers: int = 2,
        heads: int = 4,
        feedforward: int = 384,
        dropout: float = 0.1,
        image_noise: float = 0.0,
        max_length: int = 128,
        knowledge: str = "rks",
        gating: bool = True,
        pooling: str = "concat",
        knowledge_width: int | None = None,
    ) -> None:
        super().__init__()
        require_choice("knowledge", knowledge, ("rks", "pks", "none"))
        require_choice("pooling", pooling, ("concat", "mean"))
        if width % heads:
            raise UserError(f"width must be a multiple of heads, but width is {width} and heads is {heads}.")
        self.backbone, self.gating, self.pooling, self.image_noise = backbone, gating, pooling, image_noise
        self.project = nn.Sequential(nn.Linear(channels, width), nn.LayerNorm(width))
        self.positions = nn.Parameter(_waves(width))
        layers = (TokenLayer(width, heads, feedforward, dropout) for _ in range(encoder_layers))
        self.transformer = nn.Sequential(*layers, nn.LayerNorm(width))
        sizes: dict[str, Any] = {"width": width, "heads": heads, "feedforward": feedforward, "dropout": dropout}
        self.decoder = ReportDecoder(
            vocab_size, layers=decoder_layers, max_length=max_length, with_knowledge=knowledge != "none", **sizes
        )
        self.knowledge = None
        if knowledge != "none":
            entry = knowledge_width or width
            self.knowledge = InstanceExpertKnowledge(num_findings, entry, source=knowledge)
            self.pool = nn.Linear(entry * (num_findings if pooling == "concat" else 1), width)

    def forward(self, view: Tensor, tokens: Tensor, gate: Tensor) -> Tensor:
        """The logits [B, T, vocabulary] of the token that follows each of `tokens` [B, T]."""
        return self.decoder.head(self.decoder(tokens, self.context(view, gate)))

    def context(self, view: Tensor, gate: Tensor) -> Context:
        """Everything that the decoder needs of each image."""
        features = self.backbone(view)
        positions = functional.interpolate(self.positions, features.shape[2:], mode="bilinear", align_corners=True)
        patches = self.project(features.flatten(2).mT.to(positions.dtype)) + positions.flatten(2).mT
        if self.training and self.image_noise:
            patches = patches + self.image_noise * torch.randn_like(patches[:, :1])
        memory = self.transformer(patches)
        return self.decoder.context(memory, self._knowledge(gate)[:, None])

    @torch.no_grad()
    def embed(self, reports: Sequence[Sequence[int]]) -> Tensor:
        """Each report's tokens as the mean of the decoder's own word embeddings [reports, width]."""
        words = self.decoder.words.weight
        tokens = torch.tensor([token for report in reports for token in report], device=words.device)
        starts = torch.tensor([0, *map(len, reports[:-1])], device=words.device).cumsum(0)
        return functional.embedding_bag(tokens, words, starts, mode="mean")

    def _knowledge(self, gate: Tensor) -> Tensor:
        if self.knowledge is None:
            return self.positions.new_zeros(len(gate), 0)
        entries = self.knowledge(gate if self.gating else torch.ones_like(gate))
        entries = functional.layer_norm(entries, entries.shape[-1:], eps=1e-12)  # one scale for all; zeros stay zeros
        if self.pooling == "concat":
            return self.pool(entries.flatten(1))
        return self.pool(entries.sum(1) / entries.any(2).sum(1, keepdim=True).clamp(min=1))


def _waves(width: int) -> Tensor:
    """A start for the learned positions [1, width, grid, grid]: random plane waves, so that neighbours are alike."""
    axis = torch.linspace(-1, 1, POSITION_GRID)
    down, across, phase = 2 * torch.randn(3, 1, width, 1, 1)
    return torch.sin(down * axis[:, None] + across * axis + phase)
