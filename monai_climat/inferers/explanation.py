"""What a forecasting model attended to, and what its forecast depended on."""

from collections.abc import Mapping

import torch
from torch import Tensor

from monai_climat.inferers.forecast_inferer import centre_crop
from monai_climat.networks.climat.ensemble import FoldEnsemble
from monai_climat.networks.climat.model import ForecastModel

VARIABLES_AT_ONCE = 32


@torch.no_grad()
def explain_forecast(network: ForecastModel | FoldEnsemble, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Explain a batch of one visit, averaged over an ensemble's members.

    Returns:
        "influence", `(T+1) x variables`: the probability that moves when a variable is set to its training average.
        For CLIMAT also "variables", `(T+1) x variables`, and with an image "image", `(T+1) x grid`: the last layer's
        attention. The practitioner's row for each horizon covers the image and its measurements, and the context
        block's one row covers the other variables. Today's row comes from the forecast with today's grade hidden.
    """
    by_member = []
    for model in getattr(network, "members", [network]):
        image = centre_crop(batch["image"], model.image_shape) if "image" in batch else None
        features = model.network.tokeniser.encode(image)
        hidden = _explain(model, features, batch["variables"], torch.full_like(batch["grades"], -1))
        known = _explain(model, features, batch["variables"], batch["grades"]) if model.use_grades else hidden
        by_member.append({key: torch.cat([hidden[key][:1], known[key][1:]]) for key in hidden})
    return {key: torch.stack([parts[key] for parts in by_member]).mean(0).cpu() for key in by_member[0]}


def _explain(model: ForecastModel, features: Tensor | None, variables: Tensor, grades: Tensor) -> dict[str, Tensor]:
    tokeniser = model.network.tokeniser
    found = {"influence": _influence(model, features, variables, grades)}
    attention = model.network.attention(*tokeniser(features, model.design(variables, grades), None))
    if attention is not None:
        imaging, context = attention
        found["variables"] = torch.zeros_like(found["influence"])
        found["variables"][:, tokeniser.measurements] = imaging[0, :, tokeniser.num_patches :]
        found["variables"][:, tokeniser.others] = context[0]
        if features is not None:
            found["image"] = imaging[0, :, : tokeniser.num_patches].unflatten(1, tokeniser.grid)
    return found


def _influence(model: ForecastModel, features: Tensor | None, variables: Tensor, grades: Tensor) -> Tensor:
    design = model.design(variables, grades)
    design_columns = model.network.tokeniser.scaler.design_columns
    grade_variables = grades.shape[1] if model.use_grades else 0
    # The first row is the visit as it is. Each other row lacks one variable.
    rows = [(design, grades)]
    for columns in design_columns[: len(design_columns) - grade_variables]:
        averaged = design.clone()
        averaged[:, columns.start : columns.stop] = 0
        rows.append((averaged, grades))
    for target in range(grade_variables):  # a grade has no average, so it is hidden instead
        hidden = grades.clone()
        hidden[:, target] = -1
        rows.append((model.design(variables, hidden), hidden))

    parts = []
    for start in range(0, len(rows), VARIABLES_AT_ONCE):
        designs, shown = map(torch.cat, zip(*rows[start : start + VARIABLES_AT_ONCE], strict=True))
        parts.append(model.from_design(features, designs, shown, torch.zeros_like(shown[:, 0])).softmax(-1))
    probabilities = torch.cat(parts).reshape(-1, *model.network.output_shape)
    return (probabilities[1:] - probabilities[0]).abs().sum(-1).mean(1).T / 2
