import pytest
import torch

from monai_climat import networks
from monai_climat.losses import HorizonCrossEntropyLoss

NAMES = ["FCN", "GRU", "LSTM", "MMTF", "Reformer", "Informer", "Autoformer"]
SMALL = {"image_width": 16, "context_width": 8}
VARIABLES = [{"size": 1, "imaging": True}, {"size": 2}]


def build(name, *args, seed=0, **options):
    torch.manual_seed(seed)
    attention = {} if name in NAMES[:3] else {"heads": 2, "mlp_width": 16}
    return getattr(networks, f"{name}Forecaster")(*args, **SMALL, **attention, **options)


@pytest.mark.parametrize("name", NAMES)
def test_a_forecast_depends_only_on_the_case_and_the_saved_weights(name):
    options = {"variables": VARIABLES, "backbone": "tiny", "image_size": 32}
    network, other = build(name, [3, 2], 2, **options).eval(), build(name, [3, 2], 2, seed=1, **options).eval()
    other.load_state_dict(network.state_dict())
    images, variables = torch.rand(4, 1, 32, 32), torch.randn(4, 3)
    together = network(images, variables)
    assert together.shape == (4, 2, 3, 3)
    torch.testing.assert_close(other(images[2:3], variables[2:3]), together[2:3], atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_every_input_and_weight_takes_part_under_autocast(name):
    network = build(name, 3, 2, variables=VARIABLES, backbone="tiny", image_size=16)
    images, variables = torch.rand(4, 1, 16, 16), torch.randn(4, 3)
    with torch.autocast("cpu"):
        output = network(images, variables, image_index=torch.tensor([0, 1, 2, -1]))
    HorizonCrossEntropyLoss(3, 2)(output, torch.randint(3, (4, 3))).backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None or not weight.grad.any()] == []


@pytest.mark.parametrize("name", NAMES)
def test_it_learns_a_different_rule_for_each_horizon(name):
    depth = {"depth": 2} if name not in NAMES[:3] else {}
    network = build(name, 2, 1, variables=2, backbone=None, dropout=0.0, **depth)
    variables = torch.randn(64, 2)
    labels = (variables > 0).long()
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(60):
        optimiser.zero_grad()
        HorizonCrossEntropyLoss(2, 1)(network(variables=variables), labels).backward()
        optimiser.step()
    assert (network.eval()(variables=variables).argmax(-1) == labels).float().mean(0).min() > 0.85


def test_only_ordinary_attention_is_offered_as_an_explanation():
    imaging, context = torch.randn(2, 1, 16), torch.randn(2, 1, 8)
    on_images, on_variables = build("MMTF", 3, 2, variables=VARIABLES, backbone=None).attention(imaging, context)
    assert (on_images.shape, on_variables.shape) == ((2, 3, 1), (2, 1))
    assert build("Informer", 3, 2, variables=VARIABLES, backbone=None).attention(imaging, context) is None
