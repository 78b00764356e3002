"""Three ways to get the next token's logits for B reports of K beams each. They agree, and differ only in speed.

Each has `logits(tokens)` for the tokens so far [B, K, T], `follow(parents)` for when beam k carries on from beam
`parents[b, k]`, and `drop(order)` for when only the reports `order` carry on.
"""

from contextlib import nullcontext

import torch
from torch import Tensor

from monai_climat.accelerate.onednn import compute_dtype, has_kernels, with_packed_linears
from monai_climat.networks.ekagen.decoder import Context, LayerCache, ReportDecoder

SHAPE_STEP = 8  # tokens; a CPU compiles a bfloat16 kernel for each new shape, so the cache is read in few of them


class UncachedSteps:
    """Reads every report from its start at each step: the plain path against which the others are tested."""

    def __init__(self, decoder: ReportDecoder, context: Context, beams: int, length: int) -> None:
        self.decoder, self.context, self.beams = decoder, context, beams

    def logits(self, tokens: Tensor) -> Tensor:
        context = Context(*(part.repeat_interleave(self.beams, 0) for part in self.context))
        return self.decoder.head(self.decoder(tokens.flatten(0, 1), context)[:, -1]).unflatten(0, tokens.shape[:2])

    def follow(self, parents: Tensor) -> None:
        """Nothing is kept for a beam."""

    def drop(self, order: Tensor) -> None:
        self.context = Context(*(part[order] for part in self.context))


class CachedSteps:
    """Keeps keys and values in a cache that is allocated once.

    A report's beams share one cache, in which beam k writes step t to slot t * K + k, and each sees only its own
    ancestors' slots. So choosing beams moves a small mask instead of the cache, and the image is read once.
    """

    def __init__(self, decoder: ReportDecoder, context: Context, beams: int, length: int) -> None:
        dtype, self.beams = compute_dtype(context.memory), beams
        self.packed = dtype == torch.bfloat16 and has_kernels(context.memory)
        self.decoder = with_packed_linears(decoder, len(context.memory) * beams) if self.packed else decoder
        self.context = Context(*(part.to(dtype, copy=True).contiguous() for part in context))  # `drop` moves its rows
        self.image_maps = [layer.image_maps(dtype) for layer in decoder.layers]
        like, heads = self.context.memory, decoder.layers[0].heads
        batch, _, width = like.shape
        room = like.new_zeros(len(decoder.layers), 2, batch, heads, length * beams, width // heads)
        self.cache = [[part[:, :, :0] for part in layer] for layer in room]
        self.visible = like.new_full((batch, beams, length * beams), -torch.inf)
        self.lanes = torch.arange(beams, device=like.device)
        self.own_slot = (self.lanes[:, None] == self.lanes).to(like).log()  # 0 on the diagonal, -inf elsewhere

    def logits(self, tokens: Tensor) -> Tensor:
        length = tokens.shape[2]
        if length % SHAPE_STEP == 1:
            self._widen(min((length - 1 + SHAPE_STEP) * self.beams, self.visible.shape[2]))
        with torch.inference_mode() if self.packed else nullcontext():  # autocast caches no weights in that mode
            return self._step(tokens[:, :, -1], self.lanes.new_full((1,), length - 1))

    def follow(self, parents: Tensor) -> None:
        self.visible.copy_(self.visible.gather(1, parents[..., None].expand_as(self.visible)))

    def drop(self, order: Tensor) -> None:
        moved = (order != torch.arange(len(order), device=order.device)).nonzero()[:, 0]

        def compact(tensor: Tensor) -> Tensor:
            return tensor.index_copy_(0, moved, tensor[order[moved]])[: len(order)]

        self.context = Context(*map(compact, self.context))
        self.cache = [[compact(part) for part in layer] for layer in self.cache]
        self.visible = compact(self.visible)

    def _widen(self, used: int) -> None:
        """Spread the cache over more of its room. The slots in use stay contiguous, or each product would copy them."""

        def widen(part: Tensor) -> Tensor:
            batch, heads, before, width = part.shape
            wider = part.as_strided((batch * heads * used * width,), (1,)).view(batch, heads, used, width)
            wider[:, :, :before] = part.clone()
            return wider

        self.cache = [[widen(part) for part in layer] for layer in self.cache]

    def _step(self, newest: Tensor, position: Tensor) -> Tensor:
        slots, used = position * self.beams + self.lanes, self.cache[0][0].shape[2]
        self.visible.index_copy_(2, slots, self.own_slot.expand(len(newest), -1, -1))
        visible, layers = self.visible[:, None, :, :used], zip(self.cache, self.image_maps, strict=True)
        caches = [LayerCache(keys, values, slots, visible, maps) for (keys, values), maps in layers]
        return self.decoder.head(self.decoder(newest, self.context, position=position, caches=caches))


class GraphSteps(CachedSteps):
    """Steps of one fixed shape, which on a GPU are recorded once as a CUDA graph and then replayed.

    A small decoder's step is bound there by launching kernels, so finished reports keep their rows, unread.
    """

    def __init__(self, decoder: ReportDecoder, context: Context, beams: int, length: int) -> None:
        super().__init__(decoder, context, beams, length)
        self.rows = torch.arange(len(self.visible), device=self.lanes.device)
        self.newest, self.position = self.lanes.new_zeros(len(self.rows), beams), self.lanes.new_zeros(1)
        self._widen(self.visible.shape[2])
        self.graph = self._record() if self.lanes.is_cuda else None

    def logits(self, tokens: Tensor) -> Tensor:
        self.newest.index_copy_(0, self.rows, tokens[:, :, -1])
        self.position.fill_(tokens.shape[2] - 1)
        if self.graph is None:
            self._run()
        else:
            self.graph.replay()
        return self.output[self.rows]

    def follow(self, parents: Tensor) -> None:
        super().follow(self.lanes.repeat(len(self.visible), 1).index_copy_(0, self.rows, parents))

    def drop(self, order: Tensor) -> None:
        self.rows = self.rows[order]

    def _run(self) -> None:
        self.output = self._step(self.newest, self.position)

    def _record(self) -> torch.cuda.CUDAGraph:
        """The warm-up writes only the first step's slots, which the first real step writes again.

        It also fills autocast's cache of weights, which the graph then reads: it must not outlive that context.
        """
        with torch.cuda.device(self.lanes.device):
            stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                self._run()
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                self._run()
        return graph
