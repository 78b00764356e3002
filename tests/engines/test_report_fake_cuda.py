"""The report model's training and decoding steps on fake CUDA tensors, at the default's and the paper's widths."""

import pytest
import torch
from monai.bundle import ConfigParser

from monai_climat.apps.bundles import packaged_bundle
from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.reporting.settings import ReportSettings
from monai_climat.engines import FindingObjective, ReportObjective
from monai_climat.inferers.decoding_steps import CachedSteps
from tests.fake_cuda import fake_cuda, move_to_cuda, on_cuda


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_training_and_decoding_steps_stay_on_the_gpu_in_bfloat16(preset):
    folder = packaged_bundle("chest_report") / "configs"
    raw = ConfigParser.load_config_file(folder / "train.yaml") | {"preset": preset, "device": "cpu"}
    raw["network_def"] |= {"encoder_layers": 1, "decoder_layers": 1}
    chosen = {"classifier": "tiny", "locator": None, "backbone": "tiny" if preset == "paper" else None}
    chosen |= {"frozen": preset == "default", "num_findings": 3, "vocab_size": 9, "knowledge_width": None}
    config = GivenConfig(raw, folder, ReportSettings).resolve(chosen)
    network = config["network_def"]
    teacher = config.with_values()["network_def"].generator
    for generator in (network.generator, teacher):
        generator.knowledge.fit(generator.embed([[3], [4], [5]]), torch.eye(3))
        generator.knowledge.entries()  # its one check, which reads values
    images = torch.zeros(2, 1, 32, 32)
    view = network.observe(images).whole
    batch = {
        "image": images,
        "view": view,
        "whole": view,
        "findings": torch.zeros(2, 3).bool(),
        "gate": torch.zeros(2, 3).bool(),
        "left_share": torch.zeros(2, 3),
        "fold": torch.zeros(2).long(),
        "tokens": torch.ones(2, 5).long(),
    }
    objectives = [
        FindingObjective(network.classifier, side_weight=1),
        ReportObjective(network.generator, config["loss_def"], teacher=teacher, momentum=0.9),
    ]

    with fake_cuda():
        batch = {key: on_cuda(item) for key, item in batch.items()}
        for objective in map(move_to_cuda, objectives):
            loss = objective.train()(batch)
            assert loss.is_cuda and loss.requires_grad and loss.dtype == torch.float32
            with torch.no_grad():
                assert objective.eval().validate(batch)["loss"].is_cuda
        with torch.no_grad():
            steps = CachedSteps(network.decoder, network.generator.context(batch["view"], batch["gate"]), 3, 12)
            for length in (1, 2):
                logits = steps.logits(torch.ones(2, 3, length, dtype=torch.long, device="cuda"))
                steps.reorder_beams(logits[..., :3].argmax(2))
    assert logits.is_cuda and logits.dtype == torch.bfloat16 and logits.shape == (2, 3, 9)
    assert network.decoder.head.in_features == {"default": 128, "paper": 256}[preset]
