"""`ForecastMetric` for ignite engines."""

from collections.abc import Callable
from typing import Any

from monai.handlers import IgniteMetricHandler

from monai_climat.metrics.forecast.metric import ForecastMetric


class ForecastMetricHandler(IgniteMetricHandler):
    """Accumulates `ForecastMetric` over an epoch, for an evaluator's `key_val_metric` or `additional_metrics`.

    MONAI takes a higher key metric to be better. For log_loss, ranked_probability_score and ece, give the evaluator a
    `metric_cmp_fn` that says otherwise.

    Example:
        >>> from monai.handlers import from_engine
        >>> handler = ForecastMetricHandler("balanced_accuracy", output_transform=from_engine(["pred", "label"]))
    """

    def __init__(
        self,
        metric_name: str = "log_loss",
        *,
        softmax: bool = True,
        reduction: str = "mean",
        output_transform: Callable[[Any], Any] = lambda output: output,
    ) -> None:
        metric = ForecastMetric(metric_name, softmax=softmax, reduction=reduction)
        super().__init__(metric_fn=metric, output_transform=output_transform, save_details=False)
