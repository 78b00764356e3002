"""What a stage keeps in the run's `checkpoints` folder, so that a resumed run does not compute it again."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from torch import Tensor

from monai_climat import distributed
from monai_climat.files import atomic
from monai_climat.networks.weights import load_tensors, save_tensors

Result = TypeVar("Result")
CHUNK = 32  # studies in a batch wherever nothing is learned


def once(path: Path, compute: Callable[[], Result]) -> Result:
    """What `compute` gives, which must be tensors and plain values. It is loaded if an earlier start stored it."""
    if distributed.gather(path.exists())[0]:
        return load_tensors(path)
    result = compute()
    if distributed.is_writer():
        save_tensors(result, path)
    return result


@dataclass
class RowStore:
    """An array that is too large for memory, in files of `chunk` consecutive rows. Any process may write a file."""

    folder: Path
    chunk: int = CHUNK

    def write(self, rows: Tensor, values: Tensor) -> None:
        content = io.BytesIO()  # numpy's own file writer reports a full disk without its error number
        np.save(content, values.contiguous().cpu().numpy())
        with atomic(self.folder / f"{int(rows[0]) // self.chunk}.npy") as partial:
            partial.write_bytes(content.getbuffer())

    def read(self, rows: np.ndarray) -> np.ndarray:
        places = (divmod(row, self.chunk) for row in rows)
        return np.stack([np.load(self.folder / f"{file}.npy", mmap_mode="r")[row] for file, row in places])
