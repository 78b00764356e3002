"""Running a forecasting model on a batch of visits."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from monai_climat.networks.climat.grade_known import by_visit, doubled_grades

Batch = Mapping[str, Tensor]
Images = TypeVar("Images", Tensor, np.ndarray)
MODEL_INPUTS = ("image", "variables", "grades", "image_index", "features")


def centre_crop(images: Images, image_shape: tuple[int, ...]) -> Images:
    """A batch of prepared images cut to a network's `image_shape`. They may be larger, to leave room for shifts."""
    slices = [slice(None), slice(None)]
    for side, wanted in zip(images.shape[2:], image_shape[1:], strict=True):
        start = max(side - wanted, 0) // 2
        slices.append(slice(start, start + wanted))
    return images[tuple(slices)]


class ForecastInferer(Inferer):
    """Forecasts each visit with today's grades hidden and, if the model takes them, again with them known.

    The second set of rows follows the first, and each image passes the backbone once. The input is a dictionary with
    the arguments of `ForecastModel.forward`, or just the images. An image larger than the network's is cropped.

    Args:
        flip: `logits` averages over each image and its mirror image, for a network that was trained with flips.

    Example:
        >>> from monai_climat.networks import CLIMAT
        >>> ForecastInferer()(torch.rand(2, 1, 40, 40), CLIMAT(5, 1, backbone="tiny", image_size=32)).shape
        torch.Size([2, 2, 5])
    """

    def __init__(self, *, flip: bool = False) -> None:
        self.flip = flip

    def __call__(self, inputs: Tensor | Batch, network: nn.Module, *args: object, **kwargs: object) -> Tensor:
        given = inputs if isinstance(inputs, Mapping) else {"image": inputs}
        batch = {name: given[name] for name in MODEL_INPUTS if given.get(name) is not None}
        if "image" in batch:
            batch["image"] = centre_crop(batch["image"], network.image_shape)
        grades = batch.pop("grades", None)
        if grades is not None and getattr(network, "use_grades", False):
            batch["grades"] = doubled_grades(grades)
            batch["image_index"] = batch.get("image_index", torch.arange(len(grades), device=grades.device)).repeat(2)
            if "variables" in batch:
                batch["variables"] = batch["variables"].repeat(2, 1)
        return network(*args, **batch, **kwargs)

    def averaged(self, forward: Callable[[Batch], Tensor], batch: Batch) -> Tensor:
        """`forward(batch)`, or with `flip` its mean over the images and their mirror images."""
        if not self.flip or batch.get("image") is None:
            return forward(batch)
        left_to_right = 3 if batch["image"].ndim == 4 else 2
        return (forward(batch) + forward({**batch, "image": batch["image"].flip(left_to_right)})) / 2

    def logits(self, batch: Batch, network: nn.Module) -> Tensor:
        """An evaluating model's output, as `visits x grade_known x targets x (T+1) x classes`."""
        return by_visit(self.averaged(lambda inputs: self(inputs, network), batch), len(batch["grades"]))

    def step(self, network: nn.Module) -> Callable[[Batch], dict[str, Tensor]]:
        """The `step` with which a `FastEvaluator` predicts."""
        return lambda batch: {"logits": self.logits(batch, network)}
