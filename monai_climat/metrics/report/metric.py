"""Report scores as a MONAI cumulative metric."""

from collections.abc import Sequence

import pandas as pd
import torch
from monai.metrics import Cumulative, Metric

from monai_climat.data.reports.findings import Labeller
from monai_climat.errors import UserError, require_choice
from monai_climat.metrics.report.scores import score_reports
from monai_climat.metrics.report.verdict import SCORE_NAMES


class ReportMetric(Cumulative, Metric):
    """One corpus-level score of all the reports seen since the last `reset`, gathered from every process.

    BLEU and CIDEr are not means over batches, so the text itself is kept, as bytes in MONAI's buffers.

    Args:
        score: `bleu_1` to `bleu_4`, `rouge_l`, `cider`, `meteor`, or a clinical score such as `clinical_f1_micro`.

    Example:
        >>> metric = ReportMetric("rouge_l")
        >>> metric(y_pred=["No effusion."], y=["No effusion."])
        >>> metric.aggregate()
        tensor(1., dtype=torch.float64)
    """

    def __init__(self, score: str = "bleu_4", *, labeller: str | Labeller = "rules") -> None:
        super().__init__()
        require_choice("report score", score, SCORE_NAMES)
        self.score, self.labeller = score, labeller

    def __call__(self, y_pred: Sequence[str], y: Sequence[str]) -> None:
        """Add a batch of generated reports and their references."""
        if isinstance(y_pred, str) or isinstance(y, str) or len(y_pred) != len(y):
            raise UserError("ReportMetric takes two lists of reports, with a reference for each generated one.")
        encoded = (b"".join(report.encode() + b"\xff" for report in side) for side in (y_pred, y))  # Not in UTF-8.
        self.extend(*(torch.tensor(list(side), dtype=torch.uint8) for side in encoded))

    def aggregate(self) -> torch.Tensor:
        """The score; NaN where it is undefined."""
        generated, reference = (
            [report.decode() for report in side.cpu().numpy().tobytes().split(b"\xff")[:-1]]
            for side in self.get_buffer() or [torch.empty(0)] * 2
        )
        pairs = pd.DataFrame({"generated": generated, "reference": reference})
        scores = score_reports(pairs, labeller=self.labeller, meteor=self.score == "meteor", resamples=0)
        if self.score == "meteor" and scores["meteor"] is None:
            raise UserError(scores["conventions"]["meteor"])
        return torch.tensor(torch.nan if scores[self.score] is None else scores[self.score], dtype=torch.float64)
