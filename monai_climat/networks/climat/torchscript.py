"""TorchScript for forecasting models, as MONAI's `ckpt_export` makes it."""

import warnings

import torch
from torch import Tensor, nn

from monai_climat.errors import UserError


class TracedForecast(nn.Module):
    """A trace of a model with all of its inputs, behind a `forward` that TorchScript can compile.

    The model's own code cannot be compiled. The trace is checked against it at another batch size.

    Args:
        model: a `ForecastModel` or a `FoldEnsemble`.
        columns: the columns of its `variables`.
        targets: the columns of its `grades`.
    """

    def __init__(self, model: nn.Module, columns: int, targets: int) -> None:
        super().__init__()
        self.columns = columns
        self.targets = targets
        self.image_shape = [1, *model.image_shape]
        traced_inputs = self._example([1, -1, 0], next(model.parameters()).device)
        other_inputs = self._example([0, 2, -1, 1, 2], traced_inputs[0].device)
        with torch.no_grad(), warnings.catch_warnings(action="ignore", category=torch.jit.TracerWarning):
            self.trace = torch.jit.trace(model.eval(), traced_inputs, check_trace=False)
            if not torch.allclose(self.trace(*other_inputs).softmax(-1), model(*other_inputs).softmax(-1), atol=1e-4):
                raise UserError("This network cannot be traced for every batch size. Use the bundle as it is.")

    @torch.jit.unused
    def _example(self, image_index: list[int], device: torch.device) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Inputs of which some are missing. Every categorical variable and every target has the classes 0 and 1."""
        rows = len(image_index)
        image = torch.rand([max(image_index) + 1, *self.image_shape[1:]], device=device)
        variables = torch.randint(-1, 2, (rows, self.columns), device=device)
        grades = torch.randint(-1, 2, (rows, self.targets), device=device)
        return image, torch.where(variables < 0, torch.nan, variables), grades, torch.tensor(image_index, device=device)

    def forward(
        self,
        image: Tensor | None = None,
        variables: Tensor | None = None,
        grades: Tensor | None = None,
        image_index: Tensor | None = None,
    ) -> Tensor:
        """As the model's own. An input that is left out counts as missing."""
        given: Tensor | None = None
        for tensor in (image, image_index, grades, variables):
            if tensor is not None:
                given = tensor
        if given is None:
            raise ValueError("Give the network an image or variables.")
        rows = given.shape[0]
        if variables is None:
            variables = torch.full((rows, self.columns), float("nan"), device=given.device)
        if grades is None:
            grades = torch.full((rows, self.targets), -1, device=given.device)
        if image is None:
            image = torch.zeros(self.image_shape, device=given.device)
            image_index = torch.full((rows,), -1, device=given.device)
        if image_index is None:
            image_index = torch.arange(rows, device=given.device)
        return self.trace(image, variables, grades, image_index)


def refuse_partial_trace() -> None:
    """Stop an exporter that has left out an input, since its graph would lack that input for good."""
    if torch.jit.is_tracing() or torch.compiler.is_exporting():
        raise UserError(
            "This model also reads variables or grades, which a trace of the image alone would drop. "
            "Run ckpt_export without --use_trace, or use `monai-climat export onnx`."
        )
