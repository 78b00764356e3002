"""A classifier head that looks for each finding in every patch of a frozen encoder's features."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from monai_climat.errors import UserError

POSITION_GRID = 6  # the side of the grid of learned position biases, which is resized to that of the features
GAIN = 4.0  # on the few weights outside the first layer, so that they learn faster than its many


class PatchLayer(nn.Module):
    """One hidden layer for every patch: standardise, apply a linear map, add a bias for the position, and rectify."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.out_channels = width
        self.weight = nn.Parameter(0.5 * torch.randn(width, channels) / math.sqrt(channels))
        self.position_bias = nn.Parameter(torch.zeros(1, width, POSITION_GRID, POSITION_GRID))
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("std", torch.ones(channels))

    @torch.no_grad()
    def fit_scale(self, features: Tensor) -> None:
        """Take each channel's mean and spread from a sample of features [images, channels, rows, columns]."""
        self.mean.copy_(features.float().mean((0, 2, 3)))
        self.std.copy_(features.float().std((0, 2, 3)).clamp(min=1e-4))

    def forward(self, features: Tensor) -> Tensor:
        """Map [batch, channels, rows, columns] to [batch, width, rows, columns]."""
        return self.on_patches(features).mT.unflatten(2, features.shape[2:])

    def on_patches(self, features: Tensor, patches: Tensor | slice = slice(None)) -> Tensor:
        """The output [batch, patches, width] for some patches, which are counted row by row."""
        position_bias = functional.interpolate(self.position_bias, features.shape[2:], mode="bilinear")
        centred = features.flatten(2)[:, :, patches].mT - self.mean
        hidden = functional.linear(centred, self.weight / self.std)
        return (hidden + GAIN * position_bias.flatten(2)[:, :, patches].mT.to(hidden.dtype)).relu()


class PatchHead(nn.Module):
    """Gives each patch a score for each finding, and pools the scores softly towards their maximum::

        logit_c = bias_c + log(mean over the patches p of exp(score_c(p)))

    One patch can therefore carry a finding, and the scores are its map. The last output is "no finding", whose logit is
    the negative of this formula, since no single patch can show it.

    There is a separate small network for each fold of the people. Each learns from all the other folds, so every study
    has a prediction from a network that did not learn it. In use, their logits are averaged.

    Args:
        channels: the number of features of a patch.
        num_findings: the number of outputs.
        folds: the number of networks.
        width: the hidden width of each.
        patch_share: the share of the patches, drawn at random, that an image keeps in training.
        shared_score: add one further score to those of all the outputs. It learns what is abnormal from every finding,
            so that a rare one need only learn how it differs.
    """

    def __init__(
        self,
        channels: int,
        num_findings: int,
        *,
        folds: int = 4,
        width: int = 48,
        patch_share: float = 0.3,
        shared_score: bool = False,
    ) -> None:
        super().__init__()
        if folds < 1 or not 0 < patch_share <= 1:
            raise UserError(f"Expected folds >= 1 and 0 < patch_share <= 1, but got {folds} and {patch_share}.")
        self.folds = folds
        self.patch_share = patch_share
        self.hidden = PatchLayer(channels, folds * width)
        self.weight = nn.Parameter(0.02 / GAIN * torch.randn(folds, num_findings, width))
        self.shared_weight = nn.Parameter(torch.zeros(folds, 1, width)) if shared_score else None
        self.bias = nn.Parameter(torch.zeros(folds, num_findings))

    def scores(self, features: Tensor) -> Tensor:
        """The scores [batch, folds, findings, rows, columns], in float32. A patch that is dropped scores -inf."""
        num_patches = features.shape[2:].numel()
        patches = torch.arange(num_patches, device=features.device)
        if self.training:
            patches = torch.randperm(num_patches, device=features.device)[: math.ceil(self.patch_share * num_patches)]
        hidden = self.hidden.on_patches(features, patches if self.training else slice(None))
        weight = self.weight if self.shared_weight is None else self.weight + self.shared_weight
        kept = functional.linear(hidden, GAIN * torch.block_diag(*weight)).mT.float()
        scores = kept.new_full((*kept.shape[:2], num_patches), -torch.inf)
        scores = scores.index_copy(2, patches, kept + math.log(num_patches / len(patches)))
        return scores.view(len(features), *self.bias.shape, *features.shape[2:])

    def pool(self, scores: Tensor) -> Tensor:
        """The logits [batch, folds, findings]."""
        pooled = scores.flatten(3).logsumexp(3) - math.log(scores.shape[3:].numel())
        return torch.cat([pooled[..., :-1], -pooled[..., -1:]], 2) + self.bias
