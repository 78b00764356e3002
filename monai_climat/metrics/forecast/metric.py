"""The forecast scores as a MONAI cumulative metric."""

import numpy as np
import torch
from monai.metrics import CumulativeIterationMetric

from monai_climat.errors import require_choice
from monai_climat.metrics.forecast.labelled_rows import Forecasts
from monai_climat.metrics.resampling import defined_mean

METRIC_NAMES = ("log_loss", "ranked_probability_score", "accuracy", "balanced_accuracy", "auc", "weighted_kappa", "ece")
PADDING = -5e3  # a network gives a class that a target does not have a logit below this


class ForecastMetric(CumulativeIterationMetric):
    """One score of graded forecasts over a whole evaluation, for each target and horizon or averaged over them.

    Predictions are `B x [targets x] [horizons x] classes`, and labels the same without the classes; -1 or NaN is
    missing. An undefined score is NaN, and is left out of the mean.

    Args:
        metric_name: log_loss, ranked_probability_score, accuracy, balanced_accuracy, auc (one-vs-one), weighted_kappa
            (quadratic) or ece (top label, 15 bins).
        softmax: whether the predictions are logits, and not yet probabilities.
        reduction: "mean", or "none" for a score for each target and horizon.

    Example:
        >>> metric = ForecastMetric("accuracy")
        >>> _ = metric(torch.tensor([[[2.0, 0.0]], [[1.0, 0.0]]]), torch.tensor([[0], [1]]))
        >>> float(metric.aggregate())
        0.5
    """

    def __init__(self, metric_name: str = "log_loss", *, softmax: bool = True, reduction: str = "mean") -> None:
        super().__init__()
        require_choice("metric_name", metric_name, METRIC_NAMES)
        require_choice("reduction", reduction, ("mean", "none"))
        self.metric_name, self.softmax, self.reduction = metric_name, softmax, reduction

    def _compute_tensor(self, y_pred: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if y_pred[..., 0].numel() != y.numel():
            raise ValueError(f"Predictions of shape {tuple(y_pred.shape)} do not fit labels of {tuple(y.shape)}.")
        return y_pred.float(), y.reshape(y_pred.shape[:-1]).float()

    def aggregate(self) -> torch.Tensor:
        predictions, labels = (buffer.cpu().double() for buffer in self.get_buffer())
        cells = predictions.reshape(len(labels), -1, predictions.shape[-1]).unbind(1)
        scores = np.array([self._score(*cell) for cell in zip(cells, labels.reshape(len(labels), -1).T, strict=True)])
        return torch.tensor(defined_mean(scores) if self.reduction == "mean" else scores.reshape(labels.shape[1:]))

    def _score(self, predictions: torch.Tensor, labels: torch.Tensor) -> float:
        predictions, observed = predictions[labels >= 0], labels[labels >= 0].long().numpy()
        if not len(observed):
            return np.nan
        if self.softmax:
            predictions = predictions[:, ~(predictions < PADDING).all(0)].softmax(-1)
        unknown = np.full(len(observed), -1)
        rows = Forecasts(np.arange(len(observed)), unknown, observed, predictions.numpy(), unknown, unknown)
        return float(rows.score()[self.metric_name][0])
