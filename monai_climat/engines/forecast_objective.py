"""One training step of a forecasting network."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from monai_climat.engines.objective import Objective
from monai_climat.inferers.forecast_inferer import ForecastInferer
from monai_climat.networks.climat.forecast_network import both_modes_labels


class ForecastObjective(Objective):
    """Teaches one network to forecast both with and without today's grade.

    Args:
        image_dropout: the share of training rows whose image is withheld, so that a row without one can be answered.
    """

    def __init__(
        self, network: nn.Module, loss: nn.Module, inferer: ForecastInferer, *, image_dropout: float = 0.0
    ) -> None:
        super().__init__(network)
        self.loss, self.inferer, self.image_dropout = loss, inferer, image_dropout

    def _labels(self, batch: Mapping[str, Any]) -> Tensor:
        return both_modes_labels(batch["grades"], batch["label"]) if self.network.use_grades else batch["label"]

    def forward(self, batch: Mapping[str, Any]) -> Tensor:
        if self.image_dropout:
            index = batch["image_index"]
            withheld = torch.rand(index.shape, device=index.device) < self.image_dropout
            batch = {**batch, "image_index": torch.where(withheld, -1, index)}
        return self.loss(self.inferer(batch, self.network), self._labels(batch))

    def before_validation(self) -> None:
        if hasattr(self.loss, "tau"):
            self.network.tau.copy_(self.loss.tau.detach())

    def validate(self, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        """The log loss, whichever loss trains; with the "logits" and "labels" of each mode, for calibration."""
        logits = self.inferer.logits(batch, self.network)
        labels = self._labels(batch).unflatten(0, (-1, len(logits))).transpose(0, 1)
        losses = -logits.log_softmax(-1).gather(-1, labels.clamp(min=0)[..., None])[..., 0] * (labels >= 0)
        return {
            "loss": losses.sum((1, 2, 3)),
            "count": (labels >= 0).sum((1, 2, 3)),
            "logits": logits,
            "labels": labels,
        }
