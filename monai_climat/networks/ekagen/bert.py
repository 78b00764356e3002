"""BERT models from the transformers package, which is the optional `bert` extra."""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor, nn

from monai_climat.errors import UserError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

BATCH_SIZE = 32


def import_transformers(needed_by: str) -> ModuleType:
    """Import transformers, or say how to install it."""
    try:
        import transformers
    except ImportError:
        raise UserError(f"{needed_by} needs the transformers package. Run: pip install transformers") from None
    return transformers


@torch.no_grad()
def embed_texts(
    model: nn.Module, tokenizer: "PreTrainedTokenizerBase", texts: Sequence[str], pooling: Literal["mean", "first"]
) -> Tensor:
    """One embedding for each text, on the CPU: the mean of its tokens' last hidden states, or its first token's."""
    embeddings = torch.empty(len(texts), model.config.hidden_size)
    limit = min(model.config.max_position_embeddings, tokenizer.model_max_length)
    by_length = sorted(range(len(texts)), key=lambda row: len(texts[row]))  # so that a batch needs little padding
    for start in range(0, len(texts), BATCH_SIZE):
        rows = by_length[start : start + BATCH_SIZE]
        batch = [texts[row] for row in rows]
        inputs = tokenizer(batch, padding=True, truncation=True, max_length=limit, return_tensors="pt")
        hidden = model(**inputs.to(model.device)).last_hidden_state.float()
        is_token = inputs["attention_mask"][..., None]
        pooled = hidden[:, 0] if pooling == "first" else (hidden * is_token).sum(1) / is_token.sum(1)
        embeddings[rows] = pooled.cpu()
    return embeddings


def embed_sentences(texts: Sequence[str], model: str | Path, *, device: str | torch.device = "cpu") -> Tensor:
    """Mean-pooled embeddings [texts, width] from a text encoder, named by its Hugging Face id or its folder."""
    transformers = import_transformers("A separate text encoder")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        encoder = transformers.AutoModel.from_pretrained(model)
    except (OSError, ValueError) as error:
        raise UserError(
            f"The text encoder '{model}' could not be loaded ({str(error).splitlines()[0]}). Check the name, or "
            "download the model on a machine with a network and give its folder."
        ) from error
    return embed_texts(encoder.to(device).eval(), tokenizer, texts, "mean")
