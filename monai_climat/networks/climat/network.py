"""CLIMAT: Nguyen, Blaschko, Saarakkala and Tiulpin, arXiv 2210.13889."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from monai_climat.errors import UserError, require_choice
from monai_climat.networks.climat.forecast_network import ForecastNetwork
from monai_climat.networks.climat.grade_head import GradeHead
from monai_climat.networks.climat.tokeniser import VisitTokeniser
from monai_climat.networks.climat.transformer import TokenTransformer
from monai_climat.networks.climat.variables import VariableSpec


class CLIMAT(ForecastNetwork):
    """Forecasts grades from a 2D image, a 3D image or none, and clinical variables. The defaults are the paper's.

    A radiologist transformer reads the imaging tokens and grades today. A context transformer sums up the variables in
    one vector, which is joined to each of the radiologist's outputs. From those, a practitioner transformer gives the
    logits for today and for each horizon.

    Args:
        num_classes: the number of grades, or one number for each target.
        num_horizons: the number of future horizons T. Output 0 is today.
        variables: a number of numeric columns, or for each variable `{"size": n}` or `{"categories": n}`, with
            `"imaging": True` for a measurement of the image.
        backbone: an encoder's name (see `make_encoder`), a module that gives a grid of features, or None for no image.
        pretrained: start a named backbone from its published weights.
        backbone_weights: a local file to start it from instead.
        backbone_options: further arguments for a timm backbone, such as `drop_path_rate`.
        frozen: keep the backbone's weights and statistics as they are.
        spatial_dims: 2 or 3.
        in_channels: the image's channels.
        image_size: the image's side, or each of its sides.
        image_width: the width of imaging tokens; by default the backbone's own.
        context_width: the width of the other variables' tokens.
        bins: the classes into which each number is cut, as the paper does for knees; 0 gives z-scores.
        log_skewed: take the logarithm of positive variables with a long upper tail.
        version: in 2 the practitioner gives every output. In 1 the radiologist's class token gives today, and the
            practitioner gives the future, with one class token and a head for each horizon.
        depths: the layers of the radiologist, the context transformer and the practitioner.
        heads: the attention heads of each layer.
        mlp_width: the hidden width of each layer's MLP.
        dropout: the dropout rate in the transformers.
        class_tokens: the practitioner's class tokens; by default one for each output.
        shared_head: use one head for all horizons; by default true in version 2.
        diagnosis: the radiologist grades from the "mean" of its outputs or from its "class_token".
        fusion: the context joins on the "channel" axis, or as one more "token".
        ordinal: use heads that follow the order of the grades and start at zero.

    Example:
        >>> network = CLIMAT(5, 4, variables=6, backbone="tiny", image_size=(64, 96))
        >>> network(torch.rand(2, 1, 64, 96), torch.randn(2, 6)).shape
        torch.Size([2, 5, 5])
    """

    def __init__(
        self,
        num_classes: int | Sequence[int],
        num_horizons: int = 0,
        *,
        variables: int | Sequence[VariableSpec] = 0,
        backbone: str | nn.Module | None = "resnet18",
        pretrained: bool = True,
        backbone_weights: str | Path | None = None,
        backbone_options: Mapping[str, object] | None = None,
        frozen: bool = False,
        spatial_dims: int = 2,
        in_channels: int = 1,
        image_size: int | Sequence[int] = 256,
        image_width: int | None = None,
        context_width: int = 128,
        bins: int = 0,
        log_skewed: bool = False,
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
    ) -> None:
        diagnosis = diagnosis or ("mean" if version == 2 else "class_token")
        require_choice("version", str(version), ("1", "2"))
        require_choice("fusion", fusion, ("channel", "token"))
        require_choice("diagnosis", diagnosis, ("mean", "class_token"))
        tokeniser = VisitTokeniser(
            variables=variables,
            backbone=backbone,
            pretrained=pretrained,
            backbone_weights=backbone_weights,
            backbone_options=backbone_options,
            frozen=frozen,
            spatial_dims=spatial_dims,
            in_channels=in_channels,
            image_size=image_size,
            image_width=image_width,
            context_width=context_width,
            bins=bins,
            log_skewed=log_skewed,
        )
        super().__init__(num_classes, num_horizons, tokeniser)
        self.diagnosis = diagnosis
        self.fusion = fusion
        self.shared_head = version == 2 if shared_head is None else shared_head
        self.has_imaging = tokeniser.num_imaging > 0
        self.radiologist_grades_today = version == 1 and self.has_imaging
        self.num_forecasts = num_horizons if self.radiologist_grades_today else self.num_outputs
        class_tokens = class_tokens or (self.num_outputs if version == 2 else 1)
        fused_tokens = tokeniser.num_imaging + (2 if fusion == "token" else 1)
        self.num_output_tokens = min(self.num_forecasts, class_tokens + fused_tokens)
        if self.shared_head and self.num_output_tokens < self.num_forecasts:
            raise UserError(f"A shared head needs more than {class_tokens} class tokens here. Raise class_tokens.")

        block = partial(TokenTransformer, heads=heads, mlp_width=mlp_width, dropout=dropout)
        head = partial(GradeHead, targets=len(self.num_classes), classes=max(self.num_classes), ordinal=ordinal)
        image_width = tokeniser.image_width
        fused_width = image_width + context_width if fusion == "channel" else image_width
        if self.has_imaging:
            self.radiologist = block(image_width, num_tokens=tokeniser.num_imaging, class_tokens=1, depth=depths[0])
            self.diagnosis_head = head(image_width)
        else:
            self.no_findings = nn.Parameter(torch.zeros(1, 1, image_width))
        self.context = block(context_width, num_tokens=tokeniser.num_context, class_tokens=1, depth=depths[1])
        if fusion == "token":
            self.context_projection = nn.Linear(context_width, fused_width)
        self.practitioner = block(fused_width, num_tokens=fused_tokens, class_tokens=class_tokens, depth=depths[2])
        self.heads = nn.ModuleList(head(fused_width) for _ in range(1 if self.shared_head else self.num_forecasts))

    def _fuse(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """The radiologist's outputs, and those joined with the summary of the context."""
        findings = self.radiologist(imaging) if self.has_imaging else self.no_findings.expand(imaging.shape[0], -1, -1)
        summary = self.context(context, keep=1).to(findings.dtype)
        if self.fusion == "token":
            return findings, torch.cat([findings, self.context_projection(summary).to(findings.dtype)], dim=1)
        return findings, torch.cat([findings, summary.expand(-1, findings.shape[1], -1)], dim=2)

    def forecast(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, Tensor | None]:
        findings, fused = self._fuse(imaging, context)
        diagnosis = None
        outputs = []
        if self.has_imaging:
            diagnosis = self.diagnosis_head(findings.mean(1) if self.diagnosis == "mean" else findings[:, 0])
            if self.radiologist_grades_today:
                outputs.append(diagnosis[:, None])
        if self.num_forecasts:
            tokens = self.practitioner(fused, keep=self.num_output_tokens)
            if self.shared_head:
                outputs.append(self.heads[0](tokens))
            else:
                last = self.num_output_tokens - 1
                outputs += [head(tokens[:, min(index, last), None]) for index, head in enumerate(self.heads)]
        return torch.cat(outputs, dim=1).transpose(1, 2), diagnosis

    def attention(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        _, fused = self._fuse(imaging, context)
        rows = [self.radiologist.attention(imaging, keep=1)] if self.radiologist_grades_today else []
        if self.num_forecasts:
            token = torch.arange(self.num_forecasts).clamp(max=self.num_output_tokens - 1)
            weights = self.practitioner.attention(fused, keep=self.num_output_tokens)
            rows.append(weights[:, token, 1 : 1 + self.tokeniser.num_imaging])
        return torch.cat(rows, dim=1), self.context.attention(context, keep=1)[:, 0]
