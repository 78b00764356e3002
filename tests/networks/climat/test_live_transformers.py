"""The transformers must learn what nothing beside them can, so that a dead one is noticed."""

import pytest
import torch
from torch import nn

from monai_climat.networks import CLIMAT, ForecastModel


def made_up_cases(count):
    """The future is whether the sign of a mark, in any one cell of the image, agrees with that of a variable."""
    mark, variable = torch.randint(2, (2, count)) * 2.0 - 1
    image = 0.1 * torch.randn(count, 4, 4)
    image[torch.arange(count), 0, torch.randint(4, (count,))] = 2 * mark
    labels = torch.stack([mark > 0, mark == variable], dim=1).long()
    return image.unflatten(2, (2, 2)), variable[:, None], labels


@pytest.mark.parametrize("dead", [None, "context", "practitioner"])
def test_only_live_transformers_learn_how_an_image_and_a_variable_act_together(dead):
    torch.manual_seed(0)
    sizes = {"image_width": 16, "context_width": 16, "mlp_width": 32, "depths": (1, 1, 1), "dropout": 0.0}
    network = CLIMAT([2], 1, variables=1, backbone=nn.Identity(), in_channels=4, image_size=2, ordinal=True, **sizes)
    model = ForecastModel(network, transition_model=True, readout=True)
    image, variables, labels = made_up_cases(200)
    model.fit(variables, labels[:, :1], labels[:, None], torch.arange(200))
    if dead:
        for layer in getattr(network, dead).modules():
            if isinstance(layer, nn.Linear):
                nn.init.zeros_(layer.weight).requires_grad_(False)

    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
    for _ in range(70):
        image, variables, labels = made_up_cases(32)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(image, variables)[:, 0].transpose(1, 2), labels).backward()
        optimizer.step()
    image, variables, labels = made_up_cases(400)
    today, future = (model.eval()(image, variables)[:, 0].argmax(-1) == labels).float().mean(0)
    assert today > 0.95
    assert future < 0.65 if dead else future > 0.95
