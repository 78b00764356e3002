"""What the one training loop needs to know about a task."""

from collections.abc import Mapping

from torch import Tensor, nn


class Objective(nn.Module):
    """A network together with its loss and whatever else learns beside it. Subclass it to train something new.

    Its whole state is checkpointed and synchronised between processes, so a learned tau or a teacher needs no more.

    Args:
        network: the network that is trained.

    Example:
        >>> class SquaredError(Objective):
        ...     def validate(self, batch):
        ...         errors = (self.network(batch["x"]) - batch["y"]).square().sum(1)
        ...         return {"loss": errors, "count": errors.new_ones(len(errors))}
        ...
        ...     def forward(self, batch):
        ...         return self.validate(batch)["loss"].mean()
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        """The training loss of one batch."""
        raise NotImplementedError

    def validate(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """For each row, its summed validation "loss" and the "count" of labels in that sum."""
        raise NotImplementedError

    def after_step(self) -> None:
        """Called after each optimiser step."""

    def before_validation(self) -> None:
        """Called before the weights are scored, and so before they can be kept."""
