"""The cases of any task, as the arrays and batches that its networks take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.images.cache import CachedImages


@dataclass(frozen=True, eq=False)
class CaseDataset:
    """One case for each of `rows`. `dataset[positions]` is a batch, which reads only its own images.

    A batch has the `arrays` and what the `readers` give. It also has "image" for those of its cases that have one, and
    "image_index", which is each case's position among these or -1.

    Attributes:
        name: the table's, for messages.
        rows: the table's rows, with at least `subject` and `row`.
        images: the prepared images.
        arrays: values with an entry for each case, by name.
        readers: for values that are too large to hold, a function from cases' `origins` to their values.
        features: a frozen encoder's output for each image. A batch then has "features" in place of "image".
        loads_images: False leaves the images out of the batches.
        origins: each case's position in the dataset from which this one was selected; None if it is the whole.
    """

    name: str
    rows: pd.DataFrame
    images: CachedImages
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    readers: Mapping[str, Callable[[np.ndarray], ArrayLike]] = field(default_factory=dict)
    features: CachedImages | None = None
    loads_images: bool = True
    origins: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def cohort(self) -> Cohort:
        return Cohort.of_rows(self.name, self.rows)

    def select(self, positions: np.ndarray) -> "CaseDataset":
        """The cases at these positions, or where this mask is true."""
        return replace(
            self,
            rows=self.rows.iloc[positions].reset_index(drop=True),
            images=_selected(self.images, positions),
            arrays={name: array[positions] for name, array in self.arrays.items()},
            features=self.features and _selected(self.features, positions),
            origins=(np.arange(len(self)) if self.origins is None else self.origins)[positions],
        )

    def __getitem__(self, positions: np.ndarray) -> dict[str, ArrayLike]:
        batch: dict[str, ArrayLike] = {name: array[positions] for name, array in self.arrays.items()}
        origins = positions if self.origins is None else self.origins[positions]
        batch |= {name: read(origins) for name, read in self.readers.items()}
        if self.loads_images:
            has_image = self.images.files[positions] != ""
            batch["image_index"] = np.where(has_image, has_image.cumsum() - 1, -1)
            if has_image.any() and self.features is not None:
                batch["features"] = self.features.read(positions[has_image])
            elif has_image.any():
                batch["image"] = self.images.read(positions[has_image])
        return batch


def _selected(images: CachedImages, positions: np.ndarray) -> CachedImages:
    return CachedImages(images.files[positions], images.digests[positions], shape=images.shape)
