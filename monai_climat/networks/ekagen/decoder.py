"""The text decoder: a pre-norm transformer that takes in expert knowledge after every layer."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Context(NamedTuple):
    """What the decoder needs of each image, computed once however many tokens follow."""

    memory: Tensor  # [B, patches, width]
    knowledge: Tensor  # [B, layers, width]


class LayerCache(NamedTuple):
    """The keys and values of the tokens so far, the slots into which the new ones go, and the layer's `image_maps`."""

    keys: Tensor  # [B, heads, slots, head width]
    values: Tensor
    slots: Tensor  # [new tokens]
    visible: Tensor  # [B, 1, new tokens, slots]: added to the attention scores, 0 or -inf
    image_maps: tuple[Tensor, Tensor, Tensor]


def _attend_few(queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor) -> Tensor:
    """Attention for one query a beam, where a CPU's fused kernel is up to three times slower than two products."""
    return torch.add(visible, queries @ keys.mT, alpha=queries.shape[-1] ** -0.5).softmax(-1) @ values


def _attend_unprojected(
    queries: Tensor, memory: Tensor, to_memory: Tensor, from_memory: Tensor, bias: Tensor
) -> Tensor:
    """Attention of a few queries [B, tokens, width] to the image, without ever forming its keys and values.

    Since q . (K m) = (K' q) . m and sum p (V m) = V sum p m, the maps K and V can be applied on the queries' side.
    Each head of each layer then reads the same memory, which stays in the processor's cache from one token to the next.
    """
    heads, _, width = to_memory.shape
    by_head = queries.view(-1, heads, width // heads).transpose(0, 1)  # [heads, B * tokens, head width]
    probes = torch.bmm(by_head, to_memory).transpose(0, 1).reshape(len(memory), -1, width)
    found = torch.bmm(torch.bmm(probes, memory.mT).softmax(-1), memory)  # [B, tokens * heads, width]
    by_head = torch.baddbmm(bias, found.view(-1, heads, width).transpose(0, 1), from_memory)
    return by_head.transpose(0, 1).reshape(queries.shape)


class DecoderLayer(nn.Module):
    """Attention to earlier tokens, attention to the image, a feed-forward block, and then the knowledge."""

    def __init__(self, width: int, heads: int, feedforward: int, dropout: float, with_knowledge: bool) -> None:
        super().__init__()
        self.heads = heads
        self.text_norm, self.image_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.text_qkv, self.text_out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.image_q, self.image_kv = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.image_out = nn.Linear(width, width)
        self.feedforward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, feedforward), nn.ReLU(inplace=True), nn.Linear(feedforward, width)
        )
        self.dropout = nn.Dropout(dropout)
        # Mapping state and knowledge, joining them and mapping back is A state + B knowledge. A starts as the identity.
        self.mix_state = nn.Linear(width, width, bias=False) if with_knowledge else None
        self.mix_knowledge = nn.Linear(width, width) if with_knowledge else None
        if self.mix_state is not None:
            nn.init.zeros_(self.mix_state.weight)

    def image_maps(self, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
        """Each head's scaled key map, value map and value bias. The keys' bias cancels in the softmax."""
        keys, values = self.image_kv.weight.unflatten(0, (2, self.heads, -1))
        bias = self.image_kv.bias.view(2, self.heads, 1, -1)[1]
        return (keys * keys.shape[1] ** -0.5).to(dtype), values.to(dtype).mT, bias.to(dtype)

    def forward(self, state: Tensor, memory: Tensor, knowledge: Tensor, cache: LayerCache | None = None) -> Tensor:
        queries, keys, values = self._split(self.text_qkv(self.text_norm(state)), 3)
        if cache is None:
            text = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        else:
            keys = cache.keys.index_copy_(2, cache.slots, keys)
            values = cache.values.index_copy_(2, cache.slots, values)
            text = _attend_few(queries, keys, values, cache.visible)
        state = state + self.dropout(self.text_out(text.transpose(1, 2).flatten(2)))
        queries = self.image_q(self.image_norm(state))
        if cache is None:
            parts = *self._split(queries, 1), *self._split(self.image_kv(memory), 2)
            image = functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2)
        else:
            image = _attend_unprojected(queries, memory, *cache.image_maps)
        state = state + self.dropout(self.image_out(image))
        state = state + self.dropout(self.feedforward(state))
        return state if self.mix_state is None else state + (self.mix_state(state) + knowledge)

    def _split(self, projected: Tensor, parts: int) -> tuple[Tensor, ...]:
        """[B, tokens, parts * width] as `parts` tensors [B, heads, tokens, head width]."""
        return projected.unflatten(2, (parts, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()


class ReportDecoder(nn.Module):
    """Gives, for each token, the state from which `head` predicts the next one."""

    def __init__(
        self,
        vocab_size: int,
        *,
        width: int,
        layers: int,
        heads: int,
        feedforward: int,
        dropout: float,
        max_length: int,
        with_knowledge: bool,
    ) -> None:
        super().__init__()
        self.max_length = max_length
        self.words, self.positions = nn.Embedding(vocab_size, width), nn.Embedding(max_length, width)
        nn.init.normal_(self.words.weight, std=0.05)
        nn.init.normal_(self.positions.weight, std=0.02)
        self.embedding_norm, self.final_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)
        self.layers = nn.ModuleList(
            DecoderLayer(width, heads, feedforward, dropout, with_knowledge) for _ in range(layers)
        )
        self.head = nn.Linear(width, vocab_size)

    def context(self, memory: Tensor, knowledge: Tensor) -> Context:
        """From the image's `memory` [B, patches, width] and its pooled `knowledge` [B, 1, width]."""
        mixed = [layer.mix_knowledge(knowledge) if layer.mix_knowledge else knowledge for layer in self.layers]
        return Context(memory, torch.cat(mixed, 1))

    def forward(
        self,
        tokens: Tensor,
        context: Context,
        *,
        position: Tensor | None = None,
        caches: list[LayerCache] | None = None,
    ) -> Tensor:
        """`tokens` [B, T] are each report's start or, with `caches`, the newest token of T beams at one `position`."""
        if position is None:
            position = torch.arange(tokens.shape[1], device=tokens.device)
        state = self.dropout(self.embedding_norm(self.words(tokens) + self.positions(position)))
        for index, (layer, knowledge) in enumerate(zip(self.layers, context.knowledge.split(1, 1), strict=True)):
            state = layer(state, context.memory, knowledge, caches[index] if caches else None)
        return self.final_norm(state)
