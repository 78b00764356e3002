"""The attention rules of Reformer, Informer and Autoformer, for `TokenTransformer`.

Each maps queries, keys and values `batch x heads x tokens x width` to outputs of that shape. A visit has at most a few
hundred tokens, so each rule is computed exactly, without the sampling and chunking that approximate it on long
sequences. A case's result therefore depends neither on chance nor on the rest of its batch.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class HashedAttention(nn.Module):
    """Reformer (Kitaev et al., 2020): a token attends to those that share its bucket in any round of hashing.

    The bucket of a query q is `argmax [qR, -qR]` for a random matrix R, drawn once and saved with the weights. Keys
    are the normalised queries, and a token attends to itself only where it has no other choice.
    """

    def __init__(self, width: int, *, buckets: int, rounds: int = 4) -> None:
        super().__init__()
        self.register_buffer("rotations", torch.randn(width, rounds * (buckets // 2)))
        self.rounds = rounds

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        rotated = (query.detach() @ self.rotations).unflatten(-1, (self.rounds, -1))
        bucket = torch.cat([rotated, -rotated], dim=-1).argmax(-1)
        itself = torch.eye(query.shape[2], device=query.device) > 0
        others = (bucket[:, :, :, None] == bucket[:, :, None]).any(-1) & ~itself
        allowed = others | (itself & ~others.any(-1, keepdim=True))
        return F.scaled_dot_product_attention(query, F.normalize(query, dim=-1), value, allowed)


class SparseQueryAttention(nn.Module):
    """Informer (Zhou et al., 2021): only the `ceil(factor * ln L)` most selective of the L queries attend.

    A query's selectivity is the maximum of its scores less their mean. The other queries get the mean of the values.
    """

    def __init__(self, *, factor: float = 5) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        scores = (query @ key.transpose(-1, -2)).float() * query.shape[-1] ** -0.5
        active = _largest((scores.amax(-1) - scores.mean(-1)).detach(), self.factor)
        return (scores * active[..., None]).softmax(-1).to(value.dtype) @ value


class AutoCorrelation(nn.Module):
    """Autoformer (Wu et al., 2021): mix copies of the values, rolled by the delays at which queries match keys best.

    `R(d) = sum_t q[t + d] k[t]`, with positions taken in a circle, is averaged over heads and channels. The output at t
    is `sum_d softmax(R)(d) v[t + d]` over the `ceil(factor * ln L)` best delays.
    """

    def __init__(self, *, factor: float = 1) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        batch, _, length, width = query.shape
        position = torch.arange(length, device=query.device)
        products = (key @ query.transpose(-1, -2)).float().mean(1) / width  # [batch, t, t + d]
        correlation = products.gather(2, ((position[:, None] + position) % length).expand(batch, -1, -1)).sum(1)
        weights = correlation.masked_fill(~_largest(correlation.detach(), self.factor), -math.inf).softmax(-1)
        return weights[:, None, (position + length - position[:, None]) % length].to(value.dtype) @ value


def _largest(scores: Tensor, factor: float) -> Tensor:
    """Whether each score is among the `ceil(factor * ln L)` largest of the L along the last axis."""
    length = int(scores.shape[-1])
    count = min(max(math.ceil(factor * math.log(length)), 1), length)
    return scores >= scores.topk(count).values[..., -1:]
