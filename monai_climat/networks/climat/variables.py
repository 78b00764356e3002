"""Clinical variables, from raw values with gaps to one token each."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LIMIT = 5.0  # z-scores are clipped here, so that one stray value cannot dominate a forecast


class VariableScaler(nn.Module):
    """Raw columns (NaN is missing) to a design matrix in which zero is the training average.

    A number gives its z-score, or with `bins` a one-hot class between the training minimum and maximum; a category
    gives a one-hot class; every column also says whether it is missing. The constants are buffers, so that they are
    fitted on one fold's training rows and travel with its weights.

    Args:
        variables: for each, `{"size": n}` for n numbers or `{"categories": n}` for an index below n.
        log_skewed: take the logarithm of positive columns with a long upper tail, such as laboratory values.
    """

    def __init__(self, variables: Sequence[Mapping[str, Any]], *, bins: int = 0, log_skewed: bool = False) -> None:
        super().__init__()
        self.bins, self.log_skewed = bins, log_skewed
        numeric: list[bool] = []
        source, level, owner = [], [], []  # for each design column; level -1 is the z-score, -2 the missing flag
        for index, variable in enumerate(variables):
            categories = variable.get("categories")
            for _ in range(variable.get("size", 1)):
                levels = [*(range(bins) or [-1]), -2] if categories is None else [*range(categories), -2]
                source += [len(numeric)] * len(levels)
                level += levels
                owner += [index] * len(levels)
                numeric.append(categories is None)
        self.num_columns, self.width = len(numeric), len(source)
        membership = torch.tensor(owner, dtype=torch.long) == torch.arange(len(variables))[:, None]
        self.register_buffer("membership", membership.float(), persistent=False)  # variables x width
        self.register_buffer("source", torch.tensor(source, dtype=torch.long), persistent=False)
        self.register_buffer("level", torch.tensor(level, dtype=torch.float), persistent=False)
        self.register_buffer("numeric", torch.tensor(numeric, dtype=torch.bool), persistent=False)
        self.register_buffer("log_floor", torch.zeros(self.num_columns))  # 0: no logarithm
        self.register_buffer("offset", torch.zeros(self.num_columns))
        self.register_buffer("scale", torch.ones(self.num_columns))
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("varies", torch.ones(self.width))

    def _logged(self, values: Tensor) -> Tensor:
        return torch.where(self.log_floor > 0, torch.maximum(values, self.log_floor).log(), values)

    @torch.no_grad()
    def fit(self, values: Tensor) -> None:
        """Take the constants from training rows. What never varies among them is ignored afterwards."""
        values = values.to(self.offset)
        for index in self.numeric.nonzero().flatten().tolist():
            seen = values[:, index][~values[:, index].isnan()].double()
            if len(seen) < 2 or seen.min() == seen.max():
                self.offset[index] = seen.sum() / max(len(seen), 1)
                continue
            if self.log_skewed and seen.min() > 0 and (((seen - seen.mean()) / seen.std()) ** 3).mean() > 1:
                self.log_floor[index], seen = seen.min() / 2, seen.log()
            self.offset[index] = seen.min() if self.bins else seen.mean()
            self.scale[index] = (seen.max() - seen.min()) / self.bins if self.bins else seen.std()
        self.centre.zero_()
        self.varies.fill_(1)
        design = self(values)
        self.centre.copy_(design.mean(0))
        self.varies.copy_(design.amax(0) > design.amin(0))

    def forward(self, values: Tensor) -> Tensor:
        if values.shape[1] != self.num_columns:
            raise ValueError(f"The network takes {self.num_columns} variable columns but was given {values.shape[1]}.")
        missing = values.isnan()
        values = torch.where(missing, 0.0, values.float())
        scaled = (self._logged(values) - self.offset) / self.scale
        scaled = scaled.floor().clamp(0, self.bins - 1) if self.bins else scaled.clamp(-LIMIT, LIMIT)
        values, missing = torch.where(self.numeric, scaled, values)[:, self.source], missing[:, self.source]
        design = torch.where(self.level == -1, values, (values == self.level).float())
        design = torch.where(self.level == -2, missing.float(), torch.where(missing, 0.0, design))
        return (design - self.centre) * self.varies


class VariableTokens(nn.Module):
    """A linear map, GELU and LayerNorm of its own for each variable, all computed in one product."""

    def __init__(self, membership: Tensor, width: int) -> None:
        super().__init__()
        self.register_buffer("membership", membership.clone(), persistent=False)
        fan_in = (membership * membership.sum(1, keepdim=True)).sum(0).clamp(min=1)
        self.weight = nn.Parameter(torch.randn(membership.shape[1], width) / fan_in[:, None].sqrt())
        self.bias = nn.Parameter(torch.randn(len(membership), width))
        self.gain = nn.Parameter(torch.ones(len(membership), width))
        self.shift = nn.Parameter(torch.zeros(len(membership), width))

    def forward(self, design: Tensor) -> Tensor:
        tokens = F.gelu((design[:, None] * self.membership) @ self.weight + self.bias)  # batch, variables, width
        return F.layer_norm(tokens, self.bias.shape[1:]) * self.gain + self.shift
