"""BERT and CheXbert on tiny random weights, against the equations written out."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional

from monai_climat import plugins
from monai_climat.errors import UserError
from monai_climat.networks.ekagen.bert import embed_sentences

pytest.importorskip("transformers")

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "no", "edema", "effusion", "##s", ".", "[MASK]"]
TEXTS = {"No Effusions.": [2, 4, 6, 7, 8, 3], "": [2, 3], "édema? " * 9: [2, 5, 1, 5, 1, 5, 1, 3]}
WIDTH = 64
CONFIG = {
    "model_type": "bert",
    "vocab_size": len(PIECES),
    "hidden_size": WIDTH,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 8,
}


@pytest.fixture
def weights(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(PIECES) + "\n")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    sizes = {"word": len(PIECES), "position": 8, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (size, WIDTH) for name, size in sizes.items()}
    layer = {f"attention.{name}": (WIDTH, WIDTH) for name in ("self.query", "self.key", "self.value", "output.dense")}
    layer |= {"intermediate.dense": (16, WIDTH), "output.dense": (WIDTH, 16)}
    layer |= {"attention.output.LayerNorm": (WIDTH,), "output.LayerNorm": (WIDTH,)}
    modules = {f"encoder.layer.{index}.{name}": shape for index in range(2) for name, shape in layer.items()}
    for name, shape in (modules | {"embeddings.LayerNorm": (WIDTH,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = torch.Generator().manual_seed(0)
    return {name: 0.4 * torch.randn(shape, generator=generator) for name, shape in shapes.items()}


def hidden_states(weights, ids, heads):
    def dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        return functional.layer_norm(x, [WIDTH], weights[f"{name}.weight"], weights[f"{name}.bias"], 1e-12)

    places = {"word": ids, "position": list(range(len(ids))), "token_type": [0]}
    x = norm(sum(weights[f"embeddings.{k}_embeddings.weight"][v] for k, v in places.items()), "embeddings.LayerNorm")
    for at in ("encoder.layer.0.", "encoder.layer.1."):
        parts = (dense(x, f"{at}attention.self.{role}").chunk(heads, 1) for role in ("query", "key", "value"))
        mixed = [(q @ k.T / q.shape[1] ** 0.5).softmax(1) @ v for q, k, v in zip(*parts, strict=True)]
        x = norm(x + dense(torch.cat(mixed, 1), f"{at}attention.output.dense"), f"{at}attention.output.LayerNorm")
        inner = functional.gelu(dense(x, f"{at}intermediate.dense"))
        x = norm(x + dense(inner, f"{at}output.dense"), f"{at}output.LayerNorm")
    return x


def test_sentence_embeddings_ignore_padding(weights, tmp_path):
    with pytest.raises(UserError, match="model.safetensors"):
        embed_sentences(list(TEXTS), tmp_path)
    old_names = {"bert." + name.replace("Norm.weight", "Norm.gamma"): value for name, value in weights.items()}
    save_file(old_names, tmp_path / "model.safetensors")
    expected = torch.stack([hidden_states(weights, ids, 4).mean(0) for ids in TEXTS.values()])
    torch.testing.assert_close(embed_sentences(list(TEXTS), tmp_path), expected, atol=1e-4, rtol=1e-4)


def test_chexbert_reads_its_heads_from_the_first_token(weights, tmp_path):
    heads = [
        torch.randn(size, WIDTH, generator=torch.Generator().manual_seed(i)) for i, size in enumerate([4] * 13 + [2])
    ]
    state = {f"module.bert.{name}": value for name, value in weights.items()}
    for index, head in enumerate(heads):
        state |= {f"module.linear_heads.{index}.weight": head, f"module.linear_heads.{index}.bias": head[:, 0]}
    torch.save({"epoch": 1, "model_state_dict": state}, tmp_path / "chexbert.pth")
    labels = plugins.get("labeller", "chexbert")(checkpoint=tmp_path / "chexbert.pth", device="cpu")(list(TEXTS))
    firsts = [hidden_states(weights, ids, 4)[0] for ids in TEXTS.values()]
    assert labels.tolist() == [[[0, 1, 0, -1][(head @ x + head[:, 0]).argmax()] for head in heads] for x in firsts]
    assert set(labels.ravel()) == {-1, 0, 1}
    elsewhere = plugins.get("labeller", "chexbert")(checkpoint=tmp_path / "chexbert.pth", device="meta")
    assert elsewhere.bert.device.type == "meta"


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "not a file"), ({"other": torch.ones(1)}, "not a CheXbert"), (np.random.default_rng(0), "more than")],
)
def test_a_wrong_checkpoint_is_refused(tmp_path, content, message):
    if content is not None:
        torch.save(content, tmp_path / "chexbert.pth")
    with pytest.raises(UserError, match=message):
        plugins.get("labeller", "chexbert")(checkpoint=tmp_path / "chexbert.pth")
