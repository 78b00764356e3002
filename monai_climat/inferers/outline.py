"""Making a generator state the findings that its gate has on."""

from collections.abc import Sequence

import torch
from torch import Tensor

NO_HEADING = -1


class ReportOutline:
    """Lays a report out as one sentence under a heading for each finding, and then the rest under a last heading.

    A free search drops findings, because they are worded in so many ways that any one wording is less likely than a
    normal report. Headings are tokens that the generator reads in training and is made to write in decoding. The
    reader never sees them. A report with findings 1 and 9 of 14 is learned and written as::

        <1> cardiomegaly . <9> small left effusion . <13> no pneumothorax . no fracture .

    Args:
        first_heading: the token of the first finding's heading. The others follow it, and the heading of the last
            finding, "no finding", opens the rest of the report.
        full_stop: the token that ends a sentence.
        findings: the indices of the findings whose headings the generator has learned.

    Example:
        >>> outline = ReportOutline(first_heading=100, full_stop=3, findings=[0, 1])
        >>> outline.headings(torch.tensor([[False, True, False]])).tolist()
        [[101, 102, -1, -1]]
    """

    def __init__(self, *, first_heading: int, full_stop: int, findings: Sequence[int]) -> None:
        self.first_heading = first_heading
        self.full_stop = full_stop
        self.findings = list(findings)

    def headings(self, gate: Tensor) -> Tensor:
        """The headings [batch, findings + 1] that each report must have, in order, padded with -1."""
        wanted = torch.zeros(len(gate), gate.shape[1] + 1, dtype=torch.bool, device=gate.device)
        wanted[:, self.findings] = gate[:, self.findings].bool()
        wanted[:, -2] = True  # the rest of the report
        is_padding, order = (~wanted).sort(stable=True)
        return torch.where(is_padding, NO_HEADING, self.first_heading + order)

    def constrain(self, log_probs: Tensor, tokens: Tensor, headings: Tensor, end_index: int) -> Tensor:
        """Change the next token's scores [batch, beams, vocabulary] so that a heading comes exactly where it is due."""
        headings_written = (tokens >= self.first_heading).sum(2)
        headings_written = headings_written.clamp(max=headings.shape[1] - 1)  # a beam with no score holds any tokens
        next_heading = headings.gather(1, headings_written)[..., None]
        log_probs[..., self.first_heading :] = -torch.inf
        may_end = (next_heading == NO_HEADING) & (tokens.shape[2] > 2)
        log_probs[..., end_index, None].masked_fill_(~may_end, -torch.inf)
        starts_sentence = (tokens[..., -1:] == self.full_stop) | (tokens.shape[2] == 1)
        only_heading = torch.full_like(log_probs, -torch.inf).scatter_(2, next_heading.clamp(min=0), 0.0)
        return torch.where(starts_sentence & (next_heading != NO_HEADING), only_heading, log_probs)
