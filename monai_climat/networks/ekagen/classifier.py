"""The multi-label image classifier that serves as EKAGen's DiagnosisBot and as its anomaly locator."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class FindingClassifier(nn.Module):
    """An image encoder, average pooling and a linear head, with a probability threshold for each finding.

    Args:
        encoder: maps images to a grid of features, channels first, and has the attribute `out_channels`.
        num_findings: the number of outputs.
        size: the side in pixels to which images are resized first. None leaves them as they are.

    Example:
        >>> from monai_climat.networks import make_encoder
        >>> FindingClassifier(make_encoder("tiny"), num_findings=14)(torch.rand(2, 1, 64, 64)).shape
        torch.Size([2, 14])
    """

    def __init__(self, encoder: nn.Module, num_findings: int, *, size: int | None = None) -> None:
        super().__init__()
        self.encoder = encoder
        self.size = size
        self.head = nn.Linear(encoder.out_channels, num_findings)
        nn.init.normal_(self.head.weight, std=0.003)
        self.register_buffer("thresholds", torch.full((num_findings,), 0.5))

    def forward(self, image: Tensor) -> Tensor:
        """The logits [batch, findings] of images in 0..1."""
        return self.logits(self.features(image))

    def features(self, image: Tensor) -> Tensor:
        """The encoder's output [batch, channels, rows, columns]."""
        if self.size is not None and image.shape[2:] != (self.size, self.size):
            image = functional.interpolate(image, (self.size, self.size), mode="bilinear", antialias=True)
        return self.encoder(image)

    def logits(self, features: Tensor) -> Tensor:
        """The logits [batch, findings], always in float32."""
        with torch.autocast(features.device.type, enabled=False):
            return self.head(features.mean((2, 3), dtype=torch.float32))

    def activation_maps(self, features: Tensor) -> Tensor:
        """Each finding's class activation map [batch, findings, rows, columns], which here equals its Grad-CAM map."""
        with torch.autocast(features.device.type, enabled=False):
            return functional.conv2d(features.float(), self.head.weight[..., None, None])
