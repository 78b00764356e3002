"""3D ShuffleNetV2 at width 2, the paper's encoder for PET volumes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monai_climat.errors import UserError
from monai_climat.networks.encoders.depthwise import DepthwiseConv3d
from monai_climat.networks.weights import load_tensors

STEM_CHANNELS = 24
STAGES = ((224, 4), (488, 8), (976, 4))  # channels, units
KINETICS_NAMES = {"conv1": "stem", "features": "units", "banch1": "side", "banch2": "main"}
KINETICS_HEAD = ("conv_last.", "classifier.")


class ShuffleNet3D(nn.Module):
    """ShuffleNetV2 (Ma et al., 2018) in three dimensions, up to its last grid of features.

    A stride-2 convolution and a stride-2 max-pool, then stages of 4, 8 and 4 units with 224, 488 and 976 channels,
    each starting at stride 2: [B, in_channels, D, H, W] becomes [B, 976, D / 32, H / 32, W / 32], rounded up.

    Args:
        in_channels: the volume's channels.
        weights: a local file with this network's state dict, or a Kinetics checkpoint of width 2 from the
            Efficient-3DCNNs project. Filters for three colours are summed for one channel. Any other difference in
            names or shapes is refused.

    Example:
        >>> ShuffleNet3D().eval()(torch.rand(1, 1, 64, 64, 64)).shape
        torch.Size([1, 976, 2, 2, 2])
    """

    bfloat16_ready = True  # faster under the CPU's autocast than in float32, unlike most grouped convolutions

    def __init__(self, in_channels: int = 1, *, weights: str | Path | None = None) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv3d(in_channels, STEM_CHANNELS, 3, 2, 1, bias=False),
            nn.BatchNorm3d(STEM_CHANNELS),
            nn.MaxPool3d(3, 2, 1),
            nn.ReLU(),  # commutes with the maximum, and here has an eighth of the voxels
        )
        self.units = nn.Sequential()
        self.out_channels = STEM_CHANNELS
        for channels, units in STAGES:
            for index in range(units):
                self.units.append(_Unit(self.out_channels, channels, stride=1 if index else 2))
                self.out_channels = channels
        if weights is not None:
            self.load_weights(weights)

    def load_weights(self, path: str | Path) -> None:
        self.load_state_dict(_read_weights(path, self.state_dict()))

    def forward(self, x: Tensor) -> Tensor:
        return self.units(self.stem(x.to(memory_format=torch.channels_last_3d)))


def make_shufflenet(spatial_dims: int, in_channels: int, pretrained: bool) -> ShuffleNet3D:
    """The encoder plugin "shufflenet"."""
    if spatial_dims != 3:
        raise UserError("The backbone 'shufflenet' is for volumes. For 2D images use a timm name, such as resnet18.")
    if pretrained:
        raise UserError(
            "The backbone 'shufflenet' has no weights to download. Give a local file with --backbone_weights FILE, "
            "or train from scratch with --pretrained false."
        )
    return ShuffleNet3D(in_channels)


class _Unit(nn.Module):
    """Transform half of the channels, or at stride 2 all of them twice, and interleave the two halves."""

    def __init__(self, inputs: int, outputs: int, *, stride: Literal[1, 2]) -> None:
        super().__init__()
        half = outputs // 2
        self.side = nn.Sequential(*_depthwise(inputs, stride), *_pointwise(inputs, half)) if stride > 1 else None
        self.main = nn.Sequential(
            *_pointwise(inputs if stride > 1 else half, half), *_depthwise(half, stride), *_pointwise(half, half)
        )

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = x.chunk(2, dim=1) if self.side is None else (self.side(x), x)
        halves = [kept.movedim(1, -1), self.main(changed).movedim(1, -1)]
        if x.requires_grad and x.is_cpu:  # the same values, but each half's gradient comes back in unbroken runs
            return F.channel_shuffle(torch.cat(halves, dim=-1).movedim(-1, 1), 2)
        return torch.stack(halves, dim=-1).flatten(-2).movedim(-1, 1)


class _Pointwise(nn.Conv3d):
    """A 1 x 1 x 1 convolution, as a matrix product where that is faster."""

    def forward(self, x: Tensor) -> Tensor:
        if x.dtype == torch.float32:
            return super().forward(x)
        return F.linear(x.movedim(1, -1), self.weight.flatten(1)).movedim(-1, 1)


def _pointwise(inputs: int, outputs: int) -> list[nn.Module]:
    return [_Pointwise(inputs, outputs, 1, bias=False), nn.BatchNorm3d(outputs), nn.ReLU(inplace=True)]


def _depthwise(channels: int, stride: Literal[1, 2]) -> list[nn.Module]:
    return [DepthwiseConv3d(channels, stride=stride), nn.BatchNorm3d(channels)]


def _read_weights(path: str | Path, own: dict[str, Tensor]) -> dict[str, Tensor]:
    remedy = "Give the state dict of a 3D ShuffleNetV2 of width 2."
    saved = load_tensors(path)
    tensors = saved.get("state_dict", saved) if isinstance(saved, Mapping) else None
    if not isinstance(tensors, Mapping) or not all(isinstance(value, Tensor) for value in tensors.values()):
        raise UserError(f"{path} is not a file of named tensors. {remedy}")
    found = {name: value for name, value in own.items() if name.endswith("num_batches_tracked")}  # not in old files
    for saved_name, value in tensors.items():
        name = str(saved_name).removeprefix("module.")
        if not name.startswith(KINETICS_HEAD):
            found[".".join(KINETICS_NAMES.get(part, part) for part in name.split("."))] = value
    if missing := own.keys() - found.keys():
        raise UserError(f"{path}: the network misses {len(missing)} tensors, such as {min(missing)}. {remedy}")
    if extra := found.keys() - own.keys():
        raise UserError(
            f"Loading {path}, the network has no use for {len(extra)} tensors, such as {min(extra)}. {remedy}"
        )
    stem = "stem.0.weight"
    if own[stem].shape[1] == 1 and found[stem].shape[1:2] == (3,):
        found[stem] = found[stem].sum(dim=1, keepdim=True)
    for name, value in found.items():
        if value.shape != own[name].shape:
            raise UserError(f"{path} has {name} of shape {list(value.shape)}, not {list(own[name].shape)}. {remedy}")
    return found
