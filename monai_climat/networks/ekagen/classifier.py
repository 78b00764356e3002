"""The multi-label image classifier that serves as EKAGen's DiagnosisBot and as its anomaly locator."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from monai_climat.networks.ekagen.patch_head import PatchHead

REGION_TEMPERATURE = 2.0  # softens a patch head's map, so that a finding on both sides shows on both


class FoldOutputs(NamedTuple):
    """What each fold's head makes of a batch. A linear head counts as one fold."""

    logits: Tensor  # [batch, folds, findings]
    scores: Tensor  # [batch, folds, findings, rows, columns]: what each place adds to a finding's logit


class FindingClassifier(nn.Module):
    """An image encoder and a head, with a probability threshold for each finding.

    Args:
        encoder: maps images to a grid of features, channels first, and has the attribute `out_channels`.
        num_findings: the number of outputs.
        size: the side in pixels to which images are resized first. None leaves them as they are.
        patch_head: the options of a `PatchHead`, beneath which the encoder is frozen. None gives average pooling and a
            linear head, with which the encoder learns too.

    Example:
        >>> from monai_climat.networks import make_encoder
        >>> FindingClassifier(make_encoder("tiny"), num_findings=14)(torch.rand(2, 1, 64, 64)).shape
        torch.Size([2, 14])
    """

    def __init__(
        self,
        encoder: nn.Module,
        num_findings: int,
        *,
        size: int | None = None,
        patch_head: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.size = size
        self.frozen = patch_head is not None
        if patch_head is not None:
            self.encoder.requires_grad_(False).eval()
            self.head = PatchHead(encoder.out_channels, num_findings, **patch_head)
        else:
            self.head = nn.Linear(encoder.out_channels, num_findings)
            nn.init.normal_(self.head.weight, std=0.003)
        self.folds = self.head.folds if self.frozen else 1
        self.register_buffer("thresholds", torch.full((num_findings,), 0.5))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.train(mode and not self.frozen)
        return self

    def forward(self, image: Tensor) -> Tensor:
        """The logits [batch, findings] of images in 0..1."""
        return self.classify(self.features(image)).logits.mean(1)

    def features(self, image: Tensor) -> Tensor:
        """The encoder's output [batch, channels, rows, columns]."""
        if self.size is not None and image.shape[2:] != (self.size, self.size):
            image = functional.interpolate(image, (self.size, self.size), mode="bilinear", antialias=True)
        return self.encoder(image)

    def classify(self, features: Tensor) -> FoldOutputs:
        """Apply the head. The scores of a linear head are its class activation maps, which equal Grad-CAM's."""
        if self.frozen:
            scores = self.head.scores(features)
            return FoldOutputs(self.head.pool(scores), scores)
        with torch.autocast(features.device.type, enabled=False):
            logits = self.head(features.mean((2, 3), dtype=torch.float32))
            scores = functional.conv2d(features.float(), self.head.weight[..., None, None])
        return FoldOutputs(logits[:, None], scores[:, None])

    def activation_maps(self, scores: Tensor) -> Tensor:
        """Maps [..., rows, columns] for the ADM, which are positive where the scores speak for a finding."""
        return scores - scores.mean((-2, -1), keepdim=True) if self.frozen else scores

    def region_maps(self, scores: Tensor) -> Tensor:
        """Maps [..., rows, columns] of where a finding lies, if it is there at all. No value is negative."""
        if self.frozen:
            return (scores / REGION_TEMPERATURE).flatten(-2).softmax(-1).view_as(scores)
        return scores.relu()
