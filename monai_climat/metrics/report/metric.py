"""Report scores as a MONAI cumulative metric."""

from collections.abc import Sequence

import pandas as pd
import torch
from monai.metrics import Cumulative, Metric

from monai_climat.data.reports.findings import Labeller
from monai_climat.errors import UserError, require_choice
from monai_climat.metrics.report.scores import score_reports
from monai_climat.metrics.report.verdict import SCORE_NAMES

_END = b"\xff"  # ends a report in the buffers; UTF-8 never uses this byte


class ReportMetric(Cumulative, Metric):
    """One corpus-level score of all the reports seen since the last `reset`, gathered from every process.

    BLEU and CIDEr are not means over batches, so the text itself is kept, as bytes in MONAI's buffers.

    Args:
        score: `bleu_1` to `bleu_4`, `rouge_l`, `cider`, `meteor`, or a clinical score such as `clinical_f1_micro`.
        labeller: what reads the findings for the clinical scores: a name, such as "rules", or a labeller itself.

    Example:
        >>> metric = ReportMetric("rouge_l")
        >>> metric(y_pred=["No effusion."], y=["No effusion."])
        >>> metric.aggregate()
        tensor(1., dtype=torch.float64)
    """

    def __init__(self, score: str = "bleu_4", *, labeller: str | Labeller = "rules") -> None:
        super().__init__()
        require_choice("report score", score, SCORE_NAMES)
        self.score = score
        self.labeller = labeller

    def __call__(self, y_pred: Sequence[str], y: Sequence[str]) -> None:
        """Add a batch of generated reports and their references."""
        if isinstance(y_pred, str) or isinstance(y, str) or len(y_pred) != len(y):
            raise UserError("ReportMetric takes two lists of reports, with a reference for each generated one.")
        self.extend(_encode(y_pred), _encode(y))

    def aggregate(self) -> torch.Tensor:
        """The score; NaN where it is undefined."""
        generated, reference = self.get_buffer() or (_encode([]), _encode([]))
        pairs = pd.DataFrame({"generated": _decode(generated), "reference": _decode(reference)})
        scores = score_reports(pairs, labeller=self.labeller, meteor=self.score == "meteor", resamples=0)
        if self.score == "meteor" and scores["meteor"] is None:
            raise UserError(scores["conventions"]["meteor"])
        return torch.tensor(torch.nan if scores[self.score] is None else scores[self.score], dtype=torch.float64)


def _encode(reports: Sequence[str]) -> torch.Tensor:
    return torch.tensor(list(b"".join(report.encode() + _END for report in reports)), dtype=torch.uint8)


def _decode(buffer: torch.Tensor) -> list[str]:
    return [report.decode() for report in buffer.cpu().numpy().tobytes().split(_END)[:-1]]
