"""Three ways to compute the next token's logits for a batch of reports. They agree, and differ only in speed."""

from contextlib import nullcontext

import torch
from torch import Tensor

from monai_climat.accelerate.onednn import compute_dtype, has_kernels, with_packed_linears
from monai_climat.networks.ekagen.decoder import (
    Context,
    ImageKeysAndValues,
    ImageProjections,
    LayerCache,
    ReportDecoder,
)

CACHE_GROWTH = 8  # tokens; a CPU compiles a bfloat16 kernel for each new shape, so the cache takes few shapes


class UncachedSteps:
    """Reads every report from its start at each step. This is the plain path against which the others are tested."""

    def __init__(self, decoder: ReportDecoder, context: Context, beams: int, max_length: int) -> None:
        self.decoder = decoder
        self.context = context
        self.beams = beams

    def logits(self, tokens: Tensor) -> Tensor:
        """The logits [batch, beams, vocabulary] of the token after `tokens` [batch, beams, length]."""
        context = Context(*(part.repeat_interleave(self.beams, 0) for part in self.context))
        states = self.decoder(tokens.flatten(0, 1), context)
        return self.decoder.head(states[:, -1]).unflatten(0, tokens.shape[:2])

    def reorder_beams(self, parents: Tensor) -> None:
        """Note that beam k of report b now continues beam `parents[b, k]`."""

    def keep_reports(self, rows: Tensor) -> None:
        """Note that only these reports carry on, in this order."""
        self.context = Context(*(part[rows] for part in self.context))


class CachedSteps(UncachedSteps):
    """Keeps the keys and values of earlier tokens in a buffer that is allocated once.

    A report's beams share one cache. Beam k writes step t to slot t * beams + k, and reads only its ancestors' slots.
    Reordering the beams therefore moves a small attention bias instead of the cache.
    """

    def __init__(self, decoder: ReportDecoder, context: Context, beams: int, max_length: int) -> None:
        dtype = compute_dtype(context.memory)
        batch, _, width = context.memory.shape
        heads = decoder.layers[0].heads
        self.images: list[ImageKeysAndValues | ImageProjections]
        if context.memory.is_cpu and dtype == torch.bfloat16:
            self.images = [layer.image_projections(dtype) for layer in decoder.layers]
        else:
            self.images = [layer.image_keys_and_values(context.memory) for layer in decoder.layers]
        self.is_packed = has_kernels(context.memory)
        if self.is_packed:
            decoder = with_packed_linears(decoder, batch * beams, dtype)
        copies = (part.to(dtype, copy=True).contiguous() for part in context)  # `keep_reports` moves rows in place
        super().__init__(decoder, Context(*copies), beams, max_length)

        memory = self.context.memory
        kv_buffer = memory.new_zeros(len(decoder.layers), 2, batch, heads, max_length * beams, width // heads)
        self.cache = [[part[:, :, :0] for part in layer] for layer in kv_buffer]
        self.attention_bias = memory.new_full((batch, beams, max_length * beams), -torch.inf)
        self.beam_index = torch.arange(beams, device=memory.device)
        self.own_slot_bias = memory.new_full((beams, beams), -torch.inf).fill_diagonal_(0)

    def logits(self, tokens: Tensor) -> Tensor:
        position = tokens.shape[2] - 1
        if position % CACHE_GROWTH == 0:
            self._grow_cache(min((position + CACHE_GROWTH) * self.beams, self.attention_bias.shape[2]))
        with torch.inference_mode() if self.is_packed else nullcontext():  # autocast caches no weights in that mode
            return self._step(tokens[:, :, -1], self.beam_index.new_full((1,), position))

    def reorder_beams(self, parents: Tensor) -> None:
        self.attention_bias.copy_(self.attention_bias.gather(1, parents[..., None].expand_as(self.attention_bias)))

    def keep_reports(self, rows: Tensor) -> None:
        moved = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]

        def compact(tensor: Tensor) -> Tensor:
            return tensor.index_copy_(0, moved, tensor[rows[moved]])[: len(rows)]

        self.context = Context(*map(compact, self.context))
        self.cache = [[compact(part) for part in layer] for layer in self.cache]
        self.images = [
            ImageKeysAndValues(*map(compact, image)) if isinstance(image, ImageKeysAndValues) else image
            for image in self.images
        ]
        self.attention_bias = compact(self.attention_bias)

    def _grow_cache(self, slots: int) -> None:
        """Spread the cache over more of its buffer. It stays contiguous, or every product would have to copy it."""

        def grow(part: Tensor) -> Tensor:
            batch, heads, old_slots, head_width = part.shape
            grown = part.as_strided((batch * heads * slots * head_width,), (1,)).view(batch, heads, slots, head_width)
            grown[:, :, :old_slots] = part.clone()
            return grown

        self.cache = [[grow(part) for part in layer] for layer in self.cache]

    def _step(self, newest: Tensor, position: Tensor) -> Tensor:
        new_slots = position * self.beams + self.beam_index
        self.attention_bias.index_copy_(2, new_slots, self.own_slot_bias.expand(len(newest), -1, -1))
        bias = self.attention_bias[:, None, :, : self.cache[0][0].shape[2]]
        caches = [
            LayerCache(keys, values, new_slots, bias, image)
            for (keys, values), image in zip(self.cache, self.images, strict=True)
        ]
        return self.decoder.head(self.decoder(newest, self.context, position=position, caches=caches))


class GraphSteps(CachedSteps):
    """Takes steps of one fixed shape, which a GPU records as a CUDA graph and replays. It has not been run on a GPU.

    Launching kernels is most of a small decoder's step there, so finished reports keep their rows and are not read.
    """

    def __init__(self, decoder: ReportDecoder, context: Context, beams: int, max_length: int) -> None:
        super().__init__(decoder, context, beams, max_length)
        self.rows = torch.arange(len(context.memory), device=context.memory.device)
        self.newest = self.rows.new_zeros(len(self.rows), beams)
        self.position = self.rows.new_zeros(1)
        self._grow_cache(max_length * beams)
        self.graph = self._record() if self.rows.is_cuda else None

    def logits(self, tokens: Tensor) -> Tensor:
        self.newest.index_copy_(0, self.rows, tokens[:, :, -1])
        self.position.fill_(tokens.shape[2] - 1)
        if self.graph is None:
            self._run()
        else:
            self.graph.replay()
        return self.output[self.rows]

    def reorder_beams(self, parents: Tensor) -> None:
        super().reorder_beams(self.beam_index.repeat(len(self.newest), 1).index_copy_(0, self.rows, parents))

    def keep_reports(self, rows: Tensor) -> None:
        self.rows = self.rows[rows]

    def _run(self) -> None:
        self.output = self._step(self.newest, self.position)

    def _record(self) -> torch.cuda.CUDAGraph:
        """Warm up and record one step. The warm-up writes only the slots that the first real step writes again.

        The graph reads the weights that autocast cached during the warm-up, so it must not outlive that context.
        """
        with torch.cuda.device(self.rows.device):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                self._run()
            torch.cuda.current_stream().wait_stream(stream)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                self._run()
        return graph
