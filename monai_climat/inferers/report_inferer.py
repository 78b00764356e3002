"""Greedy and beam decoding."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor

from monai_climat.errors import UserError, require_choice
from monai_climat.inferers.decoding_steps import CachedSteps, GraphSteps, UncachedSteps
from monai_climat.inferers.outline import ReportOutline
from monai_climat.networks.ekagen.decoder import Context, ReportDecoder
from monai_climat.networks.ekagen.network import EKAGen

STEPS: dict[str, Any] = {"cached": CachedSteps, "graph": GraphSteps, "uncached": UncachedSteps}
REDUCED_PRECISION_WIDTH = 256  # a narrower generator is faster in float32, and then no rounding changes a word


class ReportInferer(Inferer):
    """Write a report for each image by beam search, which with one beam is greedy decoding.

    Each image is encoded once, keys and values are cached, and a report leaves the batch when all its beams have
    ended. A report's score is::

        sum of its tokens' log-probabilities + length_bonus * number of tokens before the end token

    Args:
        beams: the number of hypotheses kept for each image.
        length_bonus: offsets the search's liking for short reports.
        outline: for a generator that was trained on outlined reports; it then states every finding of the gate.
        no_repeat: no run of this many tokens occurs twice in a report; 0 allows any.
        max_length: the most tokens written; by default, all that the network has positions for.
        pad_index, start_index, end_index: the special tokens.
        banned: other tokens that are never written, such as an unknown-word token.
        steps: "cached", "graph" (a CUDA graph), "uncached", or "auto" for a graph on a GPU and "cached" elsewhere.

    Example:
        >>> from monai_climat.networks import EKAGen
        >>> network = EKAGen(vocab_size=20, classifier="tiny", pretrained=False).eval()
        >>> ReportInferer(beams=3, max_length=8)(torch.rand(2, 1, 64, 64), network).shape
        torch.Size([2, 8])
    """

    def __init__(
        self,
        *,
        beams: int = 1,
        length_bonus: float = 0.0,
        outline: ReportOutline | None = None,
        no_repeat: int = 0,
        max_length: int | None = None,
        pad_index: int = 0,
        start_index: int = 1,
        end_index: int = 2,
        banned: Sequence[int] = (),
        steps: str = "auto",
    ) -> None:
        require_choice("way of stepping", steps, ("auto", *STEPS))
        if beams < 1:
            raise UserError(f"beams must be at least 1, but it is {beams}.")
        self.beams, self.length_bonus, self.no_repeat, self.max_length = beams, length_bonus, no_repeat, max_length
        self.outline = outline
        self.pad_index, self.start_index, self.end_index = pad_index, start_index, end_index
        self.banned, self.steps = [pad_index, start_index, *banned], steps

    @torch.no_grad()
    def __call__(self, inputs: Tensor, network: EKAGen, gate: Tensor | None = None) -> Tensor:
        """Tokens [B, max_length] without the start token; padding follows the end token.

        `network` must be in evaluation mode. `gate` takes the place of its classifier's findings.
        """
        seen = network.observe(inputs, gate)
        return self.write(network, seen.masked, seen.gate)

    def step(self, network: EKAGen) -> Callable[[Mapping[str, Any]], dict[str, Tensor]]:
        """The `step` with which a `FastEvaluator` drafts reports."""

        def draft(batch: Mapping[str, Any]) -> dict[str, Tensor]:
            seen = network.observe(batch["image"])
            kept = {name: getattr(seen, name) for name in ("probabilities", "mask", "descriptor")}
            return kept | {"tokens": self.write(network, seen.masked, seen.gate)}

        return draft

    @torch.no_grad()
    def write(self, network: EKAGen, view: Tensor, gate: Tensor) -> Tensor:
        """Decode from what the generator is shown of each image."""
        narrow = network.reads_features and network.decoder.head.in_features < REDUCED_PRECISION_WIDTH
        with torch.autocast(view.device.type, enabled=False) if narrow else nullcontext():
            return self.search(network.decoder, network.generator.context(view, gate), gate)

    @torch.no_grad()
    def search(self, decoder: ReportDecoder, context: Context, gate: Tensor) -> Tensor:
        """Decode images that are encoded already."""
        plan = self.outline.plan(gate) if self.outline else gate
        batch, device = len(context.memory), context.memory.device
        length = min(self.max_length or decoder.max_length, decoder.max_length)
        kind = self.steps if self.steps != "auto" else "graph" if device.type == "cuda" else "cached"
        steps = STEPS[kind](decoder, context, self.beams, length)
        bonus, banned, only_padding = self._token_scores(decoder.head.out_features, device)
        reports = torch.full((batch, length), self.pad_index, device=device)
        rows = torch.arange(batch, device=device)  # where each report that is still being written belongs
        tokens = torch.full((batch, self.beams, 1), self.start_index, device=device)
        scores = torch.full((batch, self.beams), -torch.inf, device=device)
        scores[:, 0] = 0
        for step in range(1, length + 1):
            gains = self._forbid_repeats(steps.logits(tokens).float().log_softmax(-1) + banned, tokens)
            if self.outline:
                gains = self.outline.constrain(gains, tokens, plan[rows], self.end_index)
            gains = torch.where(self._ended(tokens)[..., None], only_padding, gains + bonus)
            scores, chosen = (scores[..., None] + gains).flatten(1).topk(self.beams)
            parents, newest = chosen // len(bonus), chosen % len(bonus)
            if self.beams > 1:
                tokens = tokens.gather(1, parents[..., None].expand_as(tokens))
                steps.follow(parents)
            tokens = torch.cat([tokens, newest[..., None]], 2)
            done = (self._ended(tokens) | scores.isinf()).all(1) | (step == length)
            if done.any():
                reports[rows[done], :step] = tokens[done, 0, 1:]
                if done.all():
                    break
                order = _survivors(done)
                rows, tokens, scores = rows[order], tokens[order], scores[order]
                steps.drop(order)
        return reports

    def _token_scores(self, vocab_size: int, device: torch.device) -> Tensor:
        """Three scores for each token: its bonus, its ban, and that which leaves an ended beam only padding."""
        scores = torch.tensor([[float(self.length_bonus)], [0.0], [-torch.inf]]).repeat(1, vocab_size)
        scores[0, self.end_index] = scores[2, self.pad_index] = 0
        scores[1, self.banned] = -torch.inf
        return scores.to(device)

    def _ended(self, tokens: Tensor) -> Tensor:
        return (tokens[..., -1] == self.end_index) | (tokens[..., -1] == self.pad_index)

    def _forbid_repeats(self, gains: Tensor, tokens: Tensor) -> Tensor:
        if not 0 < self.no_repeat <= tokens.shape[2]:
            return gains
        runs = tokens.unfold(2, self.no_repeat, 1)  # [B, K, runs, no_repeat]
        begun_again = (runs[..., :-1] == runs[:, :, -1:, 1:]).all(-1)
        return gains.scatter_(2, torch.where(begun_again, runs[..., -1], self.pad_index), -torch.inf)


def _survivors(done: Tensor) -> Tensor:
    """The rows that carry on, ordered so that as few as possible move: the last ones fill the gaps."""
    count = int((~done).sum())
    order = torch.arange(count, device=done.device)
    order[done[:count]] = count + (~done[count:]).nonzero()[:, 0]
    return order
