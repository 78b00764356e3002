import pytest
import torch

from monai_climat.accelerate import fused_resnet
from monai_climat.accelerate.onednn import fixed_weights, has_kernels
from monai_climat.engines import BatchLoader, FastEvaluator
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
    class Images:
        __len__ = IMAGES.__len__

        def __getitem__(self, rows):
            return {"image": IMAGES[rows]}

    def step(batch):
        return {"features": encoder(batch["image"]).float()}

    loader = BatchLoader(Images(), 3)
    return FastEvaluator(network=encoder, step=step, val_data_loader=loader, device="cpu", precision=precision).run()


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
def test_an_evaluator_gives_the_plain_features(name, options, fused, precision, tolerance, monkeypatch):
    monkeypatch.setattr(fused_resnet, "PASS_PIXELS", 2 * 48 * 40)
    encoder, norms = trained_looking(name, **options), []
    expected = encoder(IMAGES)
    encoder.model.bn1.register_forward_hook(lambda *_: norms.append(1))
    assert (evaluate(encoder, precision)["features"] - expected).norm() < tolerance * expected.norm()
    assert precision != "float32" or bool(norms) != fused


def test_each_evaluation_sees_the_newest_weights_and_changes_none():
    encoder = trained_looking("resnet18")
    first = evaluate(encoder)["features"]
    encoder.model.conv1.weight.data.neg_()
    expected = encoder(IMAGES)
    assert not torch.allclose(first, expected, atol=0.1)
    torch.testing.assert_close(evaluate(encoder)["features"], expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(encoder(IMAGES), expected)


def test_gradients_still_reach_the_weights_when_they_are_asked_for():
    encoder = trained_looking("resnet18")
    with fixed_weights():
        encoder(IMAGES).sum().backward()
    assert encoder.model.conv1.weight.grad.any()
