"""Applying any dictionary transform to the images of a batch."""

from collections.abc import Callable, Mapping

import torch
from monai.transforms import Compose, Randomizable
from monai.utils import convert_to_tensor
from torch import Tensor

from monai_climat.transforms.batch_augment import RandBatchAugmentd

Augmentation = Callable[[Mapping[str, Tensor]], Mapping[str, Tensor]]


def augment(batch: dict[str, Tensor], augmentation: Augmentation | None) -> dict[str, Tensor]:
    """The batch with its "image" augmented. The draw follows from torch's seed, so a resumed run repeats it."""
    if augmentation is None or "image" not in batch:
        return batch
    if isinstance(augmentation, Randomizable):
        augmentation.set_random_state(int(torch.randint(2**31, ())))
    return batch | {"image": _apply(augmentation, batch["image"])}


def _apply(transform: Augmentation, images: Tensor) -> Tensor:
    if isinstance(transform, RandBatchAugmentd):
        return transform({"image": images})["image"]
    if isinstance(transform, Compose) and type(transform) is Compose:  # not OneOf and the like
        for step in transform.transforms:
            images = _apply(step, images)
        return images
    # A stock transform is made for one image at a time.
    return torch.stack([convert_to_tensor(transform({"image": image})["image"], track_meta=False) for image in images])
