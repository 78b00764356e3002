from copy import deepcopy
from fractions import Fraction

import pytest
import torch
import torch.nn.functional as F

from benchmarks.plain_shufflenet import PlainShuffleNet3D
from monai_climat.errors import UserError
from monai_climat.networks.encoders.depthwise import DepthwiseConv3d
from monai_climat.networks.encoders.factory import make_encoder
from monai_climat.networks.encoders.shufflenet import ShuffleNet3D


@pytest.fixture(scope="module")
def plain():
    torch.manual_seed(0)
    return PlainShuffleNet3D()


def twin(plain):
    fast = ShuffleNet3D()
    fast.load_state_dict(plain.state_dict())
    return fast


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("shape", [(4, 4, 4), (5, 6, 3), (1, 2, 1), (2, 1, 7)])
@pytest.mark.parametrize("bfloat16", [False, True])
def test_depthwise_gradients_are_those_of_the_stock_convolution(stride, shape, bfloat16):
    torch.manual_seed(0)
    layer = DepthwiseConv3d(5, stride=stride)
    x = torch.randn(2, 5, *shape, requires_grad=True)
    expected = F.conv3d(x, layer.weight, None, stride, 1, 1, 5)
    with torch.autocast("cpu", enabled=bfloat16):
        result = layer(x)
    grad = torch.randn_like(expected)
    ours = torch.autograd.grad(result, [x, layer.weight], grad.to(result.dtype))
    tolerance = 0.15 if bfloat16 else 1e-4
    torch.testing.assert_close(result.float(), expected, atol=tolerance, rtol=0)
    torch.testing.assert_close(ours, torch.autograd.grad(expected, [x, layer.weight], grad), atol=tolerance, rtol=0)


def test_a_training_step_equals_the_textbook_networks(plain):
    torch.manual_seed(0)
    x, grad = torch.rand(3, 1, 34, 24, 16).double(), torch.randn(3, 976, 2, 1, 1).double()
    results = []
    for network in (deepcopy(plain).double(), twin(plain).double()):
        features = network(x)
        features.backward(grad)
        results.append((features, [weight.grad for weight in network.parameters()], network.state_dict()))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-5), (True, 0.03)])
@torch.no_grad()
def test_inference_equals_the_textbook_networks(plain, bfloat16, tolerance):
    x = torch.rand(2, 1, 64, 33, 32)
    expected = plain.eval()(x)
    plain.train()
    with torch.autocast("cpu", enabled=bfloat16):
        result = twin(plain).eval()(x)
    assert result.shape == (2, 976, 2, 2, 1)
    assert (result - expected).norm() < tolerance * expected.norm()


def test_a_kinetics_checkpoint_loads(tmp_path):
    colour = PlainShuffleNet3D(in_channels=3).state_dict()
    saved = {"module.conv_last.0.weight": torch.ones(1), "module.classifier.1.bias": torch.ones(600)}
    for name, value in colour.items():
        name = name.replace("stem", "conv1").replace("units", "features")
        saved["module." + name.replace("side", "banch1").replace("main", "banch2")] = value
    torch.save({"epoch": 3, "state_dict": saved}, tmp_path / "weights.pth")
    loaded = make_encoder("shufflenet", spatial_dims=3, weights=tmp_path / "weights.pth").state_dict()
    torch.testing.assert_close(loaded, colour | {"stem.0.weight": colour["stem.0.weight"].sum(1, keepdim=True)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {"stem.0.weight": state["stem.0.weight"]}, "misses .* such as stem.1.bias"),
        (lambda state: state | {"head.weight": torch.ones(1)}, "no use for 1 tensors, such as head.weight"),
        (lambda state: state | {"stem.1.bias": torch.ones(7)}, r"stem.1.bias of shape \[7\], not \[24\]"),
        (lambda state: {"stem.0.weight": Fraction(1, 2)}, "holds more than tensors"),
        (lambda state: [1, 2], "not a file of named tensors"),
    ],
)
def test_other_weights_are_refused(plain, tmp_path, change, message):
    torch.save(change(plain.state_dict()), tmp_path / "weights.pth")
    with pytest.raises(UserError, match=message):
        ShuffleNet3D(weights=tmp_path / "weights.pth")


def test_asking_for_pretrained_weights_is_never_a_random_start():
    with pytest.raises(UserError, match="--backbone_weights FILE"):
        make_encoder("shufflenet", spatial_dims=3, pretrained=True)
