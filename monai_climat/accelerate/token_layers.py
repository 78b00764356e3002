"""Attention and dropout for short token sequences. Off the CPU, each is PyTorch's own."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MOST_PLAIN_TOKENS = 512  # beyond this, the matrix of scores would take too much memory


def attention_scores(query: Tensor, key: Tensor) -> Tensor:
    return query @ key.transpose(-1, -2) * query.shape[-1] ** -0.5


def fast_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """PyTorch's fused kernel, except for bfloat16 on a CPU, where two plain products take a third of its time."""
    if query.is_cpu and query.dtype == torch.bfloat16 and query.shape[-2] <= MOST_PLAIN_TOKENS:
        return attention_scores(query, key).softmax(-1) @ value
    return F.scaled_dot_product_attention(query, key, value)


class TokenDropout(nn.Dropout):
    """Dropout that on a CPU takes four decisions from each random number, since drawing them is most of its cost."""

    def forward(self, tokens: Tensor) -> Tensor:
        if not (self.training and 0 < self.p < 1 and tokens.is_cpu and tokens.shape[-1] % 4 == 0):
            return super().forward(tokens)
        bits = torch.empty(*tokens.shape[:-1], tokens.shape[-1] // 4, dtype=torch.int64).random_(-(2**63), None)
        is_kept = bits.view(torch.int16) >= int((self.p - 0.5) * 2**16)
        return tokens * is_kept.to(tokens.dtype).div_(1 - self.p)
