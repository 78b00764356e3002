"""EKAGen: the classifiers, the mask and the generator as one network, from an image to a report."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from monai_climat.errors import UserError
from monai_climat.networks.ekagen.classifier import FindingClassifier
from monai_climat.networks.ekagen.decoder import ReportDecoder
from monai_climat.networks.ekagen.discriminative_map import DiscriminativeMap
from monai_climat.networks.ekagen.generator import POSITION_GRID, ReportGenerator
from monai_climat.networks.ekagen.patch_head import PatchLayer
from monai_climat.networks.encoders.factory import make_encoder

EncoderSpec = str | Mapping[str, Any]


class Observation(NamedTuple):
    """What the classifiers make of a batch of images."""

    logits: Tensor  # [batch, findings]
    gate: Tensor  # [batch, findings], boolean: the findings that are on
    maps: Tensor  # [batch, findings, rows, columns]: where the classifier sees each finding
    mask: Tensor  # [batch, 1, *image size], boolean; all true where nothing is dimmed
    whole: Tensor  # what the teacher is shown: the images, or their features if the generator has no backbone
    masked: Tensor  # what the student is shown, likewise
    descriptor: Tensor  # [batch, channels]: the classifier's pooled features, for finding similar images


class EKAGen(nn.Module):
    """Report generation with instance-level expert knowledge and a discriminative attention map (Bu et al., 2024).

    The classifier's findings gate the knowledge, the locator's maps for those findings mask the image, and the
    generator reads both. The last finding is "no finding", which is on when no other is. The classifier and the locator
    are trained beforehand, as `network.classifier` and `network.locator`. Here they stay fixed.

    An encoder is a name for `make_encoder`, or a mapping with that `name` and its options. The further option `size`
    resizes a classifier's input.

    Args:
        vocab_size: the number of tokens. None leaves the generator out, and the network is then only a classifier.
        num_findings: the number of findings, "no finding" included.
        in_channels: the number of channels in an image.
        classifier: the encoder of the DiagnosisBot.
        patch_head: as in `FindingClassifier`, for the DiagnosisBot.
        locator: the encoder of the anomaly locator. None lets the classifier serve.
        backbone: the generator's own CNN or ViT. With None it reads the features of the classifier's encoder, and
            if that is frozen it does so through an adapter of its own, a `PatchLayer`.
        pretrained: whether the encoders start from downloaded weights.
        adm: whether the image is masked.
        theta, gamma, dilation: as in `ADMMask`.
        generator: the sizes and the kind of knowledge, as in `ReportGenerator`.

    Example:
        >>> network = EKAGen(vocab_size=50, classifier="tiny", backbone="tiny", pretrained=False, knowledge="none")
        >>> network(torch.rand(2, 1, 64, 64), torch.tensor([[1, 7, 8], [1, 9, 2]])).shape
        torch.Size([2, 3, 50])
    """

    def __init__(
        self,
        vocab_size: int | None,
        *,
        num_findings: int = 14,
        in_channels: int = 1,
        classifier: EncoderSpec = "resnet18",
        patch_head: Mapping[str, float] | None = None,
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

        encoder, size = build(classifier)
        self.classifier = FindingClassifier(encoder, num_findings, size=size, patch_head=patch_head)
        self.adm = DiscriminativeMap(theta=theta, gamma=gamma, dilation=dilation) if adm and vocab_size else None
        self.locator = None
        if locator and self.adm:
            encoder, size = build(locator)
            self.locator = FindingClassifier(encoder, num_findings, size=size)
        self.reads_features = not backbone
        self.has_adapter = self.reads_features and self.classifier.frozen
        self.generator = None
        if vocab_size:
            channels = self.classifier.encoder.out_channels
            if self.has_adapter:
                reader = PatchLayer(channels, self.classifier.head.hidden.out_channels)
            else:
                reader = build(backbone)[0] if backbone else nn.Identity()
            channels = getattr(reader, "out_channels", channels)
            self.generator = ReportGenerator(reader, channels, vocab_size, num_findings=num_findings, **generator)
        self.train()

    @property
    def decoder(self) -> ReportDecoder:
        return self.require_generator().decoder

    def require_generator(self) -> ReportGenerator:
        if self.generator is None:
            raise UserError("This network is only a classifier, and writes no text. Build it with a vocab_size.")
        return self.generator

    def train(self, mode: bool = True) -> Self:
        """Only the generator ever trains through this module."""
        super().train(False)
        self.training = mode
        if self.generator is not None:
            self.generator.train(mode)
        return self

    def start_adapter(self) -> None:
        """Start the generator's adapter, if it has one, from the hidden layer that the classifier has learned."""
        if self.has_adapter:
            self.require_generator().backbone.load_state_dict(self.classifier.head.hidden.state_dict())

    def __prepare_scriptable__(self) -> nn.Module:
        raise UserError("TorchScript cannot hold the writing of reports. To export the classifier, add --use_trace.")

    def forward(self, image: Tensor, tokens: Tensor | None = None, gate: Tensor | None = None) -> Tensor:
        """The logits [batch, tokens, vocabulary] of the token after each of `tokens`, for images in 0..1.

        `gate` [batch, findings] takes the place of the classifier's findings. Without `tokens`, the result is the
        findings' probabilities [batch, findings], before calibration.
        """
        if tokens is None:
            return self.classifier(image).sigmoid()
        observation = self.observe(image, gate)
        return self.require_generator()(observation.masked, tokens, observation.gate)

    def gate_of(self, logits: Tensor) -> Tensor:
        """Which findings are on [batch, findings], by the classifier's thresholds."""
        found = (logits.sigmoid() > self.classifier.thresholds.to(logits.device))[:, :-1]
        return torch.cat([found, ~found.any(1, keepdim=True)], 1)

    @torch.no_grad()
    def observe(self, image: Tensor, gate: Tensor | None = None, features: Tensor | None = None) -> Observation:
        """Everything that comes before the generator. Training and inference both go through here.

        Args:
            image: [batch, channels, rows, columns] in 0..1.
            gate: takes the place of the classifier's findings, for the knowledge and for the mask.
            features: `classifier.features(image)`, if they are at hand already.
        """
        image = image.as_subclass(Tensor)
        features = self.classifier.features(image) if features is None else features.float()
        outputs = self.classifier.classify(features)
        logits = outputs.logits.mean(1)
        gate = self.gate_of(logits) if gate is None else gate.as_subclass(Tensor).bool()
        whole = self._pooled(features) if self.reads_features else image
        masked = whole
        mask = torch.ones_like(image[:, :1], dtype=torch.bool)
        rows = gate[:, :-1].any(1).nonzero()[:, 0]  # the other images are not masked, and need no further network
        if self.adm is not None and len(rows):
            locator = self.locator or self.classifier
            scores = locator.classify(locator.features(image[rows])).scores if self.locator else outputs.scores[rows]
            maps = locator.activation_maps(scores.mean(1))
            mask[rows] = self.adm.mask(maps[:, :-1], gate[rows, :-1], image.shape[2:])
            dimmed = self.adm.dim(image[rows], mask[rows])
            masked = whole.clone()
            masked[rows] = (self._pooled(self.classifier.features(dimmed)) if self.reads_features else dimmed).to(whole)
        regions = self.classifier.region_maps(outputs.scores).mean(1)
        return Observation(logits, gate, regions, mask, whole, masked, self.describe(features))

    def describe(self, features: Tensor) -> Tensor:
        """Each image's mean over the last features that the classifier has learned, for finding similar images."""
        learned = self.classifier.head.hidden(features) if self.classifier.frozen else features
        return learned.mean((2, 3), dtype=torch.float32)

    def _pooled(self, features: Tensor) -> Tensor:
        """An adapter reads a coarser grid than the classifier does, which makes the generator much cheaper."""
        if not self.has_adapter:
            return features
        return functional.adaptive_avg_pool2d(features, [min(side, POSITION_GRID) for side in features.shape[2:]])
