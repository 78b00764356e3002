"""A trained grading model as the backbone of another model."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from monai_climat.networks.climat.model import ForecastModel


class GraderEncoder(nn.Module):
    """Gives a grader's image tokens as a grid of features, with what it makes of the whole image in every cell.

    The channels are, in order: the evidence `log(p(group | image) / p(group))` for each group of grades, the expected
    grade's distance from the usual one, and the grader's tokens. Adding the evidence to the logits of another cohort's
    grade frequencies gives that cohort's probabilities, by Bayes' rule.

    Args:
        grader: a model that grades one target from an image alone.
        groups: for each evidence channel, the indices of the grader's classes that it covers.
        mirror: in evaluation mode, average over each image and its mirror image.

    Example:
        >>> from monai_climat.networks import CLIMAT
        >>> grader = ForecastModel(CLIMAT([5], backbone="tiny", image_size=32, image_width=16))
        >>> GraderEncoder(grader, [[0, 1], [2], [3], [4]]).eval()(torch.rand(2, 1, 32, 32)).shape
        torch.Size([2, 21, 4, 4])
    """

    def __init__(self, grader: ForecastModel, groups: Sequence[Sequence[int]] = (), *, mirror: bool = False) -> None:
        super().__init__()
        self.grader = grader
        self.mirror = mirror
        membership = torch.zeros(grader.network.num_classes[0], len(groups))
        for channel, classes in enumerate(groups):
            membership[list(classes), channel] = 1
        self.register_buffer("membership", membership, persistent=False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.grader.transition_model is not None:
            self.grader.transition_model.eval()  # it is fitted already, and has nothing to learn
        return self

    def forward(self, image: Tensor) -> Tensor:
        tokens, logits = self._read(image)
        if self.mirror and not self.training:
            mirrored_tokens, mirrored_logits = self._read(image.flip(-1))
            tokens = (tokens + mirrored_tokens.flip(-1)) / 2
            logits = (logits + mirrored_logits) / 2
        with torch.autocast(image.device.type, enabled=False):
            summary = self._summarise(logits.float().softmax(-1))
        return torch.cat([summary[:, :, None, None].expand(-1, -1, *tokens.shape[2:]), tokens.float()], dim=1)

    def _read(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The normalised tokens `B x width x rows x columns`, and the logits `B x classes`."""
        tokeniser = self.grader.network.tokeniser
        features = tokeniser.encode(image)
        assert features is not None
        tokens = tokeniser.projection(features.permute(0, 2, 3, 1))
        tokens = functional.layer_norm(tokens, (tokeniser.image_width,))
        return tokens.permute(0, 3, 1, 2), self.grader(features=features)[:, 0, 0]

    def _summarise(self, probabilities: Tensor) -> Tensor:
        frequencies = self.grader.todays_frequencies()[0]
        evidence = ((probabilities @ self.membership).clamp(min=1e-6) / (frequencies @ self.membership)).log()
        grades = torch.arange(len(frequencies), dtype=frequencies.dtype, device=frequencies.device)
        return torch.cat([evidence, (probabilities - frequencies) @ grades[:, None]], dim=1)
