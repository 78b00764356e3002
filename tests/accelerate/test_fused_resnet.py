import pytest
import torch

from monai_climat.accelerate import accelerated, fused_resnet, onednn, winograd
from monai_climat.accelerate.onednn import has_kernels
from monai_climat.networks.encoders.factory import make_encoder

IMAGES = torch.rand(5, 1, 48, 40, generator=torch.Generator().manual_seed(0))
pytestmark = pytest.mark.skipif(not has_kernels(IMAGES), reason="needs oneDNN on x86")


def trained_looking(name, **options):
    torch.manual_seed(0)
    encoder = make_encoder(name, pretrained=False, layers=(2, 1, 1, 1), channels=(32, 32, 64, 64), **options).eval()
    for norm in encoder.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.weight.data.uniform_(0.5, 1.5), norm.running_var.uniform_(0.5, 1.5)
            norm.bias.data.normal_(std=0.3), norm.running_mean.normal_(std=0.3)
    return encoder


def evaluate(encoder, precision="float32"):
    with torch.no_grad(), torch.autocast("cpu", enabled=precision == "bfloat16"), accelerated(encoder):
        return torch.cat([encoder(batch).float() for batch in IMAGES.split(3)])


@pytest.mark.parametrize(
    ("name", "options", "fused"),
    [
        ("resnet18", {}, True),
        ("resnet18", {"drop_path_rate": 0.2}, True),
        ("resnet50", {"output_stride": 16}, True),
        ("resnext50_32x4d", {}, True),
        ("resnet18d", {}, False),
        ("seresnet18", {}, False),
        ("resnet18", {"act_layer": "silu"}, False),
        ("resnet18", {"avg_down": True}, False),
    ],
)
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.02)])
def test_it_gives_the_plain_features(name, options, fused, precision, tolerance, monkeypatch):
    monkeypatch.setattr(fused_resnet, "PASS_PIXELS", 2 * 48 * 40)
    encoder, norms = trained_looking(name, **options), []
    expected = encoder(IMAGES)
    encoder.model.bn1.register_forward_hook(lambda *_: norms.append(1))
    assert (evaluate(encoder, precision) - expected).norm() < tolerance * expected.norm()
    assert precision != "float32" or bool(norms) != fused


def test_each_evaluation_sees_the_newest_weights_and_changes_none():
    encoder = trained_looking("resnet18")
    first = evaluate(encoder)
    encoder.model.conv1.weight.data.neg_()
    expected = encoder(IMAGES)
    assert not torch.allclose(first, expected, atol=0.1)
    torch.testing.assert_close(evaluate(encoder), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(encoder(IMAGES), expected)


def test_gradients_still_reach_the_weights_when_they_are_asked_for():
    encoder = trained_looking("resnet18")
    with accelerated(encoder):
        encoder(IMAGES).sum().backward()
    assert encoder.model.conv1.weight.grad.any()


def missing(*arguments):
    raise AttributeError("no such operator")


@pytest.mark.parametrize("operator", [missing, lambda values, *arguments: values], ids=["gone", "changed"])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_network_s_own_code_runs_if_a_private_operator_fails(monkeypatch, operator, precision):
    encoder = trained_looking("resnet18")
    with torch.autocast("cpu", enabled=precision == "bfloat16"):
        expected = torch.cat([encoder(batch).float() for batch in IMAGES.split(3)])
    monkeypatch.setattr(onednn, "_kernels_work", onednn._kernels_work.__wrapped__)
    monkeypatch.setattr(torch.ops.mkldnn, "_convolution_pointwise", operator)
    assert torch.equal(evaluate(encoder, precision), expected)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.02)])
def test_linear_layers_give_their_plain_results_and_are_left_as_they_were(monkeypatch, precision, tolerance):
    monkeypatch.setattr("monai_climat.accelerate.prediction.LEAST_PRODUCTS", 0)
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(40, 16), torch.nn.GELU(), torch.nn.Linear(16, 3, bias=False)).eval()
    torch.testing.assert_close(evaluate(network, precision), network(IMAGES), atol=tolerance, rtol=0)
    assert not any("forward" in vars(layer) for layer in network)


@pytest.mark.parametrize("shape", [(8, 8), (7, 11)])
@pytest.mark.parametrize("has_shortcut", [False, True])
def test_winograd_s_method_gives_the_plain_convolution(monkeypatch, shape, has_shortcut):
    monkeypatch.setattr(winograd, "TILES_AT_ONCE", 30)
    torch.manual_seed(0)
    convolution = torch.nn.Conv2d(16, 24, 3, padding=1, bias=False)
    norm = torch.nn.BatchNorm2d(24).eval()
    norm.bias.data.normal_()
    images = torch.randn(17, 16, *shape).contiguous(memory_format=torch.channels_last)
    shortcut = torch.randn(17, 24, *shape) if has_shortcut else None
    with torch.no_grad():
        expected = (norm(convolution(images)) + (shortcut if has_shortcut else 0)).relu()
        layer = winograd.WinogradConvolution(convolution, norm)
        torch.testing.assert_close(layer(images, shortcut), expected, atol=1e-4, rtol=0)
    assert layer.transformed_filters is not None


def test_a_wide_resnet_mixes_both_methods_as_the_batch_changes():
    torch.manual_seed(0)
    encoder = make_encoder("resnet18", pretrained=False, layers=(1, 2, 1, 1), channels=(64, 128, 128, 128)).eval()
    for norm in encoder.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.weight.data.fill_(1)
    images = torch.rand(16, 1, 64, 64)
    expected = encoder(images)
    with torch.no_grad(), accelerated(encoder):
        for count in (1, 16, 2):
            torch.testing.assert_close(
                encoder(images[:count]), expected[:count], atol=1e-4 * expected.max().item(), rtol=0
            )
