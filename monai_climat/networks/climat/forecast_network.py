"""What CLIMAT and the paper's baselines share: their inputs, and the form of their output."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from monai_climat.losses.training_terms import TrainingTerms
from monai_climat.networks.climat.tokeniser import VisitTokeniser

ABSENT = -1e4  # the logit of a class that a target does not have


class ForecastNetwork(nn.Module):
    """The base of the forecasting networks. A subclass's `forecast` turns a visit's tokens into logits.

    Args:
        num_classes: the number of grades, or one number for each target.
        num_horizons: the number of future horizons T. Output 0 is today.
        tokeniser: turns the image and the variables into tokens.

    Attributes:
        output_shape: the numbers of targets, of outputs (T + 1) and of classes.
        tau: the factor `targets x (T+1)` on the logits, which `CLUBLoss` learns and keeps up to date.
    """

    def __init__(self, num_classes: int | Sequence[int], num_horizons: int, tokeniser: VisitTokeniser) -> None:
        super().__init__()
        self.single_target = isinstance(num_classes, int)
        self.num_classes = [num_classes] if isinstance(num_classes, int) else list(num_classes)
        self.num_outputs = num_horizons + 1
        self.output_shape = (len(self.num_classes), self.num_outputs, max(self.num_classes))
        self.tokeniser = tokeniser
        self.image_shape = tokeniser.image_shape
        absent = torch.arange(max(self.num_classes)) >= torch.tensor(self.num_classes)[:, None]
        self.register_buffer("absent", absent[:, None], persistent=False)
        self.register_buffer("tau", torch.ones(self.output_shape[:2]))

    def forecast(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, Tensor | None]:
        """Logits `B x targets x (T+1) x classes`, and any diagnosis from the imaging alone, `B x targets x classes`."""
        raise NotImplementedError

    def attention(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, Tensor] | None:
        """Attention `B x (T+1) x imaging tokens` and `B x context tokens`, for a network that has them."""
        return None

    def forward(
        self, image: Tensor | None = None, variables: Tensor | None = None, image_index: Tensor | None = None
    ) -> Tensor:
        """Forecast from one visit a row.

        Args:
            image: `M x channels x sides` in 0..1.
            variables: `B x columns` of raw values, in which NaN is missing.
            image_index: `B` positions in `image`, with -1 for a row without one. By default row i has image i.

        Returns:
            Logits `B x targets x (T+1) x classes`, scaled by tau, in training as in evaluation. An integer
            `num_classes` drops the targets axis.
        """
        if variables is None:
            variables = missing_values(self.tokeniser.scaler.num_columns, image_index, image)
        features = self.tokeniser.encode(image)
        logits, diagnosis = self.forecast(*self.tokeniser(features, self.tokeniser.scaler(variables), image_index))
        return self.finish(logits.float(), diagnosis, features, image_index)

    def finish(
        self,
        logits: Tensor,
        diagnosis: Tensor | None,
        features: Tensor | None,
        image_index: Tensor | None,
        temperature: Tensor | float = 1.0,
    ) -> Tensor:
        """Scale the logits, rule out the classes that a target does not have, and attach the loss's terms."""
        output = (logits * (self.tau / temperature)[..., None]).masked_fill(self.absent, ABSENT)
        output = output[:, 0] if self.single_target else output
        if self.training:
            diagnosis = self._diagnosis_where_imaged(logits[:, :, 0], diagnosis, features, image_index)
            logits = logits.masked_fill(self.absent, ABSENT)
            TrainingTerms(logits, diagnosis.masked_fill(self.absent[:, 0], ABSENT), self.tau).attach(output)
        return output

    def _diagnosis_where_imaged(
        self, today: Tensor, diagnosis: Tensor | None, features: Tensor | None, image_index: Tensor | None
    ) -> Tensor:
        """A row without any imaging takes today's forecast as its diagnosis, and so has nothing to disagree with."""
        if diagnosis is None:
            return today
        if self.tokeniser.measurements or (features is not None and image_index is None):
            return diagnosis.float()
        if features is None or image_index is None:
            return today
        return torch.where((image_index >= 0)[:, None, None], diagnosis.float(), today)


def missing_values(columns: int, *inputs: Tensor | None) -> Tensor:
    """Variables that are all missing, with a row for each row of the first of the `inputs` that is given."""
    given = next((tensor for tensor in inputs if tensor is not None), None)
    if given is None:
        raise ValueError("Give the network an image or variables.")
    return torch.full((given.shape[0], columns), torch.nan, device=given.device)
