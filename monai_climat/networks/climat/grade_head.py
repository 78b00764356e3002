"""The head that turns a token into the logits of each target's grades."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class GradeHead(nn.Module):
    """LayerNorm, linear, GELU, linear, to `targets x classes` logits.

    With `ordinal` the head also moves each target's distribution up or down the grade order and widens or narrows it,
    so that neighbouring grades share what is learnt; and it starts at zero.
    """

    def __init__(self, width: int, targets: int, classes: int, *, ordinal: bool = False) -> None:
        super().__init__()
        basis = torch.eye(classes)
        if ordinal:
            order = torch.arange(classes) - (classes - 1) / 2
            basis = torch.cat([order[None], 0.25 * (order**2 - (order**2).mean())[None], 0.25 * basis])
        self.register_buffer("basis", basis, persistent=False)
        self.hidden = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())
        self.out = nn.Linear(width, targets * len(basis))
        if ordinal:
            nn.init.zeros_(self.out.weight)
            nn.init.zeros_(self.out.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = self.hidden(tokens)
        with torch.autocast(tokens.device.type, enabled=False):  # logits need more digits than bfloat16 has
            return (
                F.linear(hidden.float(), self.out.weight, self.out.bias).unflatten(-1, (-1, len(self.basis)))
                @ self.basis
            )
