"""The language model of EKAGen, which predicts a report's next words from an image and its findings."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from monai_climat.errors import UserError, require_choice
from monai_climat.networks.climat.transformer import TokenLayer
from monai_climat.networks.ekagen.decoder import Context, ReportDecoder
from monai_climat.networks.ekagen.knowledge import InstanceExpertKnowledge

POSITION_GRID = 8  # the side of the grid of learned positions, which is resized to that of the features


class ReportGenerator(nn.Module):
    """A transformer encoder over image features, and a decoder with expert knowledge. It is the teacher or the student.

    Args:
        backbone: maps the generator's input to a grid of features. It is an identity if the input is features already.
        channels: the number of channels that the backbone gives.
        vocab_size: the number of tokens.
        num_findings: the length of a gate, which says for each finding whether it is on.
        width: the width of the transformer.
        encoder_layers: the number of layers over the image's patches.
        decoder_layers: the number of layers over the report's tokens.
        heads: the number of attention heads.
        feedforward: the hidden width of each feed-forward block.
        dropout: the dropout rate.
        image_noise: the spread of a random vector that is added to all of an image's patches in training. Features
            that never change would otherwise identify each training study, and its report would be learned by heart.
        max_length: the most tokens in a report.
        knowledge: "rks", "pks" or "none".
        gating: whether each image gets only the knowledge of its own findings, or all of it.
        pooling: how the findings' entries are joined: "concat" or "mean". A linear map follows either.
        knowledge_width: the length of an entry that embeds a whole report, as a separate text encoder such as BERT
            does. With None the entries come from `embed`, and have a row for each position of the report.

    Example:
        >>> generator = ReportGenerator(nn.Identity(), channels=32, vocab_size=50, knowledge="none")
        >>> generator(torch.rand(1, 32, 7, 7), torch.tensor([[1, 7, 8]]), gate=torch.zeros(1, 14)).shape
        torch.Size([1, 3, 50])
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
        self.backbone = backbone
        self.gating = gating
        self.pooling = pooling
        self.image_noise = image_noise
        self.project = nn.Sequential(nn.Linear(channels, width), nn.LayerNorm(width))
        self.positions = nn.Parameter(_plane_waves(width))
        layers = [TokenLayer(width, heads, feedforward, dropout) for _ in range(encoder_layers)]
        self.transformer = nn.Sequential(*layers, nn.LayerNorm(width))
        self.decoder = ReportDecoder(
            vocab_size,
            width=width,
            layers=decoder_layers,
            heads=heads,
            feedforward=feedforward,
            dropout=dropout,
            max_length=max_length,
            with_knowledge=knowledge != "none",
        )
        self.knowledge = None
        if knowledge != "none":
            entry_width = knowledge_width or width
            length = None if knowledge_width else max_length
            self.knowledge = InstanceExpertKnowledge(num_findings, entry_width, length=length, source=knowledge)
            self.pool = nn.Linear(entry_width * num_findings if pooling == "concat" else entry_width, width)

    def forward(self, view: Tensor, tokens: Tensor, gate: Tensor) -> Tensor:
        """The logits [batch, tokens, vocabulary] of the token that follows each of `tokens` [batch, tokens].

        `view` is what the generator is shown of each image: the image itself or its features, whole or masked.
        """
        return self.decoder.head(self.decoder(tokens, self.context(view, gate, tokens.shape[1])))

    def context(self, view: Tensor, gate: Tensor, length: int | None = None) -> Context:
        """Everything that the decoder needs of each image, for reports of up to `length` tokens."""
        features = self.backbone(view)
        positions = functional.interpolate(self.positions, features.shape[2:], mode="bilinear", align_corners=True)
        patches = self.project(features.flatten(2).mT.to(positions.dtype)) + positions.flatten(2).mT
        if self.training and self.image_noise:
            patches = patches + self.image_noise * torch.randn_like(patches[:, :1])
        return self.decoder.context(self.transformer(patches), self._pooled_knowledge(gate, length))

    @torch.no_grad()
    def embed(self, reports: Sequence[Sequence[int]]) -> Tensor:
        """Embed reports' tokens with the decoder's word embeddings, padded to [reports, max_length, width].

        Row t holds the report's word t, so the decoder meets it when it is about to write its own word t.
        """
        tokens = torch.zeros(len(reports), self.decoder.max_length, dtype=torch.long)
        for row, report in zip(tokens, reports, strict=True):
            row[: len(report)] = torch.as_tensor(report[: len(row)])
        return self.decoder.words(tokens.to(self.positions.device))

    def _pooled_knowledge(self, gate: Tensor, length: int | None) -> Tensor:
        """The entries of the findings that are on, joined at each position: [batch, positions, width]."""
        if self.knowledge is None:
            return self.positions.new_zeros(len(gate), 1, 0)
        entries = self.knowledge.entries()
        entries = entries.view(len(entries), -1, entries.shape[-1])[:, :length]  # [findings, positions, entry width]
        entries = functional.layer_norm(entries, entries.shape[-1:], eps=1e-12)  # one scale for all; zeros stay zeros
        is_on = (gate if self.gating else torch.ones_like(gate)).to(entries.dtype)
        if self.pooling == "mean":
            count = (is_on * entries.flatten(1).any(1)).sum(1, keepdim=True)
            return self.pool(torch.einsum("bf,fpe->bpe", is_on / count.clamp(min=1), entries))
        # A linear map of the concatenation is the sum of each entry's own part of it, which the whole batch shares.
        projected = torch.einsum("fpe,wfe->fpw", entries, self.pool.weight.unflatten(1, (len(entries), -1)))
        return torch.einsum("bf,fpw->bpw", is_on, projected) + self.pool.bias


def _plane_waves(width: int) -> Tensor:
    """Initial positions [1, width, grid, grid]. Random plane waves make neighbouring positions alike."""
    axis = torch.linspace(-1, 1, POSITION_GRID)
    row_frequency, column_frequency, phase = 2 * torch.randn(3, 1, width, 1, 1)
    return torch.sin(row_frequency * axis[:, None] + column_frequency * axis + phase)
