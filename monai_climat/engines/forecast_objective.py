"""One training step of a forecasting model."""

from collections.abc import Mapping

import torch
from monai.engines import PrepareBatch
from torch import Tensor, nn

from monai_climat.engines.augmentation import Augmentation, augment
from monai_climat.engines.device import to_device
from monai_climat.engines.objective import Objective
from monai_climat.inferers.forecast_inferer import ForecastInferer
from monai_climat.losses.horizon_loss import HorizonLoss
from monai_climat.networks.climat.grade_known import by_visit, doubled_labels
from monai_climat.networks.climat.model import ForecastModel


class ForecastObjective(Objective):
    """Teaches one model to forecast both with and without today's grade.

    Args:
        network: the model.
        loss: one of this package's forecasting losses, or a stock classification loss. The latter is given logits
            `labels x classes` and class indices, for the labels that are not missing.
        inferer: runs the model on a batch.
        image_dropout: the share of training rows whose image is withheld, so that a row without one can be answered.

    Example:
        >>> from monai_climat.networks import CLIMAT
        >>> model = ForecastModel(CLIMAT([3], 2, variables=4, backbone=None))
        >>> objective = ForecastObjective(model, nn.CrossEntropyLoss(), ForecastInferer())
    """

    def __init__(
        self, network: ForecastModel, loss: nn.Module, inferer: ForecastInferer, *, image_dropout: float = 0.0
    ) -> None:
        super().__init__(network)
        self.loss = loss
        self.inferer = inferer
        self.image_dropout = image_dropout

    def inputs_and_labels(self, batch: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], Tensor]:
        """What the inferer takes, and the labels for what it gives."""
        inputs = dict(batch)
        if self.training and self.network.training and self.image_dropout:
            index = batch["image_index"]
            is_withheld = torch.rand(index.shape, device=index.device) < self.image_dropout
            inputs["image_index"] = torch.where(is_withheld, -1, index)
        return inputs, doubled_labels(batch["grades"], batch["label"]) if self.network.use_grades else batch["label"]

    def loss_of(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The loss of the inferer's logits. A stock trainer takes this as its `loss_function`."""
        if isinstance(self.loss, HorizonLoss):
            return self.loss(logits, labels)
        is_labelled = labels >= 0
        return self.loss(logits[is_labelled], labels[is_labelled])

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        inputs, labels = self.inputs_and_labels(batch)
        return self.loss_of(self.inferer(inputs, self.network), labels)

    def before_validation(self) -> None:
        if isinstance(self.loss, HorizonLoss):  # its parameters may just have been replaced by their moving average
            self.network.network.tau.copy_(self.loss.tau.detach())

    def validate(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The log loss, whichever loss trains, and the "logits" and "labels" by visit, for calibration."""
        inputs, labels = self.inputs_and_labels(batch)
        logits = self.inferer.logits(inputs, self.network)
        labels = by_visit(labels, len(logits))
        is_labelled = labels >= 0
        losses = -logits.log_softmax(-1).gather(-1, labels.clamp(min=0)[..., None])[..., 0] * is_labelled
        return {"loss": losses.sum((1, 2, 3)), "count": is_labelled.sum((1, 2, 3)), "logits": logits, "labels": labels}


class PrepareForecastBatch(PrepareBatch):
    """The `prepare_batch` with which a stock trainer or evaluator takes a forecasting bundle's batches.

    Args:
        objective: gives the inputs and the labels.
        augmentation: a dictionary transform for the "image"; None for an evaluator.

    Example:
        >>> SupervisedTrainer(prepare_batch=PrepareForecastBatch(objective), ...)  # doctest: +SKIP
    """

    def __init__(self, objective: ForecastObjective, augmentation: Augmentation | None = None) -> None:
        self.objective = objective
        self.augmentation = augmentation

    def __call__(
        self, batchdata: Mapping[str, Tensor], device: str | torch.device = "cpu", non_blocking: bool = False
    ) -> tuple[dict[str, Tensor], Tensor]:
        return self.objective.inputs_and_labels(augment(to_device(batchdata, torch.device(device)), self.augmentation))
