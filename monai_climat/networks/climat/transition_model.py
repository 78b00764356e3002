"""The simple model that the default CLIMAT starts from and learns a correction to."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MOST_ROWS = 20_000
SOFT_LIMIT = 2.5  # standard deviations
HEAVY_TAIL = 2.0  # an effect beyond this many prior standard deviations is shrunk less and less
# A person's labels are alike, so each counts for (people / labels) ** this.
CLUSTERING = 0.6


class TransitionPrior(nn.Module):
    """A smoothed transition table whose rows the variables move along the order of the grades.

    `logits = table[today, horizon] + sum_j (x . w_j[horizon]) * move_j[today]`, where x is a visit's distance from
    the others of today's grade, and the moves are: shift, stay, get worse, get better. With today's grade hidden the
    table holds the grades' frequencies and the moves are shift and spread.

    The fit is the mode of a posterior. The table's prior favours rows that depend only on the distance from today's
    grade and change evenly with the horizon; the weights' prior is heavy-tailed, which keeps a few strong variables
    and shrinks the rest. Its scales were chosen by cross-validation, and more data outweighs them.
    """

    def __init__(self, num_classes: Sequence[int], num_outputs: int, width: int) -> None:
        super().__init__()
        self.num_classes = list(num_classes)
        targets, classes = len(num_classes), max(num_classes)
        # The second axis is today's grade plus one, or whether it is known.
        self.register_buffer("table", torch.zeros(targets, classes + 1, num_outputs, classes))
        self.register_buffer("centre", torch.zeros(targets, classes + 1, width))
        self.register_buffer("gain", torch.ones(targets, classes + 1, width))
        self.register_buffer("weights", torch.zeros(targets, 2, width, num_outputs, 4))
        self.register_buffer("moves", _moves(classes), persistent=False)

    def _distance(self, design: Tensor, target: int, today: Tensor) -> Tensor:
        distance = (design - self.centre[target][today]) * self.gain[target][today]
        return SOFT_LIMIT * torch.tanh(distance / SOFT_LIMIT)

    def forward(self, design: Tensor, grades: Tensor) -> Tensor:
        logits = []
        with torch.autocast(design.device.type, enabled=False):
            for target, weights in enumerate(self.weights):
                today = grades[:, target] + 1
                hidden, known = (self._distance(design, target, today) @ weights.flatten(2)).unflatten(2, (-1, 4))
                amounts = torch.where(today[:, None, None] > 0, known, hidden)
                logits.append(self.table[target][today] + amounts @ self.moves[today])
        return torch.stack(logits, dim=1)

    def fit(self, design: Tensor, grades: Tensor, labels: Tensor, people: Tensor) -> None:
        """Fit to a design matrix, `N x targets` grades and `N x targets x (T+1)` labels, both -1 where missing."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # thousands of tiny products, which threads only slow
        try:
            for target in range(len(self.num_classes)):
                for known in (False, True):
                    rows = ((grades[:, target] >= 0) == known) & (labels[:, target] >= 0).any(dim=1)
                    rows = rows.nonzero()[:: 1 + int(rows.sum()) // MOST_ROWS, 0]
                    if len(rows):
                        today = grades[rows, target] + 1
                        self._fit(target, known, design[rows], today, labels[rows, target], people[rows])
        finally:
            torch.set_num_threads(threads)

    def _fit(self, target: int, known: bool, design: Tensor, today: Tensor, labels: Tensor, people: Tensor) -> None:
        lines, classes = slice(1, None) if known else slice(1), self.num_classes[target]
        member = F.one_hot(today, self.table.shape[1]).float()
        self.centre[target, lines] = (member.T @ design / (member.sum(0)[:, None] + 1))[lines]
        if design.shape[1]:
            spreads = [part.std(0, correction=0) + 1e-6 for part in (design, design - self.centre[target][today])]
            self.gain[target, lines] = (spreads[0] / spreads[1]).clamp(max=5)
        distance, moves = self._distance(design, target, today).double(), self.moves[today, :, :classes].double()

        horizons = _horizon_basis(labels.shape[1])
        patterns = _table_basis(self.table.shape[3], horizons, known).double()
        table = torch.zeros(patterns.shape[-1], dtype=torch.double, requires_grad=True)
        effects = torch.zeros(design.shape[1], horizons.shape[1], 4, dtype=torch.double, requires_grad=True)
        evidence = (len(people.unique()) / int((labels >= 0).sum())) ** CLUSTERING
        optimizer = torch.optim.LBFGS(
            [table, effects], max_iter=120, history_size=10, tolerance_change=1e-5, line_search_fn="strong_wolfe"
        )

        def cost() -> Tensor:
            optimizer.zero_grad()
            amounts = (distance @ (horizons.double() @ effects).flatten(1)).unflatten(1, (-1, 4))
            logits = (member.double() @ (patterns @ table).flatten(1)).unflatten(1, (labels.shape[1], -1))
            logits = logits[..., :classes] + amounts @ moves
            loss = F.cross_entropy(logits.transpose(1, 2), labels, ignore_index=-1, reduction="sum")
            shrinkage = HEAVY_TAIL**2 * torch.log1p(effects.square().sum((1, 2)) / HEAVY_TAIL**2).sum()
            total = evidence * loss + (table.square().sum() + shrinkage) / 2
            total.backward()
            return total

        optimizer.step(cost)
        self.table[target, lines] = (patterns @ table.detach())[lines]
        self.weights[target, int(known)] = horizons.double() @ effects.detach()


def _moves(classes: int) -> Tensor:
    """`(1 + today) x 4 x classes`, each times the prior standard deviation of its weights."""
    grade = torch.arange(classes, dtype=torch.float)
    step, order = grade - grade[:, None], grade - grade.mean()
    known = torch.stack([0.05 * step, 0.05 * (step == 0), 0.15 * (step > 0), 0.15 * (step < 0)], dim=1)
    hidden = torch.stack([0.15 * order, 0.03 * order**2, 0 * order, 0 * order])
    return torch.cat([hidden[None], known])


def _horizon_basis(outputs: int) -> Tensor:
    """`(T+1) x 3`: what all horizons share, a trend over the future ones, and what is particular to today."""
    trend = torch.cat([torch.zeros(1), torch.linspace(-0.5, 0.5, outputs - 1)])
    return torch.stack([torch.ones(outputs), trend, 3.0 * (torch.arange(outputs) == 0)], dim=1)


def _table_basis(classes: int, horizons: Tensor, known: bool) -> Tensor:
    """`(1 + today) x (T+1) x classes x patterns`, each times its prior standard deviation."""
    step = torch.arange(classes) - torch.arange(-1, classes)[:, None]
    grade = torch.eye(classes).expand(classes + 1, -1, -1)
    always, trend, each = horizons[:, :1], horizons[:, 1:2], torch.eye(len(horizons))
    parts = [(2.0, always, grade), (0.3, each, grade), (1.0, trend, step[..., None].float())]
    if not known:
        order = (step - step.float().mean(1, keepdim=True))[..., None]
        parts.append((3.0, horizons[:, ::2], torch.cat([order, order**2], dim=-1)))
    if known:
        distance = F.one_hot(step + classes - 1, 2 * classes).float()
        smooth = torch.stack([step, step.abs(), step == 0], dim=-1).float()
        cell = torch.eye((classes + 1) * classes).unflatten(0, (classes + 1, classes))
        parts += [
            (1.0, always, distance),
            (3.0, always, smooth),
            (1.0, trend, smooth),
            (0.5, always, cell),
            (0.1, each, cell),
        ]
    return torch.cat([scale * torch.einsum("ha,tcb->thcab", when, what).flatten(3) for scale, when, what in parts], -1)
