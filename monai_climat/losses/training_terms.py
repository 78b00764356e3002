"""What a forecasting network hands to its loss beside the logits."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class TrainingTerms:
    """Travels as an attribute of a network's output in training, so that the output itself stays one plain tensor.

    Stock metrics and losses therefore read the output as usual, and a stock trainer brings these terms to the loss.

    Attributes:
        logits: `B x targets x (T+1) x classes`, before tau scales them.
        diagnosis: the radiologist's logits for today, `B x targets x classes`.
        tau: the network's own buffer, which the loss keeps up to date.
    """

    logits: Tensor
    diagnosis: Tensor
    tau: Tensor

    def attach(self, output: Tensor) -> None:
        output.training_terms = self

    @staticmethod
    def of(output: Tensor) -> "TrainingTerms | None":
        return getattr(output, "training_terms", None)
