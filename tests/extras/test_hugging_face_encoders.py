"""Encoders of transformers, for both tasks. One test downloads facebook/dinov2-small, and is skipped if it cannot."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import monai_climat
from monai_climat.errors import UserError
from monai_climat.networks.encoders.factory import make_encoder, own_image_size
from tests.platform.trained import table_of, train

transformers = pytest.importorskip("transformers")

VIT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8, "image_size": 32}
CONFIGS = {
    "dinov2": VIT,
    "vit": VIT | {"intermediate_size": 16},
    "swin": {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2, "image_size": 32},
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
}


def save_model(folder, kind):
    torch.manual_seed(0)
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **CONFIGS[kind])).save_pretrained(folder)
    preprocessor = {"size": {"height": 48, "width": 48}, "image_mean": [0.2, 0.3, 0.4], "image_std": [0.5, 0.5, 0.5]}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return str(folder)


@pytest.mark.parametrize("kind", CONFIGS)
def test_each_family_gives_a_grid_at_its_own_size(kind, tmp_path):
    name = save_model(tmp_path, kind)
    assert own_image_size(name) == 48
    assert make_encoder(name).eval()(torch.rand(2, 1, 48, 32)).shape == (2, 16, 6, 4)


def test_dinov2_small_gives_the_features_of_its_own_processor_and_of_timms_copy():
    try:
        size = own_image_size("facebook/dinov2-small")
    except UserError:
        pytest.skip("the Hugging Face hub cannot be reached")
    pixels = np.random.default_rng(0).integers(0, 256, (56, 56), dtype=np.uint8)
    image = torch.tensor(pixels)[None, None] / 255
    encoder = make_encoder("facebook/dinov2-small").eval()
    processor = transformers.AutoImageProcessor.from_pretrained("facebook/dinov2-small")
    inputs = processor(Image.fromarray(pixels), do_resize=False, do_center_crop=False, return_tensors="pt")
    with torch.no_grad():
        expected = encoder.model(**inputs).last_hidden_state[:, 1:]
        torch.testing.assert_close(encoder(image).flatten(2).mT, expected, atol=1e-3, rtol=1e-3)
        blocks = make_encoder("facebook/dinov2-small", blocks=[6, 8]).eval()(image)
        from_timm = make_encoder("vit_small_patch14_dinov2.lvd142m", in_channels=3, image_size=56, blocks=[6, 8])
        assert torch.cosine_similarity(blocks, from_timm.eval()(image.expand(-1, 3, -1, -1))).mean() > 0.8
    assert size == 224


@pytest.mark.parametrize(("bundle", "setting"), [("chest_report", "classifier"), ("knee_oa", "backbone")])
def test_a_run_caches_the_frozen_features_and_its_bundle_needs_no_download(bundle, setting, tmp_path):
    name = save_model(tmp_path / "model", "dinov2")
    trained = train(bundle, tmp_path / "run", **{setting: name}, pretrained=True, image_size="auto", folds=1)
    assert len(list(tmp_path.glob("run/cache/features-*/*.npy"))) > 20
    assert json.loads((tmp_path / "run/config.json").read_text())["image_size"] == 48
    shutil.rmtree(name)
    table = pd.read_csv(table_of(bundle))[:1]
    assert len(monai_climat.load(trained).predict(table.assign(image=str(table_of(bundle).parent / table["image"][0]))))
