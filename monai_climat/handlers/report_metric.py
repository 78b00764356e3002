"""Report scores on an ignite engine."""

from collections.abc import Callable

from monai.handlers import IgniteMetricHandler

from monai_climat.data.reports.findings import Labeller
from monai_climat.metrics.report.metric import ReportMetric


class ReportMetricHandler(IgniteMetricHandler):
    """`ReportMetric` for an evaluator's `key_val_metric` or `additional_metrics`.

    Args:
        score: the name of the score, as in `ReportMetric`.
        labeller: what reads the findings out of the reports.
        output_transform: takes the engine's output to two lists of text, the generated reports and their references,
            as `monai.handlers.from_engine(["pred", "label"])` does.

    Example:
        >>> metrics = {"val_f1": ReportMetricHandler("clinical_f1_micro")}
    """

    def __init__(
        self,
        score: str = "bleu_4",
        *,
        labeller: str | Labeller = "rules",
        output_transform: Callable = lambda output: output,
    ) -> None:
        metric = ReportMetric(score, labeller=labeller)
        super().__init__(metric_fn=metric, output_transform=output_transform, save_details=False)
