"""The text decoder: a pre-norm transformer that takes in expert knowledge after every layer."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Context(NamedTuple):
    """What the decoder needs of each image. It is computed once, however many tokens follow."""

    memory: Tensor  # [batch, patches, width]
    knowledge: Tensor  # [batch, layers, positions, width]; a single position stands for all


class ImageProjections(NamedTuple):
    """A layer's key and value projections of the image, split by head. The keys' bias cancels in the softmax."""

    key_weight: Tensor  # [heads, head width, width], scaled for the attention scores
    value_weight: Tensor  # [heads, width, head width]
    value_bias: Tensor  # [heads, 1, head width]


class ImageKeysAndValues(NamedTuple):
    """A layer's keys and values for each image, which are computed once."""

    keys: Tensor  # [batch, heads, patches, head width], scaled for the attention scores
    values: Tensor  # the same shape


class LayerCache(NamedTuple):
    """What a layer keeps between decoding steps."""

    keys: Tensor  # [batch, heads, slots, head width]
    values: Tensor  # the same shape
    new_slots: Tensor  # [beams]: where this step's keys and values go
    attention_bias: Tensor  # [batch, 1, beams, slots]: 0 for the slots that a beam may read, and -inf for the others
    image: ImageKeysAndValues | ImageProjections


class DecoderLayer(nn.Module):
    """Attention to earlier tokens, attention to the image, a feed-forward block, and then the knowledge."""

    def __init__(self, width: int, heads: int, feedforward: int, dropout: float, with_knowledge: bool) -> None:
        super().__init__()
        self.heads = heads
        self.text_norm = nn.LayerNorm(width)
        self.image_norm = nn.LayerNorm(width)
        self.text_qkv = nn.Linear(width, 3 * width)
        self.text_out = nn.Linear(width, width)
        self.image_q = nn.Linear(width, width)
        self.image_kv = nn.Linear(width, 2 * width)
        self.image_out = nn.Linear(width, width)
        self.feedforward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, feedforward), nn.ReLU(inplace=True), nn.Linear(feedforward, width)
        )
        self.dropout = nn.Dropout(dropout)
        # The paper projects the state and the knowledge, joins them and projects back, with no activation between.
        # That is the same as A @ state + B @ knowledge. Here A is the identity plus `mix_state`, which starts at zero.
        self.mix_state = nn.Linear(width, width, bias=False) if with_knowledge else None
        self.mix_knowledge = nn.Linear(width, width) if with_knowledge else None
        if self.mix_state is not None:
            nn.init.zeros_(self.mix_state.weight)

    def forward(self, state: Tensor, memory: Tensor, knowledge: Tensor, cache: LayerCache | None = None) -> Tensor:
        text = self._attend_to_text(self.text_norm(state), cache)
        state = state + self.dropout(self.text_out(text))
        image = self._attend_to_image(self.image_norm(state), memory, cache)
        state = state + self.dropout(self.image_out(image))
        state = state + self.dropout(self.feedforward(state))
        return state if self.mix_state is None else state + (self.mix_state(state) + knowledge)

    def image_keys_and_values(self, memory: Tensor) -> ImageKeysAndValues:
        """What a decoding step attends to, in the image's place."""
        keys, values = self._split_heads(self.image_kv(memory), 2)
        return ImageKeysAndValues(keys.contiguous().mul_(keys.shape[-1] ** -0.5), values.contiguous())

    def image_projections(self, dtype: torch.dtype) -> ImageProjections:
        """The weights with which a decoding step can attend to the image itself."""
        key_weight, value_weight = self.image_kv.weight.unflatten(0, (2, self.heads, -1))
        value_bias = self.image_kv.bias.view(2, self.heads, 1, -1)[1]
        scale = key_weight.shape[1] ** -0.5
        return ImageProjections((key_weight * scale).to(dtype), value_weight.to(dtype).mT, value_bias.to(dtype))

    def _attend_to_text(self, state: Tensor, cache: LayerCache | None) -> Tensor:
        queries, keys, values = self._split_heads(self.text_qkv(state), 3)
        if cache is None:
            attended = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        else:  # For so few queries, two plain products are up to three times as fast as a CPU's fused kernel.
            keys = cache.keys.index_copy_(2, cache.new_slots, keys)
            values = cache.values.index_copy_(2, cache.new_slots, values)
            scores = torch.add(cache.attention_bias, queries @ keys.mT, alpha=queries.shape[-1] ** -0.5)
            attended = scores.softmax(-1) @ values
        return attended.transpose(1, 2).flatten(2)

    def _attend_to_image(self, state: Tensor, memory: Tensor, cache: LayerCache | None) -> Tensor:
        queries = self.image_q(state)
        image = cache.image if cache else None
        if isinstance(image, ImageProjections):
            return _attend_to_raw_memory(queries, memory, image)
        (queries,) = self._split_heads(queries, 1)
        if image is None:
            attended = functional.scaled_dot_product_attention(queries, *self._split_heads(self.image_kv(memory), 2))
        else:
            attended = (queries @ image.keys.mT).softmax(-1) @ image.values
        return attended.transpose(1, 2).flatten(2)

    def _split_heads(self, projected: Tensor, parts: int) -> tuple[Tensor, ...]:
        """Split [batch, tokens, parts * width] into `parts` tensors [batch, heads, tokens, head width]."""
        return projected.unflatten(2, (parts, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()


def _attend_to_raw_memory(queries: Tensor, memory: Tensor, projections: ImageProjections) -> Tensor:
    """Attention of a few queries [batch, beams, width] to the image, without forming the image's keys and values.

    Because q . (K m) = (K' q) . m, and sum p (V m) = V sum p m, both projections can be applied on the queries' side.
    Every head of every layer then reads the same memory, which stays in the processor's cache between tokens. That
    takes `heads` times the products, so it pays only where they are cheap: in bfloat16 on a CPU.
    """
    heads, head_width, width = projections.key_weight.shape
    by_head = queries.view(-1, heads, head_width).transpose(0, 1)  # [heads, batch * beams, head width]
    projected = torch.bmm(by_head, projections.key_weight).transpose(0, 1).reshape(len(memory), -1, width)
    attended = torch.bmm(torch.bmm(projected, memory.mT).softmax(-1), memory)  # [batch, beams * heads, width]
    by_head = attended.view(-1, heads, width).transpose(0, 1)
    values = torch.baddbmm(projections.value_bias, by_head, projections.value_weight)
    return values.transpose(0, 1).reshape(queries.shape)


class ReportDecoder(nn.Module):
    """Gives, for each token, the state from which `head` predicts the next one. See `ReportGenerator`."""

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
        self.words = nn.Embedding(vocab_size, width)
        self.positions = nn.Embedding(max_length, width)
        nn.init.normal_(self.words.weight, std=0.05)
        nn.init.normal_(self.positions.weight, std=0.02)
        self.embedding_norm = nn.LayerNorm(width)
        self.final_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)
        self.layers = nn.ModuleList(
            DecoderLayer(width, heads, feedforward, dropout, with_knowledge) for _ in range(layers)
        )
        self.head = nn.Linear(width, vocab_size)

    def context(self, memory: Tensor, knowledge: Tensor) -> Context:
        """Join an image's `memory` [batch, patches, width] with its `knowledge` [batch, positions, width]."""
        by_layer = [layer.mix_knowledge(knowledge) if layer.mix_knowledge else knowledge for layer in self.layers]
        return Context(memory, torch.stack(by_layer, 1))

    def forward(
        self,
        tokens: Tensor,
        context: Context,
        *,
        position: Tensor | None = None,
        caches: list[LayerCache] | None = None,
    ) -> Tensor:
        """The states [batch, tokens, width].

        In training, each row of `tokens` is a report from its start. In decoding, with `caches`, each row holds the
        newest token of every beam, and all of them are at the one `position`.
        """
        if position is None:
            position = torch.arange(tokens.shape[1], device=tokens.device)
        knowledge = context.knowledge
        if knowledge.shape[2] > 1:
            knowledge = knowledge.index_select(2, position)
        state = self.dropout(self.embedding_norm(self.words(tokens) + self.positions(position)))
        for index, layer in enumerate(self.layers):
            state = layer(state, context.memory, knowledge[:, index], caches[index] if caches else None)
        return self.final_norm(state)
