"""The optimiser's parameter groups."""

from typing import Any

from torch import nn


def parameter_groups(objective: nn.Module, *, lr: float, backbone_lr: float | None = None) -> list[dict[str, Any]]:
    """Everything that learns, the loss's own parameters included. Only weight matrices decay.

    Args:
        backbone_lr: the rate for parameters inside a module named `encoder`, `backbone` or `readout`; by default `lr`.
    """
    groups: dict[tuple[float, bool], list[nn.Parameter]] = {}
    for name, parameter in objective.named_parameters():
        if parameter.requires_grad:
            inside = backbone_lr is not None and {"encoder", "backbone", "readout"} & set(name.split("."))
            decays = parameter.ndim > 1 and name.endswith("weight")
            groups.setdefault((backbone_lr if inside and backbone_lr else lr, decays), []).append(parameter)
    return [
        {"params": parameters, "lr": rate, **({} if decays else {"weight_decay": 0.0})}
        for (rate, decays), parameters in groups.items()
    ]
