"""Fixing the early stages and the batch norms of a pretrained encoder."""

from torch import Tensor, nn
from torch.nn import functional

from monai_climat.errors import UserError


class FrozenNorm(nn.BatchNorm2d):
    """A batch norm that keeps its statistics and weights, in training too."""

    def forward(self, features: Tensor) -> Tensor:
        return functional.batch_norm(
            features, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )


def freeze_stages(encoder: nn.Module, stages: int) -> None:
    """Fix the weights of a timm encoder's first `stages` stages. A ResNet's stem counts as one."""
    model = getattr(encoder, "model", None)
    stage_ends = [stage["module"] for stage in getattr(model, "feature_info", [])]
    if model is None or not 0 < stages <= len(stage_ends):
        raise UserError(f"freeze is {stages}, but this encoder has {len(stage_ends)} stages that can be frozen.")
    modules = list(model.modules())
    last_frozen = list(model.get_submodule(stage_ends[stages - 1]).modules())[-1]
    for module in modules[1 : modules.index(last_frozen) + 1]:
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(False)


def freeze_batch_norms(encoder: nn.Module) -> None:
    """Replace each plain 2D batch norm by a `FrozenNorm` with the same values."""
    for name, module in list(encoder.named_modules()):
        if type(module) is nn.BatchNorm2d:
            frozen = FrozenNorm(module.num_features, module.eps)
            frozen.load_state_dict(module.state_dict())
            encoder.set_submodule(name, frozen.requires_grad_(False))
