"""EKAGen: the classifiers, the mask and the generator as one network, from an image to a report."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from monai_climat.networks.ekagen.classifier import FindingClassifier
from monai_climat.networks.ekagen.decoder import ReportDecoder
from monai_climat.networks.ekagen.discriminative_map import DiscriminativeMap
from monai_climat.networks.ekagen.generator import ReportGenerator
from monai_climat.networks.encoders.factory import make_encoder

EncoderSpec = str | Mapping[str, Any]


class Observation(NamedTuple):
    """What the classifiers make of a batch of images."""

    probabilities: Tensor  # [B, findings]
    gate: Tensor  # [B, findings], boolean
    mask: Tensor  # [B, 1, rows, columns], boolean; all true where nothing is dimmed
    whole: Tensor  # what the teacher is shown: the images, or their features if the generator has no backbone
    masked: Tensor  # what the student is shown, likewise
    descriptor: Tensor  # [B, channels]: the classifier's pooled features, for finding similar images


class EKAGen(nn.Module):
    """Report generation with instance-level expert knowledge and a discriminative attention map (Bu et al., 2024).

    The classifier's findings gate the knowledge, the locator's maps for those findings mask the image, and the
    generator reads both. The last finding is "no finding", which is on when no other is. The classifier and the locator
    are trained beforehand, as `network.classifier` and `network.locator`; here they stay fixed.

    An encoder is a name for `make_encoder`, or a mapping with that `name` and its options, in which `size` resizes a
    classifier's input and `freeze` fixes the first so many stages and, with `freeze_norm`, all batch norms.

    Args:
        vocab_size: the number of tokens.
        classifier: the encoder of the DiagnosisBot.
        locator: the encoder of the anomaly locator; None lets the classifier serve.
        backbone: the generator's own CNN or ViT; None lets it read the classifier's features.
        pretrained: whether the encoders start from downloaded weights.
        adm: whether the image is masked. `theta`, `gamma` and `dilation` are those of `ADMMask`.
        generator: sizes and the kind of knowledge; see `ReportGenerator`.

    Example:
        >>> network = EKAGen(vocab_size=50, classifier="tiny", backbone="tiny", pretrained=False, knowledge="none")
        >>> network(torch.rand(2, 1, 64, 64), torch.tensor([[1, 7, 8], [1, 9, 2]])).shape
        torch.Size([2, 3, 50])
    """

    def __init__(
        self,
        vocab_size: int,
        *,
        num_findings: int = 14,
        in_channels: int = 1,
        classifier: EncoderSpec = "resnet18",
        locator: EncoderSpec | None = None,
        backbone: EncoderSpec | None = None,
        pretrained: bool = True,
        adm: bool = True,
        theta: float = 0.4,
        gamma: float = 0.4,
        dilation: int = 5,
        **generator: Any,
    ) -> None:
        super().__init__()

        def build(spec: EncoderSpec) -> tuple[nn.Module, int | None]:
            options: dict[str, Any] = {"name": spec} if isinstance(spec, str) else dict(spec)
            size = options.pop("size", None)
            return make_encoder(in_channels=in_channels, pretrained=pretrained, **options), size

        def build_classifier(spec: EncoderSpec) -> FindingClassifier:
            encoder, size = build(spec)
            return FindingClassifier(encoder, num_findings, size=size)

        self.adm = DiscriminativeMap(theta=theta, gamma=gamma, dilation=dilation) if adm else None
        self.classifier = build_classifier(classifier)
        self.locator = build_classifier(locator) if locator and adm else None
        self.reads_features = not backbone
        own = build(backbone)[0] if backbone else nn.Identity()
        channels = (own if backbone else self.classifier.encoder).out_channels
        self.generator = ReportGenerator(own, channels, vocab_size, num_findings=num_findings, **generator)
        self.train()

    @property
    def decoder(self) -> ReportDecoder:
        return self.generator.decoder

    def train(self, mode: bool = True) -> "EKAGen":
        """Only the generator ever trains through this module."""
        super().train(False)
        self.training = mode
        self.generator.train(mode)
        return self

    def forward(self, image: Tensor, tokens: Tensor | None = None, gate: Tensor | None = None) -> Tensor:
        """The logits [B, T, vocabulary] of the token after each of `tokens` [B, T], for images in 0..1.

        `gate` [B, findings] takes the place of the classifier's findings. Without `tokens` there is no text to carry
        on, and the result is the findings' probabilities [B, findings].
        """
        if tokens is None:
            return self.classifier(image).sigmoid()
        seen = self.observe(image, gate)
        return self.generator(seen.masked, tokens, seen.gate)

    @torch.no_grad()
    def observe(self, image: Tensor, gate: Tensor | None = None) -> Observation:
        """Everything that comes before the generator. Training and inference both go through here."""
        image = image.as_subclass(Tensor)
        features = self.classifier.features(image)
        probabilities = self.classifier.logits(features).sigmoid()
        if gate is None:
            found = (probabilities > self.classifier.thresholds)[:, :-1]
            gate = torch.cat([found, ~found.any(1, keepdim=True)], 1)
        gate = gate.as_subclass(Tensor).bool()
        whole = masked = features if self.reads_features else image
        mask = torch.ones_like(image[:, :1], dtype=torch.bool)
        rows = gate[:, :-1].any(1).nonzero()[:, 0]  # the others are not masked, and need no further network
        if self.adm is not None and len(rows):
            locator = self.locator or self.classifier
            maps = locator.activation_maps(locator.features(image[rows]) if self.locator else features[rows])
            mask[rows] = self.adm.mask(maps[:, :-1], gate[rows, :-1], image.shape[2:])
            dimmed = self.adm.dim(image[rows], mask[rows])
            masked = whole.clone()
            masked[rows] = self.classifier.features(dimmed) if self.reads_features else dimmed
        return Observation(probabilities, gate, mask, whole, masked, features.mean((2, 3), dtype=torch.float32))
