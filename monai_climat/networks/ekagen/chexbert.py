"""The CheXbert labeller (Smit et al., 2020), from a checkpoint that the user has downloaded."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from monai_climat.data.reports.findings import ABSENT, FINDINGS, PRESENT, UNCERTAIN
from monai_climat.errors import UserError
from monai_climat.networks.ekagen.bert import Bert, WordPieces, model_file, read_weights

VARIABLE = "CHEXBERT_CHECKPOINT"
BASE_MODEL = "google-bert/bert-base-uncased"
# A head's classes are unmentioned, positive, negative and uncertain. That of No Finding has the first two.
_STATES = np.array([ABSENT, PRESENT, ABSENT, UNCERTAIN], dtype=np.int8)


class CheXbertLabeller:
    """Labels reports with CheXbert: a linear head for each finding on BERT's first token.

    Args:
        checkpoint: chexbert.pth; by default the environment variable CHEXBERT_CHECKPOINT. A vocab.txt beside it is
            used, or else that of bert-base-uncased is downloaded.
    """

    name = "chexbert"

    def __init__(self, *, checkpoint: str | Path | None = None, device: str | None = None) -> None:
        path = Path(checkpoint or os.environ.get(VARIABLE, ""))
        if not path.is_file():
            found = f"{path} is not a file" if path.name else "none was given"
            raise UserError(
                f"CheXbert needs its checkpoint, and {found}. Get chexbert.pth from its authors at Stanford AIMI, "
                f"and give its path as the checkpoint or in the environment variable {VARIABLE}."
            )
        stored = read_weights(path)
        try:
            weights = {
                key.removeprefix("module."): value for key, value in stored.get("model_state_dict", stored).items()
            }
            self.heads = [
                (weights[f"linear_heads.{index}.weight"].float(), weights[f"linear_heads.{index}.bias"].float())
                for index in range(len(FINDINGS))
            ]
            self.bert = Bert(weights).to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        except (KeyError, AttributeError) as error:
            raise UserError(f"{path} is not a CheXbert checkpoint (it lacks {error}). Give chexbert.pth.") from None
        folder = path.parent if path.with_name("vocab.txt").is_file() else BASE_MODEL
        self.tokenizer = WordPieces(model_file(folder, "vocab.txt"))
        if len(self.tokenizer.ids) != self.bert.words.num_embeddings:
            raise UserError(f"The vocab.txt of {folder} does not fit {path}. Put that of {BASE_MODEL} beside it.")

    def __call__(self, reports: Sequence[str]) -> np.ndarray:
        first = self.bert.embed(reports, self.tokenizer, first_token=True)
        return _STATES[np.stack([(first @ weight.T + bias).argmax(dim=1).numpy() for weight, bias in self.heads], 1)]
