"""The optimiser's parameter groups."""

from torch import nn

BACKBONE_MODULES = {"encoder", "backbone", "readout"}


def parameter_groups(
    objective: nn.Module, *, lr: float | None = None, backbone_lr: float | None = None
) -> list[dict[str, object]]:
    """Everything that learns, the loss's own parameters included, grouped for an optimiser. Only matrices decay.

    Args:
        objective: the module that holds the parameters.
        lr: the learning rate; by default the optimiser's own.
        backbone_lr: the rate inside a module named `encoder`, `backbone` or `readout`; by default the same as `lr`.

    Example:
        >>> import torch
        >>> optimizer = torch.optim.AdamW(parameter_groups(nn.Linear(4, 2)), lr=1e-3, weight_decay=0.05)
        >>> [group["weight_decay"] for group in optimizer.param_groups]
        [0.05, 0.0]
    """
    members: dict[tuple[float | None, bool], list[nn.Parameter]] = {}
    for name, parameter in objective.named_parameters():
        if parameter.requires_grad:
            in_backbone = not BACKBONE_MODULES.isdisjoint(name.split("."))
            rate = backbone_lr if in_backbone and backbone_lr is not None else lr
            decays = parameter.ndim > 1 and name.endswith("weight")
            members.setdefault((rate, decays), []).append(parameter)
    groups = []
    for (rate, decays), parameters in members.items():
        group: dict[str, object] = {"params": parameters}
        if rate is not None:
            group["lr"] = rate
        if not decays:
            group["weight_decay"] = 0.0
        groups.append(group)
    return groups
