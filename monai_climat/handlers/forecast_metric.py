"""`ForecastMetric` for ignite engines."""

from collections.abc import Callable

from monai.handlers import IgniteMetricHandler

from monai_climat.metrics.forecast.metric import ForecastMetric


class ForecastMetricHandler(IgniteMetricHandler):
    """Accumulates `ForecastMetric` over an epoch, as a key metric or an additional one of a trainer or evaluator.

    MONAI takes a higher key metric to be better. For log_loss, ranked_probability_score and ece, give the evaluator a
    `metric_cmp_fn` that says otherwise.

    Args:
        metric_name: the score, as for `ForecastMetric`.
        softmax: whether the predictions are logits, and not yet probabilities.
        reduction: "mean", or "none" for a score for each target and horizon.
        class_axis: the axis of a batch of predictions that holds the classes.
        output_transform: takes the predictions and the labels from the engine's output.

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
        class_axis: int = -1,
        output_transform: Callable[[object], object] = lambda output: output,
    ) -> None:
        metric = ForecastMetric(metric_name, softmax=softmax, reduction=reduction, class_axis=class_axis)
        super().__init__(metric_fn=metric, output_transform=output_transform, save_details=False)
