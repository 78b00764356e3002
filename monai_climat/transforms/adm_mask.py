"""Dimming what a classifier does not look at."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.networks import eval_mode
from monai.transforms import MapTransform, Transform
from monai.utils import TransformBackends, convert_to_dst_type, convert_to_tensor
from torch import Tensor, nn

from monai_climat.errors import UserError, suggest
from monai_climat.networks.ekagen.discriminative_map import DiscriminativeMap


class ADMMask(Transform):
    """Keep the regions behind a classifier's findings and dim the rest, in a 2D or 3D image [channels, *spatial].

    A finding c is on when sigmoid(logit_c) exceeds its threshold. With G_c its Grad-CAM map, scaled to a peak of 1::

        mask = dilate(sum of G_c over the findings that are on > theta)
        output = image inside the mask, gamma * image outside it

    An image with no finding on is left as it is. The classifier runs once, whatever the number of findings.

    Args:
        classifier: any network from a batch of images to logits [batch, findings].
        target_layer: the name of its layer whose output, channels first, is explained.
        fc_layer: the name of its last linear layer, if only average pooling lies between the two. The maps then come
            from that layer's weights, with no gradients at all.
        thresholds: the probability above which a finding is on; one for all, or one each. 1 leaves a finding out.
        theta: the level above which the summed maps are inside the mask.
        gamma: the factor outside the mask.
        dilation: the width, in pixels, of the box that grows the mask.

    Example:
        >>> from monai.networks.nets import DenseNet121
        >>> classifier = DenseNet121(spatial_dims=2, in_channels=1, out_channels=14)
        >>> ADMMask(classifier, target_layer="class_layers.relu")(torch.rand(1, 64, 64)).shape
        torch.Size([1, 64, 64])
    """

    backend = [TransformBackends.TORCH]

    def __init__(
        self,
        classifier: nn.Module,
        *,
        target_layer: str,
        fc_layer: str | None = None,
        thresholds: float | Sequence[float] = 0.5,
        theta: float = 0.4,
        gamma: float = 0.4,
        dilation: int = 5,
    ) -> None:
        layers = dict(classifier.named_modules())
        for name in (target_layer, fc_layer or target_layer):
            if name not in layers:
                raise UserError(f"The classifier has no layer '{name}'. {suggest(name, layers)}")
        self.classifier = classifier
        self.target_layer = layers[target_layer]
        self.fc_layer = layers[fc_layer] if fc_layer else None
        self.thresholds = torch.as_tensor(thresholds).flatten()
        self.adm = DiscriminativeMap(theta=theta, gamma=gamma, dilation=dilation)

    def __call__(self, img: NdarrayOrTensor) -> NdarrayOrTensor:
        return self.dim(img, self.masks(convert_to_tensor(img)[None])[0])

    def dim(self, img: NdarrayOrTensor, mask: Tensor) -> NdarrayOrTensor:
        """Apply a mask to one image, which keeps its type and metadata but becomes floating point."""
        dimmed = self.adm.dim(convert_to_tensor(img), mask)
        return convert_to_dst_type(dimmed, img, dtype=dimmed.dtype)[0]

    def masks(self, images: Tensor) -> Tensor:
        """The boolean masks [batch, 1, *spatial] of a batch of images."""
        with torch.inference_mode(False), eval_mode(self.classifier), torch.set_grad_enabled(self.fc_layer is None):
            logits, features = self._classify(convert_to_tensor(images).to(next(self.classifier.parameters())).clone())
            if len(self.thresholds) not in (1, logits.shape[1]):
                raise UserError(f"Got {len(self.thresholds)} thresholds for {logits.shape[1]} findings. Give one each.")
            weights = self._weights(logits, features).float()  # [batch or 1, findings, channels]
        maps = (weights @ features.detach().flatten(2).float()).unflatten(2, features.shape[2:])
        gate = logits.detach().float().sigmoid() > self.thresholds.to(logits.device)
        return self.adm.mask(maps, gate, images.shape[2:]).to(images.device)

    def _classify(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and the target layer's output, at which gradients stop."""
        seen = []

        def capture(_layer: nn.Module, _inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
            seen.append(output.detach().requires_grad_())
            return seen[-1].clone()

        with self.target_layer.register_forward_hook(capture):
            logits = self.classifier(images)
        if not seen or seen[-1].ndim != images.ndim:
            raise UserError("target_layer must give a grid of features, channels first. Name a layer before pooling.")
        return logits, seen[-1]

    def _weights(self, logits: Tensor, features: Tensor) -> Tensor:
        """Grad-CAM's weight of each channel for each finding, up to a positive factor."""
        if self.fc_layer is not None:
            return self.fc_layer.weight.detach()[None]
        gradients = (torch.autograd.grad(logit, features, retain_graph=True)[0] for logit in logits.sum(0))
        return torch.stack([gradient.flatten(2).mean(2) for gradient in gradients], 1)


class ADMMaskd(MapTransform):
    """The dictionary form of `ADMMask`, whose other arguments it takes.

    Args:
        keys: the images to dim, each by its own mask.
        classifier: as in `ADMMask`.
        mask_postfix: if given, each mask is also stored under `<key>_<mask_postfix>`.
        allow_missing_keys: pass over a key that a case lacks.

    Example:
        >>> from monai.networks.nets import DenseNet121
        >>> classifier = DenseNet121(spatial_dims=2, in_channels=1, out_channels=14)
        >>> transform = ADMMaskd("image", classifier, target_layer="class_layers.relu", mask_postfix="mask")
        >>> sorted(transform({"image": torch.rand(1, 64, 64)}))
        ['image', 'image_mask']
    """

    backend = ADMMask.backend

    def __init__(
        self,
        keys: KeysCollection,
        classifier: nn.Module,
        *,
        mask_postfix: str | None = None,
        allow_missing_keys: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = ADMMask(classifier, **options)
        self.mask_postfix = mask_postfix

    def __call__(self, data: Mapping[Hashable, NdarrayOrTensor]) -> dict[Hashable, NdarrayOrTensor]:
        result = dict(data)
        for key in self.key_iterator(result):
            mask = self.transform.masks(convert_to_tensor(data[key])[None])[0]
            result[key] = self.transform.dim(data[key], mask)
            if self.mask_postfix:
                result[f"{key}_{self.mask_postfix}"] = convert_to_dst_type(mask, data[key], dtype=torch.bool)[0]
        return result
