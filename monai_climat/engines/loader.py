"""Batches from a dataset that builds a whole batch at once."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from monai_climat import distributed
from monai_climat.engines.device import choose_device
from monai_climat.errors import UserError

GPU_WORKERS = 4


class BatchSource(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray) -> Mapping[str, ArrayLike]: ...


class BatchLoader:
    """Gives `dataset[rows]` as tensors, for arrays of row numbers. Over all processes, each row comes once an epoch.

    Args:
        dataset: maps an array of row numbers to a dictionary of arrays, as `CaseDataset` does.
        batch_size: the most rows in a batch.
        shuffle: draw an order that depends only on `seed` and the attribute `epoch`, make the batches of nearly equal
            size, and share each among the processes. Otherwise whole batches go to the processes in turn, so that
            predictions do not depend on how many there are.
        seed: of the order.
        device: where the batches will go. For a GPU they are put in pinned memory.
        workers: threads that read ahead. By default there are some for a GPU, and none for a CPU, whose cores are busy.

    Example:
        >>> loader = BatchLoader(dataset, 32, shuffle=True)  # doctest: +SKIP
    """

    def __init__(
        self,
        dataset: BatchSource,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        device: str | torch.device = "cpu",
        workers: int | None = None,
    ) -> None:
        self.dataset = dataset
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.seed = seed
        self.epoch = 0
        self.device = choose_device(device)
        self.workers = workers if workers is not None else GPU_WORKERS if self.device.type == "cuda" else 0
        self.rank = distributed.rank()
        self.processes = distributed.world_size()
        self.num_batches = math.ceil(len(dataset) / batch_size)
        if shuffle:
            self.num_batches = min(self.num_batches, len(dataset) // self.processes)
            if len(dataset) and not self.num_batches:
                raise UserError(f"{len(dataset)} training rows are too few for {self.processes} process(es). Add more.")

    def batches(self) -> list[np.ndarray]:
        """The row numbers of this process's batches in this epoch."""
        rows = len(self.dataset)
        if not self.shuffle:
            starts = range(0, rows, self.batch_size)[self.rank :: self.processes]
            return [np.arange(start, min(start + self.batch_size, rows)) for start in starts]
        order = np.random.default_rng([self.seed, self.epoch]).permutation(rows)
        return [batch[self.rank :: self.processes] for batch in np.array_split(order, self.num_batches)]

    def __len__(self) -> int:
        return self.num_batches if self.shuffle else len(range(self.rank, self.num_batches, self.processes))

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        if not self.workers:
            yield from map(self._read, self.batches())
            return
        with ThreadPoolExecutor(self.workers) as pool:
            pending: deque[Future[dict[str, Tensor]]] = deque()
            for rows in self.batches():
                pending.append(pool.submit(self._read, rows))
                if len(pending) > self.workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _read(self, rows: np.ndarray) -> dict[str, Tensor]:
        batch = {key: torch.as_tensor(item) for key, item in self.dataset[rows].items()}
        if self.device.type != "cuda":
            return batch
        with torch.cuda.device(self.device):
            return {key: item.pin_memory() for key, item in batch.items()}
