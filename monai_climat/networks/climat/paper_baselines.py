"""The networks that the CLIMAT paper compares with. They share its feature extractors, output and losses.

The paper gives no settings for Reformer, Informer and Autoformer, so their attention follows the papers that
introduced it.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from monai_climat.networks.climat.attention_variants import AutoCorrelation, HashedAttention, SparseQueryAttention
from monai_climat.networks.climat.forecast_network import ForecastNetwork
from monai_climat.networks.climat.grade_head import GradeHead
from monai_climat.networks.climat.tokeniser import VisitTokeniser
from monai_climat.networks.climat.transformer import Attend, TokenTransformer


class _PooledForecaster(ForecastNetwork):
    """A network that reads one vector: the mean of the patches, then the token of each measurement and variable."""

    def __init__(
        self,
        num_classes: int | Sequence[int],
        num_horizons: int = 0,
        *,
        dropout: float = 0.3,
        ordinal: bool = False,
        **inputs: Any,
    ) -> None:
        tokeniser = VisitTokeniser(**inputs)
        super().__init__(num_classes, num_horizons, tokeniser)
        imaging_tokens = len(tokeniser.measurements) + (1 if tokeniser.num_patches else 0)
        width = imaging_tokens * tokeniser.image_width + tokeniser.num_context * tokeniser.context_width
        self.add_layers(width, dropout, ordinal)

    def add_layers(self, width: int, dropout: float, ordinal: bool) -> None:
        raise NotImplementedError

    def pooled(self, imaging: Tensor, context: Tensor) -> Tensor:
        patches = self.tokeniser.num_patches
        image = [imaging[:, :patches].mean(1)] if patches else []
        return torch.cat([*image, imaging[:, patches:].flatten(1), context.flatten(1)], dim=1)


class FCNForecaster(_PooledForecaster):
    """Two layers of 512 units on the pooled image and the variables, with an output for each horizon.

    Args:
        num_classes, num_horizons, dropout, ordinal: as in `CLIMAT`.
        inputs: `CLIMAT`'s arguments from `variables` to `log_skewed`.

    Example:
        >>> FCNForecaster(5, 4, variables=6, backbone=None)(variables=torch.randn(2, 6)).shape
        torch.Size([2, 5, 5])
    """

    def add_layers(self, width: int, dropout: float, ordinal: bool) -> None:
        targets, outputs, classes = self.output_shape
        self.first = nn.Sequential(nn.Linear(width, 512), nn.GELU(), nn.Dropout(dropout))
        self.head = GradeHead(512, targets * outputs, classes, ordinal=ordinal)  # holds the second layer

    def forecast(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, None]:
        return self.head(self.first(self.pooled(imaging, context))).unflatten(1, self.output_shape[:2]), None


class GRUForecaster(_PooledForecaster):
    """Two recurrent layers of 128 units, which read the pooled image and the variables again at each horizon.

    Args:
        num_classes, num_horizons, dropout, ordinal, inputs: as in `FCNForecaster`.

    Example:
        >>> GRUForecaster(5, 4, variables=6, backbone=None)(variables=torch.randn(2, 6)).shape
        torch.Size([2, 5, 5])
    """

    cell: type[nn.RNNBase] = nn.GRU

    def add_layers(self, width: int, dropout: float, ordinal: bool) -> None:
        targets, _, classes = self.output_shape
        self.recurrent = self.cell(width, 128, num_layers=2, batch_first=True, dropout=dropout)
        self.head = GradeHead(128, targets, classes, ordinal=ordinal)

    def forecast(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, None]:
        steps = self.pooled(imaging, context)[:, None].expand(-1, self.num_outputs, -1)
        with torch.autocast(steps.device.type, enabled=False):  # not every device has these cells in bfloat16
            states, _ = self.recurrent(steps.float())
        return self.head(states).transpose(1, 2), None


class LSTMForecaster(GRUForecaster):
    """`GRUForecaster` with LSTM cells.

    Args:
        num_classes, num_horizons, dropout, ordinal, inputs: as in `FCNForecaster`.

    Example:
        >>> network = LSTMForecaster(5, 4, variables=6, backbone=None)
    """

    cell = nn.LSTM


class MMTFForecaster(ForecastNetwork):
    """One flat transformer over a class token for each output, the imaging tokens and the variables.

    Args:
        num_classes, num_horizons, heads, mlp_width, dropout, ordinal: as in `CLIMAT`.
        depth: the transformer's layers.
        inputs: `CLIMAT`'s arguments from `variables` to `log_skewed`.

    Example:
        >>> network = MMTFForecaster(5, 4, variables=6, backbone="tiny", image_size=64)
        >>> network(torch.rand(2, 1, 64, 64), torch.randn(2, 6)).shape
        torch.Size([2, 5, 5])
    """

    def __init__(
        self,
        num_classes: int | Sequence[int],
        num_horizons: int = 0,
        *,
        depth: int = 6,
        heads: int = 4,
        mlp_width: int = 256,
        dropout: float = 0.3,
        ordinal: bool = False,
        **inputs: Any,
    ) -> None:
        tokeniser = VisitTokeniser(**inputs)
        super().__init__(num_classes, num_horizons, tokeniser)
        width = tokeniser.image_width
        attend = self.attention_rule(width // heads)
        self.has_plain_attention = attend is None
        self.context_projection = nn.Linear(tokeniser.context_width, width)
        self.transformer = TokenTransformer(
            width,
            num_tokens=tokeniser.num_imaging + tokeniser.num_context,
            class_tokens=self.num_outputs,
            depth=depth,
            heads=heads,
            mlp_width=mlp_width,
            dropout=dropout,
            attend=attend,
        )
        self.head = GradeHead(width, len(self.num_classes), max(self.num_classes), ordinal=ordinal)

    def attention_rule(self, head_width: int) -> Attend | None:
        """What replaces ordinary attention, if anything."""
        return None

    def _joined(self, imaging: Tensor, context: Tensor) -> Tensor:
        return torch.cat([imaging, self.context_projection(context).to(imaging.dtype)], dim=1)

    def forecast(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, None]:
        keep = self.num_outputs if self.has_plain_attention else None  # the other rules compare every query
        tokens = self.transformer(self._joined(imaging, context), keep)
        return self.head(tokens[:, : self.num_outputs]).transpose(1, 2), None

    def attention(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, Tensor] | None:
        if not self.has_plain_attention:
            return None
        weights = self.transformer.attention(self._joined(imaging, context), self.num_outputs)
        return weights[..., : imaging.shape[1]], weights[..., imaging.shape[1] :].mean(1)


class ReformerForecaster(MMTFForecaster):
    """`MMTFForecaster` with `HashedAttention`: 4 rounds, and 2 buckets for every 64 tokens.

    Args:
        num_classes, num_horizons, depth, heads, mlp_width, dropout, ordinal, inputs: as in `MMTFForecaster`.

    Example:
        >>> network = ReformerForecaster(5, 4, variables=6, backbone=None)
    """

    def attention_rule(self, head_width: int) -> Attend:
        tokens = self.num_outputs + self.tokeniser.num_imaging + self.tokeniser.num_context
        return HashedAttention(head_width, buckets=2 * math.ceil(tokens / 64))


class InformerForecaster(MMTFForecaster):
    """`MMTFForecaster` with `SparseQueryAttention`.

    Args:
        num_classes, num_horizons, depth, heads, mlp_width, dropout, ordinal, inputs: as in `MMTFForecaster`.

    Example:
        >>> network = InformerForecaster(5, 4, variables=6, backbone=None)
    """

    def attention_rule(self, head_width: int) -> Attend:
        return SparseQueryAttention()


class AutoformerForecaster(MMTFForecaster):
    """`MMTFForecaster` with `AutoCorrelation`.

    Args:
        num_classes, num_horizons, depth, heads, mlp_width, dropout, ordinal, inputs: as in `MMTFForecaster`.

    Example:
        >>> network = AutoformerForecaster(5, 4, variables=6, backbone=None)
    """

    def attention_rule(self, head_width: int) -> Attend:
        return AutoCorrelation()
