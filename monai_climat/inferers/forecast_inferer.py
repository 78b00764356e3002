"""Running a forecasting network on a batch of visits."""

from collections.abc import Callable, Mapping
from typing import Any

from monai.inferers import Inferer
from torch import Tensor, arange

from monai_climat.networks.climat.forecast_network import both_modes


def centre_crop(image: Any, shape: tuple[int, ...]) -> Any:
    """A batch of images (a tensor, an array or None) cut to the network's shape. They can be cached larger."""
    if image is None:
        return None
    starts = [max(have - want, 0) // 2 for have, want in zip(image.shape[2:], shape[1:], strict=True)]
    return image[(..., *(slice(start, start + want) for start, want in zip(starts, shape[1:], strict=True)))]


class ForecastInferer(Inferer):
    """Forecasts each visit with today's grades hidden and, if the network takes them, again with them shown.

    The second set of rows follows the first, and each image passes the backbone once. The input is a dictionary with
    the arguments of `CLIMAT.forward`, or just the images.

    Args:
        flip: `logits` averages over each image and its mirror image, for a network that was trained with flips.
    """

    def __init__(self, *, flip: bool = False) -> None:
        self.flip = flip

    def __call__(self, inputs: Tensor | Mapping[str, Any], network: Any, *args: Any, **kwargs: Any) -> Any:
        batch = dict(inputs) if isinstance(inputs, Mapping) else {"image": inputs}
        batch["image"] = centre_crop(batch.get("image"), network.image_shape)
        if network.use_grades and batch.get("grades") is not None:
            grades = batch["grades"]
            batch["image_index"] = batch.get("image_index", arange(len(grades), device=grades.device)).repeat(2)
            batch["variables"] = batch["variables"].repeat(2, 1) if "variables" in batch else None
            batch["grades"] = both_modes(grades)
        names = ("image", "variables", "grades", "image_index", "features")
        return network(*args, **{name: batch[name] for name in names if batch.get(name) is not None}, **kwargs)

    def averaged(self, forward: Callable[[Mapping[str, Any]], Tensor], batch: Mapping[str, Any]) -> Tensor:
        """`forward(batch)`, or with `flip` its mean over the images and their mirror images."""
        if not self.flip or batch.get("image") is None:
            return forward(batch)
        mirrored = batch["image"].flip(3 if batch["image"].ndim == 4 else 2)
        return (forward(batch) + forward({**batch, "image": mirrored})) / 2

    def logits(self, batch: Mapping[str, Any], network: Any) -> Tensor:
        """An evaluating network's output as `B x modes x targets x (T+1) x classes`."""
        logits = self.averaged(lambda inputs: self(inputs, network), batch)
        return logits.unflatten(0, (-1, len(batch["grades"]))).transpose(0, 1)

    def step(self, network: Any) -> Callable[[Mapping[str, Any]], dict[str, Tensor]]:
        """The `step` with which a `FastEvaluator` predicts."""
        return lambda batch: {"logits": self.logits(batch, network)}
