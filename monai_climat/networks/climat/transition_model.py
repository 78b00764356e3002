"""The simple model that a default forecaster starts from, and to which its network learns a correction."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MOST_ROWS = 20_000  # that are fitted; beyond this, the rows are thinned evenly
SOFT_LIMIT = 2.5  # standard deviations
HEAVY_TAIL = 2.0  # an effect beyond this many prior standard deviations is shrunk less and less
CLUSTERING = 0.6  # a person's labels are alike, so each counts for (people / labels) ** this
MOVES = 4


class TransitionModel(nn.Module):
    """A smoothed transition table whose rows the variables move along the order of the grades.

    `logits = table[today, horizon] + sum_j (x . w_j[horizon]) * move_j[today]`, where x is a visit's distance from
    the others of today's grade, and the moves are: shift, stay, get worse, get better. With today's grade hidden, the
    table holds the grades' frequencies and the moves are shift and spread.

    The fit is the mode of a posterior. The table's prior favours rows that depend only on the distance from today's
    grade and change evenly with the horizon. The weights' prior is heavy-tailed, which keeps a few strong variables
    and shrinks the rest. The scales were chosen by cross-validation, and more data outweighs them.

    Args:
        num_classes: the number of grades of each target.
        num_outputs: today and the horizons, T + 1.
        width: the columns of the design matrix.

    Example:
        >>> design, grades = torch.randn(50, 2), torch.randint(3, (50, 1))
        >>> model = TransitionModel([3], 2, 2)
        >>> model.fit(design, grades, labels=grades[:, :, None].repeat(1, 1, 2), people=torch.arange(50))
        >>> model(design, grades).shape
        torch.Size([50, 1, 2, 3])
    """

    def __init__(self, num_classes: Sequence[int], num_outputs: int, width: int) -> None:
        super().__init__()
        self.num_classes = list(num_classes)
        targets = len(num_classes)
        classes = max(num_classes)
        # A table row is today's grade plus one, so row 0 is for a hidden grade.
        self.register_buffer("table", torch.zeros(targets, classes + 1, num_outputs, classes))
        self.register_buffer("centre", torch.zeros(targets, classes + 1, width))
        self.register_buffer("gain", torch.ones(targets, classes + 1, width))
        self.register_buffer("weights", torch.zeros(targets, 2, width, num_outputs, MOVES))  # grade hidden, then known
        self.register_buffer("moves", _moves(classes), persistent=False)
        self.is_fitted = False
        self.register_load_state_dict_post_hook(_note_loaded)

    @property
    def todays_frequencies(self) -> Tensor:
        """The logits `targets x classes` of today's grade, for someone of whom nothing is known."""
        return self.table[:, 0, 0]

    def _distance(self, design: Tensor, target: int, table_row: Tensor) -> Tensor:
        distance = (design - self.centre[target][table_row]) * self.gain[target][table_row]
        return SOFT_LIMIT * torch.tanh(distance / SOFT_LIMIT)

    def forward(self, design: Tensor, grades: Tensor) -> Tensor:
        """Logits `B x targets x (T+1) x classes`."""
        if self.training and not self.is_fitted:
            raise RuntimeError("The transition model has not been fitted. Call `fit` on the training rows first.")
        logits = []
        with torch.autocast(design.device.type, enabled=False):
            for target, weights in enumerate(self.weights):
                table_row = grades[:, target] + 1
                distance = self._distance(design, target, table_row)
                if_hidden, if_known = (distance @ weights.flatten(2)).unflatten(2, (-1, MOVES))
                amounts = torch.where(table_row[:, None, None] > 0, if_known, if_hidden)
                logits.append(self.table[target][table_row] + amounts @ self.moves[table_row])
        return torch.stack(logits, dim=1)

    def fit(self, design: Tensor, grades: Tensor, labels: Tensor, people: Tensor) -> None:
        """Fit to a design matrix, `N x targets` grades and `N x targets x (T+1)` labels, both -1 where missing."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # the fit is thousands of tiny products, which threads only slow
        try:
            for target in range(len(self.num_classes)):
                for known in (False, True):
                    usable = ((grades[:, target] >= 0) == known) & (labels[:, target] >= 0).any(dim=1)
                    rows = usable.nonzero()[:: 1 + int(usable.sum()) // MOST_ROWS, 0]
                    if len(rows):
                        table_row = grades[rows, target] + 1
                        self._fit(target, known, design[rows], table_row, labels[rows, target], people[rows])
        finally:
            torch.set_num_threads(threads)
        self.is_fitted = True

    def _fit(self, target: int, known: bool, design: Tensor, table_row: Tensor, labels: Tensor, people: Tensor) -> None:
        fitted_rows = slice(1, None) if known else slice(1)
        classes = self.num_classes[target]
        membership = F.one_hot(table_row, self.table.shape[1]).float()
        # The centre of a grade that one person alone has would be that person's values, so it stays at zero.
        people_in_row = torch.bincount(torch.stack([table_row, people]).unique(dim=1)[0], minlength=self.table.shape[1])
        centres = membership.T @ design / (membership.sum(0)[:, None] + 1) * (people_in_row > 1)[:, None]
        self.centre[target, fitted_rows] = centres[fitted_rows]
        if design.shape[1]:
            spread = design.std(0, correction=0) + 1e-6
            spread_within_grades = (design - self.centre[target][table_row]).std(0, correction=0) + 1e-6
            self.gain[target, fitted_rows] = (spread / spread_within_grades).clamp(max=5)
        distance = self._distance(design, target, table_row).double()
        moves = self.moves[table_row, :, :classes].double()

        horizon_basis = _horizon_basis(labels.shape[1])
        table_basis = _table_basis(self.table.shape[3], horizon_basis, known).double()
        horizon_basis = horizon_basis.double()
        membership = membership.double()
        table = torch.zeros(table_basis.shape[-1], dtype=torch.double, requires_grad=True)
        effects = torch.zeros(design.shape[1], horizon_basis.shape[1], MOVES, dtype=torch.double, requires_grad=True)
        label_weight = (len(people.unique()) / int((labels >= 0).sum())) ** CLUSTERING
        optimizer = torch.optim.LBFGS(
            [table, effects], max_iter=120, history_size=10, tolerance_change=1e-5, line_search_fn="strong_wolfe"
        )

        def negative_log_posterior() -> Tensor:
            optimizer.zero_grad()
            amounts = (distance @ (horizon_basis @ effects).flatten(1)).unflatten(1, (-1, MOVES))
            logits = (membership @ (table_basis @ table).flatten(1)).unflatten(1, (labels.shape[1], -1))
            logits = logits[..., :classes] + amounts @ moves
            loss = F.cross_entropy(logits.transpose(1, 2), labels, ignore_index=-1, reduction="sum")
            shrinkage = HEAVY_TAIL**2 * torch.log1p(effects.square().sum((1, 2)) / HEAVY_TAIL**2).sum()
            total = label_weight * loss + (table.square().sum() + shrinkage) / 2
            total.backward()
            return total

        optimizer.step(negative_log_posterior)
        self.table[target, fitted_rows] = (table_basis @ table.detach())[fitted_rows]
        self.weights[target, int(known)] = horizon_basis @ effects.detach()


def _note_loaded(model: TransitionModel, _: object) -> None:
    model.is_fitted = bool(model.table.any())


def _moves(classes: int) -> Tensor:
    """`table rows x MOVES x classes`, each times the prior standard deviation of its weights."""
    grade = torch.arange(classes, dtype=torch.float)
    step = grade - grade[:, None]
    order = grade - grade.mean()
    if_known = torch.stack([0.05 * step, 0.05 * (step == 0), 0.15 * (step > 0), 0.15 * (step < 0)], dim=1)
    if_hidden = torch.stack([0.15 * order, 0.03 * order**2, 0 * order, 0 * order])
    return torch.cat([if_hidden[None], if_known])


def _horizon_basis(outputs: int) -> Tensor:
    """`(T+1) x 3`: what all horizons share, a trend over the future ones, and what is particular to today."""
    trend = torch.cat([torch.zeros(1), torch.linspace(-0.5, 0.5, outputs - 1)])
    return torch.stack([torch.ones(outputs), trend, 3.0 * (torch.arange(outputs) == 0)], dim=1)


def _table_basis(classes: int, horizon_basis: Tensor, known: bool) -> Tensor:
    """`table rows x (T+1) x classes x patterns`, each pattern times its prior standard deviation."""
    step = torch.arange(classes) - torch.arange(-1, classes)[:, None]
    grade = torch.eye(classes).expand(classes + 1, -1, -1)
    always = horizon_basis[:, :1]
    trend = horizon_basis[:, 1:2]
    each_horizon = torch.eye(len(horizon_basis))
    # A part is a standard deviation, how it varies over the horizons, and how it varies over the table's cells.
    parts = [(2.0, always, grade), (0.3, each_horizon, grade), (1.0, trend, step[..., None].float())]
    if known:
        distance = F.one_hot(step + classes - 1, 2 * classes).float()
        smooth = torch.stack([step, step.abs(), step == 0], dim=-1).float()
        cell = torch.eye((classes + 1) * classes).unflatten(0, (classes + 1, classes))
        parts += [(1.0, always, distance), (3.0, always, smooth), (1.0, trend, smooth)]
        parts += [(0.5, always, cell), (0.1, each_horizon, cell)]
    else:
        order = (step - step.float().mean(1, keepdim=True))[..., None]
        parts.append((3.0, horizon_basis[:, ::2], torch.cat([order, order**2], dim=-1)))
    patterns = [scale * torch.einsum("ha,tcb->thcab", when, cells).flatten(3) for scale, when, cells in parts]
    return torch.cat(patterns, -1)
