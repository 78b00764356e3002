"""Each forecasting bundle's steps, as its config builds them, on fake CUDA tensors."""

import pytest
import torch
from monai.bundle import ConfigParser

from monai_climat.apps.bundles import packaged_bundle
from monai_climat.apps.forecasting.defaults import choose_settings
from monai_climat.apps.forecasting.facts import CohortFacts
from monai_climat.apps.forecasting.settings import ForecastSettings
from monai_climat.apps.given_config import GivenConfig
from monai_climat.engines.device import as_image
from tests.fake_cuda import fake_cuda, move_to_cuda, on_cuda

FACTS = {
    "knee_oa": CohortFacts(visits=5000, images=5000, image_side=224, are_knees=True),
    "alzheimer": CohortFacts(visits=2000, images=2000, spatial_dims=3),
    "trajectory": CohortFacts(visits=2000),
}


def resolved(bundle, preset):
    folder = packaged_bundle(bundle) / "configs"
    overrides = {"preset": preset, "pretrained": False, "device": "cpu", "image_size": 32}
    given = GivenConfig(ConfigParser.load_config_file(folder / "train.yaml") | overrides, folder, ForecastSettings)
    variables = [{"size": 1, "imaging": True}, {"categories": 2}, {"size": 1}]
    variables += [{"categories": 4}] if given.settings.use_grades else []
    columns = {"num_classes": [4], "num_horizons": 2, "variable_specs": variables, "history_columns": 1}
    return given.resolve(choose_settings(given.settings, FACTS[bundle]) | columns)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("bundle", FACTS)
def test_a_training_and_a_validation_step_stay_on_the_gpu_and_never_wait_for_it(bundle, preset):
    config = resolved(bundle, preset)
    objective, augmentation = config["objective"], config["augmentation"]
    batch = {
        "variables": torch.randn(4, 3).abs().round(),
        "grades": torch.ones(4, 1).long(),
        "label": torch.ones(4, 1, 3).long(),
    }
    objective.network.fit(*batch.values(), people=torch.arange(4))
    batch["image_index"] = torch.arange(4)
    if config["backbone"]:
        batch["image"] = torch.zeros(4, *objective.network.image_shape, dtype=torch.uint8)
    dtypes = set()
    objective.network.network.practitioner.layers[0].query.register_forward_hook(
        lambda *call: dtypes.add(call[2].dtype)
    )

    with fake_cuda():
        batch = {key: as_image(on_cuda(item)) if key == "image" else on_cuda(item) for key, item in batch.items()}
        augmentation.set_random_state(0)
        loss = move_to_cuda(objective).train()(augmentation(batch) if "image" in batch else batch)
        assert dtypes == {torch.bfloat16}
        with torch.no_grad():
            outputs = objective.eval().validate(batch)
    assert {tensor.device.type for tensor in (loss, *outputs.values())} == {"cuda"}
    assert loss.requires_grad and {loss.dtype, outputs["logits"].dtype, outputs["loss"].dtype} == {torch.float32}
