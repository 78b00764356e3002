"""CLIMAT: Nguyen, Blaschko, Saarakkala and Tiulpin, arXiv 2210.13889."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from monai_climat.errors import UserError, require_choice
from monai_climat.networks.climat.forecast_network import ForecastNetwork
from monai_climat.networks.climat.grade_head import GradeHead
from monai_climat.networks.climat.transformer import TokenTransformer


class CLIMAT(ForecastNetwork):
    """Forecasts grades from a 2D image, a 3D image or none, and clinical variables. The defaults are the paper's.

    A radiologist transformer reads the imaging tokens and grades today. A context transformer sums up the variables in
    one vector, which is joined to each of the radiologist's outputs. From those, a practitioner transformer gives the
    logits for today and each horizon.

    Args:
        version: in 2 the practitioner gives every output. In 1 the radiologist's class token gives today, and the
            practitioner the future with one class token and a head for each horizon.
        depths: layers of the radiologist, the context block and the practitioner.
        class_tokens: the practitioner's class tokens; by default one for each output.
        shared_head: one head for all horizons.
        diagnosis: the radiologist grades from the "mean" of its outputs or from its "class_token".
        fusion: the context joins on the "channel" axis, or as one more "token".
        ordinal: heads that follow the order of the grades and start at zero.
        inputs: the arguments of `ForecastNetwork`, which describe the targets, image and variables.

    Example:
        >>> network = CLIMAT(5, 4, variables=6, backbone="tiny", image_size=64).eval()
        >>> network(torch.rand(2, 1, 64, 64), torch.randn(2, 6)).shape
        torch.Size([2, 5, 5])
    """

    def __init__(
        self,
        num_classes: int | Sequence[int],
        num_horizons: int = 0,
        *,
        version: int = 2,
        depths: Sequence[int] = (2, 2, 4),
        heads: int = 4,
        mlp_width: int = 256,
        dropout: float = 0.3,
        class_tokens: int | None = None,
        shared_head: bool | None = None,
        diagnosis: str | None = None,
        fusion: str = "channel",
        ordinal: bool = False,
        **inputs: Any,
    ) -> None:
        require_choice("version", str(version), ("1", "2"))
        require_choice("fusion", fusion, ("channel", "token"))
        self.diagnosis = diagnosis or ("mean" if version == 2 else "class_token")
        require_choice("diagnosis", self.diagnosis, ("mean", "class_token"))
        super().__init__(num_classes, num_horizons, **inputs)
        self.fusion = fusion
        self.radiologist_grades_today = version == 1 and self.num_imaging > 0
        self.num_forecasts = self.num_outputs - self.radiologist_grades_today
        class_tokens = class_tokens or (self.num_outputs if version == 2 else 1)
        self.shared = version == 2 if shared_head is None else shared_head
        fused_tokens = 1 + self.num_imaging + (fusion == "token")
        self.num_read = min(self.num_forecasts, class_tokens + fused_tokens)
        if self.shared and self.num_read < self.num_forecasts:
            raise UserError(f"A shared head needs more than {class_tokens} class tokens here. Raise class_tokens.")

        block = partial(TokenTransformer, heads=heads, mlp_width=mlp_width, dropout=dropout)
        head = partial(GradeHead, targets=self.output_shape[0], classes=self.output_shape[2], ordinal=ordinal)
        width = self.image_width + (self.context_width if fusion == "channel" else 0)
        if self.num_imaging:
            self.radiologist = block(self.image_width, num_tokens=self.num_imaging, class_tokens=1, depth=depths[0])
            self.diagnosis_head = head(self.image_width)
        else:
            self.no_findings = nn.Parameter(torch.zeros(1, 1, self.image_width))
        self.context = block(self.context_width, num_tokens=self.num_context, class_tokens=1, depth=depths[1])
        if fusion == "token":
            self.context_projection = nn.Linear(self.context_width, width)
        self.practitioner = block(width, num_tokens=fused_tokens, class_tokens=class_tokens, depth=depths[2])
        self.heads = nn.ModuleList(head(width) for _ in range(1 if self.shared else self.num_forecasts))

    def _fuse(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        findings = self.radiologist(imaging) if self.num_imaging else self.no_findings.expand(imaging.shape[0], -1, -1)
        summary = self.context(context, keep=1).to(findings.dtype)
        if self.fusion == "token":
            return findings, torch.cat([findings, self.context_projection(summary).to(findings.dtype)], dim=1)
        return findings, torch.cat([findings, summary.expand(-1, findings.shape[1], -1)], dim=2)

    def forecast(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, Tensor | None]:
        findings, fused = self._fuse(imaging, context)
        today = None
        if self.num_imaging:
            today = self.diagnosis_head(findings.mean(1) if self.diagnosis == "mean" else findings[:, 0])
        outputs = [today[:, None]] if today is not None and self.radiologist_grades_today else []
        if self.num_forecasts:
            read = self.practitioner(fused, keep=self.num_read)
            if self.shared:
                outputs.append(self.heads[0](read))
            else:
                outputs += [head(read[:, min(t, self.num_read - 1), None]) for t, head in enumerate(self.heads)]
        return torch.cat(outputs, dim=1).transpose(1, 2), today

    def attention(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        _, fused = self._fuse(imaging, context)
        rows = [self.radiologist.attention(imaging, keep=1)] if self.radiologist_grades_today else []
        if self.num_forecasts:
            read = torch.arange(self.num_forecasts).clamp(max=self.num_read - 1)
            rows.append(self.practitioner.attention(fused, keep=self.num_read)[:, read, 1 : 1 + self.num_imaging])
        return torch.cat(rows, dim=1), self.context.attention(context, keep=1)[:, 0]
