"""Trained bundles under MONAI's own tools."""

import json
import shutil

import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow, load, verify_net_in_out

import monai_climat
from monai_climat.data.cohort.visits import read_cohort
from monai_climat.data.reports.studies import read_studies
from tests.platform.trained import RUNS, table_of, trained

METADATA = "version monai_version pytorch_version numpy_version required_packages_version task description authors"
FORMAT = {"type", "format", "num_channels", "spatial_shape", "dtype", "value_range", "is_patch_data", "channel_def"}

pytestmark = pytest.mark.parametrize("name", RUNS)


@pytest.mark.parametrize(("workflow", "config"), [("train", "train.json"), ("infer", "inference.json")])
def test_required_properties(name, workflow, config):
    bundle = ConfigWorkflow(str(trained(name) / "configs" / config), workflow_type=workflow)
    bundle.initialize()
    assert bundle.check_properties() == []


def test_the_trainer_property_continues_from_the_trained_weights(name, tmp_path):
    predictor = monai_climat.load(trained(name))
    if predictor.kind == "forecast":
        samples, _ = predictor.prepare(read_cohort(table_of(name)), tmp_path)
        network, dataset = predictor.members[0], samples.select(np.arange(4))
    else:
        studies, _ = predictor.prepare(read_studies(table_of(name)), tmp_path, labelled=True)
        network, dataset = predictor.network.classifier, studies.select(np.arange(4))
    bundle = ConfigWorkflow(str(trained(name) / "configs/train.json"), workflow_type="train")
    bundle.train_dataset = dataset
    bundle.initialize()

    def unchanged():
        return all(map(torch.equal, bundle.trainer.network.parameters(), network.parameters()))

    assert unchanged()
    bundle.trainer.run()
    assert not unchanged()


def test_metadata_is_complete_and_describes_the_network(name):
    configs = trained(name) / "configs"
    metadata = json.loads((configs / "metadata.json").read_text())
    assert all(metadata[key] for key in (*METADATA.split(), "copyright", "schema", "changelog", "intended_use"))
    for part in metadata["network_data_format"].values():
        assert all(set(entry) >= FORMAT for entry in part.values())
    assert all((trained(name) / file).stat().st_size for file in ("LICENSE", "docs/README.md"))
    verify_net_in_out("network_def", str(configs / "metadata.json"), str(configs / "inference.json"), device="cpu")


@pytest.mark.parametrize("workflow", ["train", "inference"])
def test_bundle_load_gives_the_trained_weights(name, workflow, tmp_path):
    shutil.copytree(trained(name), tmp_path / "mine")
    found = load("mine", bundle_dir=tmp_path, workflow_type=workflow, device="cpu").state_dict()
    saved = torch.load(tmp_path / "mine/models/model.pt", weights_only=True)
    assert list(found) == list(saved)
    assert all(torch.equal(found[key], saved[key]) for key in saved)
