"""The forecast scores as a MONAI cumulative metric."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import torch
from monai.metrics import CumulativeIterationMetric

from monai_climat.errors import require_choice
from monai_climat.metrics.forecast.labelled_rows import Forecasts
from monai_climat.metrics.resampling import defined_mean

METRIC_NAMES = ("log_loss", "ranked_probability_score", "accuracy", "balanced_accuracy", "auc", "weighted_kappa", "ece")
PADDING = -5e3  # a network gives a class that a target does not have a logit below this

Batch: TypeAlias = torch.Tensor | Sequence[torch.Tensor | float]


class ForecastMetric(CumulativeIterationMetric):
    """One score of graded forecasts over an epoch of training or validation.

    Predictions have a batch axis, a class axis and any others, such as targets and horizons. Each position on the
    other axes is scored apart. Labels lack the class axis; -1 or NaN is missing. An undefined score is NaN and stays
    out of the mean.

    Args:
        metric_name: log_loss, ranked_probability_score, accuracy, balanced_accuracy, auc (one-vs-one), weighted_kappa
            (quadratic) or ece (top label, 15 bins).
        softmax: whether the predictions are logits, and not yet probabilities.
        reduction: "mean", or "none" for a score for each target and horizon.
        class_axis: the axis of a batch of predictions that holds the classes.

    Example:
        >>> metric = ForecastMetric("accuracy")
        >>> _ = metric(torch.tensor([[[2.0, 0.0]], [[1.0, 0.0]]]), torch.tensor([[0], [1]]))
        >>> float(metric.aggregate())
        0.5
    """

    def __init__(
        self, metric_name: str = "log_loss", *, softmax: bool = True, reduction: str = "mean", class_axis: int = -1
    ) -> None:
        super().__init__()
        require_choice("metric_name", metric_name, METRIC_NAMES)
        require_choice("reduction", reduction, ("mean", "none"))
        self.metric_name = metric_name
        self.softmax = softmax
        self.reduction = reduction
        self.class_axis = class_axis

    def __call__(self, y_pred: Batch, y: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Add a batch, given as tensors or as the lists of single cases into which MONAI's engines split it."""
        return super().__call__(_collate(y_pred), _collate(y))

    def _compute_tensor(self, y_pred: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        classes_last = y_pred.movedim(self.class_axis, -1)
        if classes_last[..., 0].squeeze().shape != y.squeeze().shape:
            raise ValueError(
                f"Predictions of shape {tuple(y_pred.shape)} with class_axis={self.class_axis} do not fit labels of "
                f"{tuple(y.shape)}."
            )
        return classes_last.float(), y.reshape(classes_last.shape[:-1]).float()

    def aggregate(self) -> torch.Tensor:
        """The score of every batch since the last `reset`."""
        predictions, labels = (buffer.cpu().double() for buffer in self.get_buffer())
        scores = np.empty(labels.shape[1:])
        for position in np.ndindex(scores.shape):
            scores[position] = self._score(predictions[:, *position], labels[:, *position])
        return torch.tensor(defined_mean(scores.ravel()) if self.reduction == "mean" else scores)

    def _score(self, predictions: torch.Tensor, labels: torch.Tensor) -> float:
        labelled = labels >= 0
        if not labelled.any():
            return np.nan
        predictions = predictions[labelled]
        if self.softmax:
            padded = (predictions < PADDING).all(dim=0)
            predictions = predictions[:, ~padded].softmax(dim=-1)
        forecasts = Forecasts.from_arrays(labels[labelled].long().numpy(), predictions.numpy())
        return float(forecasts.score()[self.metric_name][0])


def _collate(batch: Batch) -> torch.Tensor:
    return batch if isinstance(batch, torch.Tensor) else torch.stack([torch.as_tensor(case) for case in batch])
