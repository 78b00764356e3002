"""One model forecasts each visit twice: with today's grades hidden, and with them known.

A doubled batch has all the rows with hidden grades first, then the same rows with known grades.
"""

import torch
from torch import Tensor


def is_known(grades: Tensor) -> Tensor:
    """For each row of `B x targets` grades, whether any is known. A hidden grade is -1."""
    return (grades >= 0).any(dim=1)


def doubled_grades(grades: Tensor) -> Tensor:
    return torch.cat([torch.full_like(grades, -1), grades])


def doubled_labels(grades: Tensor, labels: Tensor) -> Tensor:
    """The labels `2B x targets x (T+1)` of a doubled batch. A row that is shown today's grade is not asked for it."""
    is_future = torch.arange(labels.shape[2], device=labels.device) > 0
    return torch.cat([labels, torch.where(is_known(grades)[:, None, None] & is_future, labels, -1)])


def by_visit(values: Tensor, visits: int) -> Tensor:
    """Rearrange a batch, doubled or not, to `visits x grade_known x ...`, where index 0 is with the grade hidden."""
    return values.unflatten(0, (-1, visits)).transpose(0, 1)
