"""BERT's forward pass on torch's own layers, for CheXbert and for sentence embeddings.

The transformers package is kept out, because MONAI would import it at every start.
"""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from monai_climat.errors import UserError
from monai_climat.files import read_json

BATCH_SIZE = 32
_EMBEDDINGS = {"words": "word_embeddings", "positions": "position_embeddings", "kinds": "token_type_embeddings"}
_LAYER = {
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


class Bert(nn.Module):
    """A BERT encoder, sized and filled from weights under Hugging Face's names. Heads are 64 wide by default."""

    def __init__(self, weights: Mapping[str, Tensor], *, heads: int | None = None) -> None:
        super().__init__()
        named = {
            name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): value.float()
            for name, value in weights.items()
        }
        state = {f"{ours}.weight": named[f"embeddings.{theirs}.weight"] for ours, theirs in _EMBEDDINGS.items()}
        depth = sum(name.endswith("intermediate.dense.weight") for name in named)
        for part in ("weight", "bias"):
            state[f"norm.{part}"] = named[f"embeddings.LayerNorm.{part}"]
            for index in range(depth):
                source, target = f"encoder.layer.{index}", f"layers.{index}"
                state |= {f"{target}.{new}.{part}": named[f"{source}.{old}.{part}"] for new, old in _LAYER.items()}
                projections = [named[f"{source}.attention.self.{role}.{part}"] for role in ("query", "key", "value")]
                state[f"{target}.self_attn.in_proj_{part}"] = torch.cat(projections)

        hidden, width = state["layers.0.linear1.weight"].shape
        with torch.device("meta"):
            self.words, self.positions, self.kinds = (nn.Embedding(*state[f"{e}.weight"].shape) for e in _EMBEDDINGS)
            self.norm = nn.LayerNorm(width, eps=1e-12)
            self.layers = nn.ModuleList(
                nn.TransformerEncoderLayer(width, heads or width // 64, hidden, 0.0, "gelu", 1e-12, batch_first=True)
                for _ in range(depth)
            )
        self.load_state_dict(state, assign=True)
        self.eval()

    def forward(self, ids: Tensor, padding: Tensor) -> Tensor:
        """Token ids [B, T], and which are padding, to hidden states [B, T, width]."""
        hidden = self.norm(self.words(ids) + self.positions.weight[: ids.shape[1]] + self.kinds.weight[0])
        for layer in self.layers:
            hidden = layer(hidden, src_key_padding_mask=padding)
        return hidden

    @torch.no_grad()
    def embed(self, texts: Sequence[str], tokenizer: "WordPieces", *, first_token: bool = False) -> Tensor:
        """For each text, the mean of its hidden states or its first token's, on the CPU. Like lengths share a batch."""
        pooled = torch.empty(len(texts), self.words.embedding_dim)
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
        for start in range(0, len(order), BATCH_SIZE):
            rows = order[start : start + BATCH_SIZE]
            encoded = [tokenizer(texts[row], self.positions.num_embeddings) for row in rows]
            ids = nn.utils.rnn.pad_sequence(encoded, batch_first=True, padding_value=-1).to(self.words.weight.device)
            hidden, real = self(ids.clamp(min=0), ids < 0), (ids >= 0)[..., None]
            pooled[rows] = (hidden[:, 0] if first_token else hidden.masked_fill(~real, 0).sum(1) / real.sum(1)).cpu()
        return pooled


def model_file(model: str | Path, *names: str) -> Path:
    """The first of these files in a local folder, or else in a model of the Hugging Face hub."""
    from huggingface_hub import hf_hub_download

    cause = "it is not in that folder"
    for name in names:
        if Path(model, name).is_file():
            return Path(model, name)
        if not Path(model).is_dir():
            try:
                return Path(hf_hub_download(str(model), name))
            except Exception as error:  # The hub's client has many errors, from several HTTP libraries.
                cause = type(error).__name__
    raise UserError(
        f"Cannot get {' or '.join(names)} of '{model}' ({cause}). Download the model on a machine that reaches the "
        "Hugging Face hub, and give its folder."
    )


def read_weights(path: Path) -> dict[str, Any]:
    """A safetensors or PyTorch file's tensors. A file that holds anything but tensors and plain values is refused."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        return load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, SafetensorError) as error:
        raise UserError(f"{path} is damaged, or holds more than tensors. Download it again.") from error


class WordPieces:
    """BERT's tokenizer, from a vocab.txt. Text is put in lower case unless the vocabulary has capitals."""

    def __init__(self, vocabulary: Path) -> None:
        try:
            from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
        except ImportError:
            raise UserError("BERT models need the `bert` extra. Run: pip install tokenizers") from None
        pieces = vocabulary.read_text(encoding="utf-8").rstrip("\n").split("\n")
        self.ids = {piece: index for index, piece in enumerate(pieces)}
        tokenizer = Tokenizer(models.WordPiece(self.ids, unk_token="[UNK]", max_input_chars_per_word=100))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase="A" not in self.ids)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        self.tokenizer: Any = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # From version 1.

    def __call__(self, text: str, limit: int) -> Tensor:
        return torch.tensor([self.ids["[CLS]"], *self.tokenizer.encode(text).ids[: limit - 2], self.ids["[SEP]"]])


def embed_sentences(
    texts: Sequence[str], model: str | Path = "sentence-transformers/all-MiniLM-L6-v2", *, device: Any = "cpu"
) -> Tensor:
    """Mean-pooled embeddings [texts, width], not normalised, from a BERT on the hub or in a local folder."""
    config = read_json(model_file(model, "config.json"))
    if (config.get("model_type", "bert"), config.get("hidden_act", "gelu")) != ("bert", "gelu"):
        raise UserError(f"'{model}' is a {config.get('model_type')} model. Choose a standard BERT, such as MiniLM.")
    tokenizer = WordPieces(model_file(model, "vocab.txt"))
    weights = read_weights(model_file(model, "model.safetensors", "pytorch_model.bin"))
    return Bert(weights, heads=config["num_attention_heads"]).to(device).embed(list(texts), tokenizer)
