"""A frozen encoder's output for each image, computed once and kept on disk beside the prepared images."""

import hashlib
import io
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from monai_climat import distributed
from monai_climat.apps.config import Config
from monai_climat.apps.images import run_network
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.images.cache import CachedImages
from monai_climat.engines.augmentation import Augmentation, augment
from monai_climat.files import atomic


def with_cached_features(
    dataset: CaseDataset,
    encoder: nn.Module,
    encode: Callable[[Tensor], Tensor],
    config: Config,
    cache: Path,
    needed: np.ndarray,
    dtype: torch.dtype = torch.float32,
    copy: int = 0,
) -> CaseDataset:
    """The dataset with "features" in its batches, in place of "image".

    Args:
        encoder: the frozen module, by whose weights the features are named.
        encode: maps a batch of prepared images to features, through the encoder.
        cache: the folder, which any number of runs can share.
        needed: a mask of the cases whose features will be read.
        dtype: in which they are stored.
        copy: 0 encodes the images themselves. Any other number encodes a copy of each that has been through the
            config's `augmentation`, with a draw that depends only on that number and the image.
    """
    hasher = hashlib.sha256(repr((encoder, config["precision"], config["device"].type, dtype)).encode())
    if copy:
        hasher.update(repr((copy, config.literal("augmentation"))).encode())
    with torch.no_grad():  # the answer to a fixed image also depends on whatever `encode` does around the encoder
        shape = dataset.images.shape
        probe = torch.linspace(0, 1, int(np.prod(shape))).reshape(1, *shape)
        hasher.update(repr(encode(probe.to(next(encoder.parameters()).device)).shape).encode())
    for weights in encoder.state_dict().values():
        hasher.update(weights.cpu().contiguous().numpy().data if weights.ndim else repr(weights).encode())
    folder = cache / f"features-{hasher.hexdigest()[:16]}"
    files = np.array([str(folder / f"{name}.npy") if name else "" for name in dataset.images.digests], dtype=object)

    def store(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        positions = batch["position"].tolist()
        images = batch["image"]
        if copy:
            names = [f"{copy} {digest}" for digest in dataset.images.digests[positions]]
            images = _augmented(images, names, config["augmentation"])
        for position, features in zip(positions, encode(images).to(dtype).cpu(), strict=True):
            content = io.BytesIO()  # numpy's own file writer reports a full disk without its error number
            np.save(content, features.contiguous().numpy())
            with atomic(files[position]) as partial:
                partial.write_bytes(content.getbuffer())
        return {}

    # Whole batches are computed again, since in bfloat16 an image's features depend a little on its batch.
    batch_size = 8 if len(shape) == 4 else 32
    with_image = np.flatnonzero(dataset.images.present & needed)
    is_missing = np.array([not Path(file).is_file() for file in files[with_image]], dtype=bool)
    batch_number = np.arange(len(with_image)) // batch_size
    wanted = distributed.gather(with_image[np.isin(batch_number, batch_number[is_missing])])[0]
    numbered = replace(dataset, arrays={"position": np.arange(len(dataset))}, readers={})
    run_network(config, encoder, store, numbered.select(wanted), batch_size)
    return replace(dataset, features=CachedImages(files, dataset.images.digests))


def _augmented(images: Tensor, names: Sequence[str], augmentation: Augmentation) -> Tensor:
    """Each image's draw is seeded by its name, so it is the same in every run that shares the cache."""
    copies = []
    with torch.random.fork_rng(devices=[]):
        for image, name in zip(images.split(1), names, strict=True):
            torch.default_generator.manual_seed(zlib.crc32(name.encode()))
            copies.append(augment({"image": image}, augmentation)["image"])
    return torch.cat(copies)
