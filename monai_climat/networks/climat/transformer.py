"""The pre-norm transformer that each block of CLIMAT is made of."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from monai_climat.accelerate.token_layers import TokenDropout, attention_scores, fast_attention

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


class TokenLayer(nn.Module):
    """Self-attention and a GELU MLP. `attend` maps `batch x heads x tokens x width` queries, keys and values."""

    def __init__(self, width: int, heads: int, mlp_width: int, dropout: float, attend: Attend | None = None) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"The width ({width}) must be a multiple of the number of heads ({heads}).")
        self.heads = heads
        self.attend = attend or fast_attention
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out = nn.Sequential(nn.Linear(width, width), TokenDropout(dropout))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, mlp_width),
            nn.GELU(),
            TokenDropout(dropout),
            nn.Linear(mlp_width, width),
            TokenDropout(dropout),
        )

    def project(self, tokens: Tensor, keep: int | None) -> list[Tensor]:
        tokens = self.norm(tokens)
        parts = (self.query(tokens[:, :keep]), *self.key_value(tokens).chunk(2, dim=-1))
        return [part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts]

    def forward(self, tokens: Tensor, keep: int | None = None) -> Tensor:
        """Only the first `keep` outputs are computed."""
        mixed = self.attend(*self.project(tokens, keep)).transpose(1, 2).flatten(2)
        tokens = tokens[:, :keep] + self.out(mixed)
        return tokens + self.mlp(tokens)

    def attention(self, tokens: Tensor, keep: int | None) -> Tensor:
        """The weights that the fused kernel does not return, averaged over heads: `batch x keep x tokens`."""
        query, key, _ = self.project(tokens, keep)
        return attention_scores(query, key).float().softmax(-1).mean(1)


class TokenTransformer(nn.Module):
    """Puts class tokens before `num_tokens` inputs, adds learned positions, and runs `depth` layers."""

    def __init__(
        self,
        width: int,
        *,
        num_tokens: int,
        class_tokens: int,
        depth: int,
        heads: int,
        mlp_width: int,
        dropout: float,
        attend: Attend | None = None,
    ) -> None:
        super().__init__()
        if depth < 1:
            raise ValueError(f"A transformer needs a depth of at least 1, not {depth}.")
        self.class_tokens = nn.Parameter(0.02 * torch.randn(1, class_tokens, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1, class_tokens + num_tokens, width))
        self.layers = nn.ModuleList(TokenLayer(width, heads, mlp_width, dropout, attend) for _ in range(depth))

    def before_last(self, tokens: Tensor) -> Tensor:
        tokens = torch.cat([self.class_tokens.expand(tokens.shape[0], -1, -1).to(tokens.dtype), tokens], dim=1)
        tokens = tokens + self.positions.to(tokens.dtype)
        for layer in self.layers[:-1]:
            tokens = layer(tokens)
        return tokens

    def forward(self, tokens: Tensor, keep: int | None = None) -> Tensor:
        """Only the first `keep` outputs are computed."""
        return self.layers[-1](self.before_last(tokens), keep)

    def attention(self, tokens: Tensor, keep: int) -> Tensor:
        """The last layer's attention from the first `keep` outputs to the inputs, class tokens left out."""
        return self.layers[-1].attention(self.before_last(tokens), keep)[..., self.class_tokens.shape[1] :]
