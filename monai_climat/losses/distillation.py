"""EKAGen's loss: token cross-entropy, and distillation from a teacher that sees the whole image."""

from torch import Tensor
from torch.nn import functional
from torch.nn.modules.loss import _Loss

from monai_climat.errors import UserError


class GlobalDistillationLoss(_Loss):
    """Global information self-distillation (GID), averaged over the tokens that are not padding::

        loss = cross_entropy(student, target) + delta * T^2 * KL(softmax(teacher / T) || softmax(student / T))

    The paper's delta of 0.01 weighs a sum over 128 positions, which is 1.28 on this mean. The factor T^2 keeps the
    gradient of the softened term at the scale of the other's. No gradient reaches the teacher, and without a teacher
    this is the cross-entropy alone.

    Args:
        delta: the weight of the distillation term.
        temperature: T.
        pad_index: the token that fills short reports.

    Example:
        >>> import torch
        >>> student, teacher, target = torch.zeros(1, 3, 4), torch.zeros(1, 3, 4), torch.tensor([[2, 3, 0]])
        >>> GlobalDistillationLoss()(student, target, teacher)
        tensor(1.3863)
    """

    def __init__(self, *, delta: float = 1.28, temperature: float = 4.0, pad_index: int = 0) -> None:
        super().__init__()
        if delta < 0 or temperature <= 0:
            raise UserError(f"Expected delta >= 0 and temperature > 0, but got {delta} and {temperature}.")
        self.delta = delta
        self.temperature = temperature
        self.pad_index = pad_index

    def forward(
        self, input: Tensor, target: Tensor, teacher: Tensor | None = None, *, weight: Tensor | None = None
    ) -> Tensor:
        """
        Args:
            input: the student's logits [batch, tokens, vocabulary].
            target: the tokens [batch, tokens].
            teacher: the teacher's logits, shaped as `input`.
            weight: how much each report [batch] or token [batch, tokens] counts; 1 by default.
        """
        if input.shape[:-1] != target.shape or (teacher is not None and teacher.shape != input.shape):
            shapes = [list(tensor.shape) for tensor in (input, target, teacher) if tensor is not None]
            raise UserError(f"Expected logits [batch, tokens, vocabulary] and a target [batch, tokens], not {shapes}.")
        student = input.float()
        losses = functional.cross_entropy(student.flatten(0, -2), target.flatten().long(), reduction="none")
        losses = losses.view(target.shape)
        if teacher is not None:
            own = (student / self.temperature).log_softmax(-1)
            taught = (teacher.detach().float() / self.temperature).log_softmax(-1)
            divergence = functional.kl_div(own, taught, reduction="none", log_target=True).sum(-1)
            losses = losses + self.delta * self.temperature**2 * divergence
        if weight is not None:
            losses = losses * weight.reshape(len(target), -1)
        counted = target != self.pad_index
        return (losses * counted).sum() / counted.sum().clamp(min=1)
