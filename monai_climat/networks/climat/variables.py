"""Clinical variables, from raw values with gaps to one token each."""

import math
from collections.abc import Sequence
from typing import TypedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Z_SCORE_LIMIT = 5.0  # so that one stray value cannot dominate a forecast
Z_SCORE, IS_MISSING = -1, -2  # the levels of the design columns that are not one-hot classes


class VariableSpec(TypedDict, total=False):
    """One variable: `size` numbers, or an index below `categories`. `imaging` marks a measurement of the image."""

    size: int
    categories: int
    imaging: bool


class VariableScaler(nn.Module):
    """Turns raw columns, in which NaN is missing, into a design matrix in which zero is the training average.

    A number gives its z-score, and a category a one-hot class. Every column also says whether it is missing. The
    constants are buffers, so that they are fitted on one fold's training rows and travel with its weights. Until `fit`
    is called, numbers are taken as they come.

    Args:
        variables: the variables, in the order of their columns.
        bins: in place of a z-score, give one of this many equal classes of the training range.
        log_skewed: take the logarithm of positive columns with a long upper tail, such as laboratory values.
    """

    def __init__(self, variables: Sequence[VariableSpec], *, bins: int = 0, log_skewed: bool = False) -> None:
        super().__init__()
        self.bins = bins
        self.log_skewed = log_skewed
        self.design_columns: list[range] = []  # of each variable
        numeric: list[bool] = []
        source: list[int] = []  # for each design column, the raw column
        level: list[int] = []
        for variable in variables:
            start = len(source)
            if "categories" in variable:
                levels = [*range(variable["categories"]), IS_MISSING]
            else:
                levels = [*range(bins), IS_MISSING] if bins else [Z_SCORE, IS_MISSING]
            for _ in range(variable.get("size", 1)):
                source += [len(numeric)] * len(levels)
                level += levels
                numeric.append("categories" not in variable)
            self.design_columns.append(range(start, len(source)))
        self.num_columns = len(numeric)
        self.width = len(source)
        self.register_buffer("source", torch.tensor(source, dtype=torch.long), persistent=False)
        self.register_buffer("level", torch.tensor(level, dtype=torch.float), persistent=False)
        self.register_buffer("numeric", torch.tensor(numeric, dtype=torch.bool), persistent=False)
        self.register_buffer("log_floor", torch.zeros(self.num_columns))  # 0 means no logarithm
        self.register_buffer("offset", torch.zeros(self.num_columns))
        self.register_buffer("scale", torch.ones(self.num_columns))
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("varies", torch.ones(self.width))

    @torch.no_grad()
    def fit(self, values: Tensor) -> None:
        """Take the constants from training rows. What never varies among them is ignored afterwards."""
        values = values.to(self.offset)
        for column in self.numeric.nonzero().flatten().tolist():
            self._fit_column(column, values[:, column][~values[:, column].isnan()].double())
        self.centre.zero_()
        self.varies.fill_(1)
        design = self(values)
        self.centre.copy_(design.mean(0))
        self.varies.copy_(design.amax(0) > design.amin(0))

    def _fit_column(self, column: int, values: Tensor) -> None:
        """A smallest or largest value belongs to one person, so it is rounded before it is kept."""
        if len(values) < 2 or values.min() == values.max():
            self.offset[column] = values.sum() / max(len(values), 1)
            return
        skewness = (((values - values.mean()) / values.std()) ** 3).mean()
        if self.log_skewed and values.min() > 0 and skewness > 1:
            self.log_floor[column] = 2 ** math.floor(math.log2(values.min() / 2))
            values = values.log()
        if self.bins:
            step = 10 ** math.floor(math.log10((values.max() - values.min()) / self.bins))
            low = math.floor(values.min() / step) * step
            high = math.ceil(values.max() / step) * step
            self.offset[column] = low
            self.scale[column] = (high - low) / self.bins
        else:
            self.offset[column] = values.mean()
            self.scale[column] = values.std()

    def forward(self, values: Tensor) -> Tensor:
        """Map `B x num_columns` raw values to the `B x width` design matrix."""
        if values.shape[1] != self.num_columns:
            raise ValueError(f"The network takes {self.num_columns} variable columns but was given {values.shape[1]}.")
        missing = values.isnan()
        values = torch.where(missing, 0.0, values.float())
        logged = torch.where(self.log_floor > 0, torch.maximum(values, self.log_floor).log(), values)
        scaled = (logged - self.offset) / self.scale
        scaled = scaled.floor().clamp(0, self.bins - 1) if self.bins else scaled.clamp(-Z_SCORE_LIMIT, Z_SCORE_LIMIT)
        values = torch.where(self.numeric, scaled, values)[:, self.source]
        missing = missing[:, self.source]
        design = torch.where(self.level == Z_SCORE, values, (values == self.level).float())
        design = torch.where(self.level == IS_MISSING, missing.float(), torch.where(missing, 0.0, design))
        return (design - self.centre) * self.varies


class VariableTokens(nn.Module):
    """Gives each variable a token, through a linear map, a GELU and a LayerNorm of its own.

    Variables with equally many design columns are mapped in one product, so memory is linear in their number.

    Args:
        design_columns: for each variable, its columns of the design matrix.
        width: the width of a token.
    """

    def __init__(self, design_columns: Sequence[range], width: int) -> None:
        super().__init__()
        sizes = [len(columns) for columns in design_columns]
        by_size = sorted(range(len(sizes)), key=sizes.__getitem__)
        self.sizes = [(sizes.count(size), size) for size in sorted(set(sizes))]
        columns = [column for variable in by_size for column in design_columns[variable]]
        self.register_buffer("columns", torch.tensor(columns, dtype=torch.long), persistent=False)
        self.register_buffer("order", torch.tensor(by_size, dtype=torch.long).argsort(), persistent=False)
        fan_in = torch.tensor([sizes[variable] for variable in by_size for _ in design_columns[variable]])
        self.weight = nn.Parameter(torch.randn(len(columns), width) / fan_in[:, None].sqrt())
        self.bias = nn.Parameter(torch.randn(len(sizes), width))
        self.gain = nn.Parameter(torch.ones(len(sizes), width))
        self.shift = nn.Parameter(torch.zeros(len(sizes), width))

    def forward(self, design: Tensor) -> Tensor:
        """Map a design matrix to `B x variables x width` tokens."""
        if not self.sizes:
            return design.new_zeros(design.shape[0], 0, self.bias.shape[1])
        lengths = [count * size for count, size in self.sizes]
        parts = zip(self.sizes, design[:, self.columns].split(lengths, 1), self.weight.split(lengths), strict=True)
        mapped = [
            torch.einsum("bvc,vcw->bvw", values.unflatten(1, group), weight.unflatten(0, group))
            for group, values, weight in parts
        ]
        tokens = F.gelu(torch.cat(mapped, dim=1).index_select(1, self.order) + self.bias)
        return F.layer_norm(tokens, self.bias.shape[1:]) * self.gain + self.shift
