"""Greedy and beam decoding."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext

import torch
from monai.inferers import Inferer
from torch import Tensor

from monai_climat.errors import UserError, require_choice
from monai_climat.inferers.decoding_steps import CachedSteps, GraphSteps, UncachedSteps
from monai_climat.inferers.outline import ReportOutline
from monai_climat.networks.ekagen.decoder import Context, ReportDecoder
from monai_climat.networks.ekagen.network import EKAGen

STEPS = {"cached": CachedSteps, "graph": GraphSteps, "uncached": UncachedSteps}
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
        pad_index: the token that fills a report after its end.
        start_index: the token that starts a report.
        end_index: the token that ends a report.
        banned: other tokens that are never written, such as an unknown-word token.
        steps: "cached", "uncached", or "graph", which replays a CUDA graph and has not been run on a GPU.

    Example:
        >>> from monai_climat.networks import EKAGen
        >>> network = EKAGen(vocab_size=20, classifier="tiny", pretrained=False, knowledge="none").eval()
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
        steps: str = "cached",
    ) -> None:
        require_choice("way of stepping", steps, STEPS)
        if beams < 1:
            raise UserError(f"beams must be at least 1, but it is {beams}.")
        self.beams = beams
        self.length_bonus = length_bonus
        self.outline = outline
        self.no_repeat = no_repeat
        self.max_length = max_length
        self.pad_index = pad_index
        self.start_index = start_index
        self.end_index = end_index
        self.banned = [pad_index, start_index, *banned]
        self.steps = steps

    @torch.no_grad()
    def __call__(self, inputs: Tensor, network: EKAGen, gate: Tensor | None = None) -> Tensor:
        """Tokens [B, max_length] without the start token; padding follows the end token.

        `network` must be in evaluation mode. `gate` takes the place of its classifier's findings.
        """
        observation = network.observe(inputs, gate)
        return self.write(network, observation.masked, observation.gate)

    def step(self, network: EKAGen) -> Callable[[Mapping[str, Tensor]], dict[str, Tensor]]:
        """The `step` with which a `FastEvaluator` drafts reports."""

        def draft(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
            observation = network.observe(batch["image"])
            outputs = {name: getattr(observation, name) for name in ("logits", "maps", "mask", "descriptor")}
            if network.generator is not None:
                outputs["tokens"] = self.write(network, observation.masked, observation.gate)
            return outputs

        return draft

    @torch.no_grad()
    def write(self, network: EKAGen, view: Tensor, gate: Tensor) -> Tensor:
        """Decode from what the generator is shown of each image."""
        narrow = network.reads_features and network.decoder.head.in_features < REDUCED_PRECISION_WIDTH
        with torch.autocast(view.device.type, enabled=False) if narrow else nullcontext():
            return self.search(network.decoder, network.require_generator().context(view, gate), gate)

    @torch.no_grad()
    def search(self, decoder: ReportDecoder, context: Context, gate: Tensor) -> Tensor:
        """Decode images that are encoded already."""
        batch = len(context.memory)
        device = context.memory.device
        vocab_size = decoder.head.out_features
        max_length = min(self.max_length or decoder.max_length, decoder.max_length)
        steps = STEPS[self.steps](decoder, context, self.beams, max_length)
        headings = self.outline.headings(gate) if self.outline else gate
        bonus, ban, only_padding = self._token_scores(vocab_size, device)

        reports = torch.full((batch, max_length), self.pad_index, device=device)
        rows = torch.arange(batch, device=device)  # the row of `reports` for each report that is still being written
        tokens = torch.full((batch, self.beams, 1), self.start_index, device=device)
        scores = torch.full((batch, self.beams), -torch.inf, device=device)
        scores[:, 0] = 0  # the beams start alike, so only one of them counts
        for length in range(1, max_length + 1):
            log_probs = steps.logits(tokens).float().log_softmax(-1) + ban
            log_probs = self._forbid_repeats(log_probs, tokens)
            if self.outline:
                log_probs = self.outline.constrain(log_probs, tokens, headings[rows], self.end_index)
            log_probs = torch.where(self._has_ended(tokens)[..., None], only_padding, log_probs + bonus)
            scores, chosen = (scores[..., None] + log_probs).flatten(1).topk(self.beams)
            if self.beams > 1:
                parents = chosen // vocab_size
                tokens = tokens.gather(1, parents[..., None].expand_as(tokens))
                steps.reorder_beams(parents)
            tokens = torch.cat([tokens, (chosen % vocab_size)[..., None]], 2)

            finished = (self._has_ended(tokens) | scores.isinf()).all(1) | (length == max_length)
            if finished.any():
                reports[rows[finished], :length] = tokens[finished, 0, 1:]
                if finished.all():
                    break
                kept = _unfinished_rows(finished)
                rows = rows[kept]
                tokens = tokens[kept]
                scores = scores[kept]
                steps.keep_reports(kept)
        return reports

    def _token_scores(self, vocab_size: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """Three scores for each token: its length bonus, its ban, and its score in a beam that has ended."""
        bonus = torch.full((vocab_size,), float(self.length_bonus), device=device)
        bonus[self.end_index] = 0
        ban = torch.zeros_like(bonus)
        ban[self.banned] = -torch.inf
        only_padding = torch.full_like(bonus, -torch.inf)
        only_padding[self.pad_index] = 0
        return bonus, ban, only_padding

    def _has_ended(self, tokens: Tensor) -> Tensor:
        return (tokens[..., -1] == self.end_index) | (tokens[..., -1] == self.pad_index)

    def _forbid_repeats(self, log_probs: Tensor, tokens: Tensor) -> Tensor:
        """Rule out each token that would complete a run of `no_repeat` tokens for the second time."""
        if not 0 < self.no_repeat <= tokens.shape[2]:
            return log_probs
        runs = tokens.unfold(2, self.no_repeat, 1)  # [batch, beams, runs, no_repeat]
        has_begun_again = (runs[..., :-1] == runs[:, :, -1:, 1:]).all(-1)
        return log_probs.scatter_(2, torch.where(has_begun_again, runs[..., -1], self.pad_index), -torch.inf)


def _unfinished_rows(finished: Tensor) -> Tensor:
    """The rows that carry on. The last ones fill the gaps, so that as few as possible have to move."""
    count = int((~finished).sum())
    rows = torch.arange(count, device=finished.device)
    rows[finished[:count]] = count + (~finished[count:]).nonzero()[:, 0]
    return rows
