"""The CheXbert labeller (Smit et al., 2020), from a checkpoint that the user has downloaded."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from monai_climat.data.reports.findings import ABSENT, FINDINGS, PRESENT, UNCERTAIN
from monai_climat.errors import UserError
from monai_climat.networks.ekagen.bert import embed_texts, import_transformers
from monai_climat.networks.weights import load_tensors

VARIABLE = "CHEXBERT_CHECKPOINT"
BASE_MODEL = "google-bert/bert-base-uncased"
# A head's classes are unmentioned, positive, negative and uncertain. The head of No Finding has only the first two.
LABEL_OF_CLASS = np.array([ABSENT, PRESENT, ABSENT, UNCERTAIN], dtype=np.int8)


class CheXbertLabeller:
    """Labels reports with CheXbert, which is BERT with a linear head for each finding on its first token.

    Args:
        checkpoint: the path of chexbert.pth. The default is the environment variable CHEXBERT_CHECKPOINT. The
            vocab.txt of bert-base-uncased is downloaded, unless it lies beside the checkpoint. A config.json there
            gives BERT's sizes, if they are not those of bert-base-uncased.
        device: where BERT runs. The default is a GPU if there is one.

    Example:
        >>> CheXbertLabeller(checkpoint="chexbert.pth", device="cpu")(["Small left effusion."])  # doctest: +SKIP
    """

    name = "chexbert"

    def __init__(self, *, checkpoint: str | Path | None = None, device: str | torch.device | None = None) -> None:
        path = Path(checkpoint or os.environ.get(VARIABLE, ""))
        if not path.is_file():
            found = f"{path} is not a file" if path.name else "none was given"
            raise UserError(
                f"CheXbert needs its checkpoint, and {found}. Get chexbert.pth from its authors at Stanford AIMI, "
                f"and give its path as the checkpoint or in the environment variable {VARIABLE}."
            )
        stored = load_tensors(path)
        try:
            weights = {name.removeprefix("module."): value for name, value in stored["model_state_dict"].items()}
            heads = [f"linear_heads.{index}" for index in range(len(FINDINGS))]
            self.heads = [(weights[f"{head}.weight"].float(), weights[f"{head}.bias"].float()) for head in heads]
        except (KeyError, IndexError, TypeError) as error:
            raise UserError(f"{path} is not a CheXbert checkpoint (it lacks {error}). Give chexbert.pth.") from None

        transformers = import_transformers("CheXbert")
        source = path.parent if path.with_name("vocab.txt").is_file() else BASE_MODEL
        try:
            self.tokenizer = transformers.BertTokenizer.from_pretrained(source)
            has_config = path.with_name("config.json").is_file()
            config = transformers.BertConfig.from_pretrained(path.parent) if has_config else transformers.BertConfig()
            self.bert = transformers.BertModel(config, add_pooling_layer=False)
            self.bert.load_state_dict({name: weights[f"bert.{name}"] for name in self.bert.state_dict()})
        except OSError as error:
            raise UserError(f"Cannot download the vocab.txt of {BASE_MODEL}. Put it beside {path}.") from error
        except (KeyError, RuntimeError) as error:
            raise UserError(f"{path} does not hold the weights of {BASE_MODEL}. Give chexbert.pth.") from error
        if len(self.tokenizer) != config.vocab_size:
            raise UserError(f"The vocab.txt of {source} does not fit {path}. Put that of {BASE_MODEL} beside it.")
        self.bert.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()

    def __call__(self, reports: Sequence[str]) -> np.ndarray:
        """The labels [reports, 14]: 1 for present, 0 for absent or unmentioned, and -1 for uncertain."""
        first_tokens = embed_texts(self.bert, self.tokenizer, reports, "first")
        classes = [functional.linear(first_tokens, weight, bias).argmax(1) for weight, bias in self.heads]
        return LABEL_OF_CLASS[torch.stack(classes, 1).numpy()]
