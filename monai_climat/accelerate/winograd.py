"""3 x 3 convolutions in float32 with a quarter of the multiplications, by Winograd's F(4 x 4, 3 x 3).

See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016. With d a 6 x 6 tile of the input and
g a filter, the 4 x 4 outputs are ``A (G g G' * B d B') A'``, where ``'`` transposes and ``*`` multiplies elementwise.
Summed over the channels, each of the 36 elements becomes one matrix product.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from monai_climat.accelerate.onednn import FusedConvolution

# From interpolating at 0, 1, -1, 2, -2 and infinity.
A = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))
B = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
G_TIMES_24 = ((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24))

MIN_CHANNELS = 128  # with fewer, the transforms cost more than is saved
MIN_TILES = 64  # with fewer in a batch, reading the four times larger weights costs more than is saved
TILES_AT_ONCE = 1024


class WinogradConvolution(FusedConvolution):
    """A `FusedConvolution` that uses Winograd's method on batches for which that is faster. See `suits`."""

    def __init__(self, convolution: nn.Module, norm: nn.Module) -> None:
        super().__init__(convolution, norm, torch.float32)
        self.filters = self.weight
        self.transformed_filters: Tensor | None = None  # [36, channels in, channels out]
        self.to_tiles = torch.tensor(B, dtype=torch.float32)
        self.from_tiles = torch.tensor(A, dtype=torch.float32)

    @staticmethod
    def suits(convolution: nn.Module) -> bool:
        """Whether a convolution is a plain 3 x 3 one, with enough channels to outweigh the transforms."""
        geometry = (convolution.kernel_size, convolution.stride, convolution.padding, convolution.dilation)
        is_plain = geometry == ((3, 3), (1, 1), (1, 1), (1, 1)) and convolution.groups == 1
        return is_plain and min(convolution.in_channels, convolution.out_channels) >= MIN_CHANNELS

    def __call__(self, values: Tensor, shortcut: Tensor | None = None) -> Tensor:
        images, _, height, width = values.shape
        tiles = math.ceil(height / 4) * math.ceil(width / 4)
        is_mostly_padding = height * width < 0.7 * 16 * tiles
        if images * tiles < MIN_TILES or is_mostly_padding:
            return super().__call__(values, shortcut)
        step = max(TILES_AT_ONCE // tiles, 1)
        result = values.new_empty(images, height, width, len(self.bias)).permute(0, 3, 1, 2)
        for start in range(0, images, step):
            part = slice(start, start + step)
            torch.add(self._convolve(values[part]), self.bias[:, None, None], out=result[part])
            if shortcut is not None:
                result[part] += shortcut[part]
            result[part].relu_()
        return result

    def _convolve(self, values: Tensor) -> Tensor:
        images, channels, height, width = values.shape
        padded = functional.pad(values.permute(0, 2, 3, 1), (0, 0, 1, 1 + -width % 4, 1, 1 + -height % 4))
        tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3)  # 6, 6, images, down, across, channels
        _, _, _, down, across, _ = tiles.shape
        inputs = _on_both_sides(self.to_tiles, tiles).view(36, -1, channels)
        if self.transformed_filters is None:
            transform = torch.tensor(G_TIMES_24, dtype=torch.float32) / 24
            filters = _on_both_sides(transform, self.filters.permute(2, 3, 1, 0))
            self.transformed_filters = filters.view(36, channels, -1)
        sums = torch.bmm(inputs, self.transformed_filters)
        outputs = _on_both_sides(self.from_tiles, sums).view(4, 4, images, down, across, -1)
        outputs = outputs.permute(2, 3, 0, 4, 1, 5).reshape(images, 4 * down, 4 * across, -1)
        return outputs[:, :height, :width].permute(0, 3, 1, 2)


def _on_both_sides(matrix: Tensor, tiles: Tensor) -> Tensor:
    """``matrix @ tile @ matrix'`` for square tiles whose elements lie along the leading axes."""
    rows, columns = matrix.shape
    return matrix @ (matrix @ tiles.reshape(columns, -1)).view(rows, columns, -1)
