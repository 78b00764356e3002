"""MONAI's `ckpt_export` keeps every input of a forecasting model, or refuses."""

import pytest
import torch
from monai.bundle import ckpt_export

import monai_climat
from monai_climat.errors import UserError
from tests.platform.trained import trained


def export(name, path, **options):
    bundle = trained(name)
    config = str(bundle / "configs/inference.json")
    ckpt_export("network_def", str(path), config_file=config, bundle_root=str(bundle), **options)
    return torch.jit.load(path)


@pytest.mark.parametrize("name", ["knee_oa", "trajectory"])
def test_the_exported_model_answers_as_the_network_does(name, tmp_path):
    exported = export(name, tmp_path / "model.ts")
    forecaster = monai_climat.load(trained(name), device="cpu")
    network = forecaster.network
    torch.manual_seed(0)
    image = torch.rand(4, *network.image_shape)
    variables = torch.randint(2, (4, forecaster.members[0].num_columns)).float()
    grades = torch.randint(2, (4, len(forecaster.schema.targets)))
    shared = (image[:2], variables, grades, torch.tensor([1, 1, -1, 0]))
    for inputs in ((image, variables, grades), shared, (image[:1],), (None, variables)):
        torch.testing.assert_close(exported(*inputs), network(*inputs), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(exported(image, variables, grades), exported(image), atol=1e-3)


def test_a_trace_of_the_image_alone_is_refused(tmp_path):
    with pytest.raises(UserError, match="a trace of the image alone would drop"):
        export("knee_oa", tmp_path / "model.ts", use_trace=True)


def test_of_a_report_bundle_only_the_classifier_is_exported(tmp_path):
    with pytest.raises(UserError, match="add --use_trace"):
        export("chest_report", tmp_path / "model.ts")
    exported = export("chest_report", tmp_path / "model.ts", use_trace=True)
    image = torch.rand(3, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(exported(image), monai_climat.load(trained("chest_report"), device="cpu").network(image))
