"""Fixing the early stages and the batch norms of a pretrained encoder."""

from torch import Tensor, nn

from monai_climat.errors import UserError


class FrozenNorm(nn.BatchNorm2d):
    """A batch norm that keeps its statistics and weights, in training too."""

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.batch_norm(
            features, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )


def freeze_early_layers(encoder: nn.Module, *, stages: int, norm: bool) -> nn.Module:
    """Fix the weights of a timm encoder's first `stages` stages (the stem is one) and, with `norm`, its batch norms."""
    if stages:
        ends = [stage["module"] for stage in getattr(getattr(encoder, "model", None), "feature_info", [])]
        if not 0 < stages <= len(ends):
            raise UserError(f"freeze is {stages}, but this encoder has {len(ends)} stages that can be frozen.")
        modules = list(encoder.model.modules())
        last = list(encoder.model.get_submodule(ends[stages - 1]).modules())[-1]
        for module in modules[1 : modules.index(last) + 1]:
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)
    for module in encoder.modules():
        if norm and type(module) is nn.BatchNorm2d:
            module.requires_grad_(False).__class__ = FrozenNorm
    return encoder
