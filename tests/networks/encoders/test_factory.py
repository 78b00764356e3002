import pytest
import timm
import torch

from monai_climat.errors import UserError
from monai_climat.networks.encoders.factory import make_encoder, own_image_size
from monai_climat.networks.weights import load_weights


@pytest.mark.parametrize(
    ("name", "shape", "grid"),
    [
        ("test_resnet", (1, 64, 64), (2, 2)),
        ("test_vit", (3, 96, 96), (6, 6)),
        ("monai/resnet10", (1, 32, 32, 32), (1, 1, 1)),
        ("monai/densenet121", (1, 32, 32), (1, 1)),
    ],
)
def test_each_family_gives_a_grid(name, shape, grid):
    encoder = make_encoder(
        name, spatial_dims=len(shape) - 1, in_channels=shape[0], pretrained=False, image_size=shape[1]
    )
    assert encoder.eval()(torch.rand(1, *shape)).shape == (1, encoder.out_channels, *grid)


def test_weights_that_cannot_be_downloaded_are_an_error_with_the_remedy(monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError("no network")

    monkeypatch.setattr("timm.models._builder.load_pretrained", offline)
    with pytest.raises(UserError, match="no network.*--backbone_weights.*--pretrained false"):
        make_encoder("resnet18")


def test_local_weights_are_used(tmp_path):
    source = timm.create_model("test_resnet")
    torch.save(source.state_dict(), tmp_path / "weights.pth")
    encoder = make_encoder("test_resnet", in_channels=3, weights=tmp_path / "weights.pth")
    assert torch.equal(encoder.model.conv1[0].weight, source.conv1[0].weight)


def test_a_mistyped_backbone_gets_a_suggestion():
    with pytest.raises(UserError, match="Did you mean 'resnet18'"):
        make_encoder("restnet18")


def test_weights_load_strictly_and_nothing_is_unpickled(tmp_path):
    layer = torch.nn.Linear(2, 2)
    torch.save({"weight": layer.weight}, tmp_path / "partial.pt")
    torch.save(layer, tmp_path / "pickled.pt")
    for name, message in [("partial", "does not fit.*bias"), ("pickled", "more than tensors"), ("absent", "not exist")]:
        with pytest.raises(UserError, match=message):
            load_weights(layer, tmp_path / f"{name}.pt")


def test_chosen_blocks_of_a_transformer_are_joined_and_the_later_ones_dropped():
    encoder = make_encoder("timm/test_vit", in_channels=3, pretrained=False, image_size=32, blocks=[1, 2]).eval()
    outputs = []
    for block in encoder.model.blocks:
        block.register_forward_hook(lambda *call: outputs.append(torch.layer_norm(call[2][:, 1:], [64])))
    features = encoder(torch.rand(1, 3, 32, 32))
    assert len(outputs) == 2 and encoder.out_channels == 128
    torch.testing.assert_close(features.flatten(2).mT, torch.cat(outputs, 2))
    with pytest.raises(UserError, match="not a plain vision transformer"):
        make_encoder("test_resnet", pretrained=False, blocks=[1])


def test_only_a_transformer_has_a_size_of_its_own():
    assert [own_image_size(name) for name in ("vit_base_patch16_384", "resnet18", "tiny")] == [384, None, None]
