"""What a cohort's images have in common, so that another kind of image can be recognised and refused."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

CELLS = {2: 8, 3: 4}  # along each side of a square, and of a cube
MAX_AXES = 32
FOLDS = 10
MIN_PEOPLE = 10
LEAST_LIKENESS = 0.4  # as a share of the cohort's usual likeness
NEGATIVE_PENALTY = 0.2
TEXTURE_SCALES = (16, 8, 4)  # in pixels to a cell
MIN_TEXTURE_SPREAD = 0.25
MAX_TEXTURE_EXCESS = 3  # so that no texture outweighs a typical layout


class _Description(NamedTuple):
    edges: np.ndarray
    texture: np.ndarray
    chroma: float


@dataclass(frozen=True)
class ImageProfile:
    """Averages of a cohort's layout, texture and colour, which hold nothing of one person alone.

    An image's likeness is the cosine between its edge map and `mean`, after the `axes` have been damped. If its texture
    is k times as far from the cohort's as is usual, the likeness is divided by the square root of k. Another scanner
    changes the texture but keeps the layout, whereas another part of the body changes both. Exposure and contrast do
    not count, and a negative counts as only somewhat less alike, because public sets hold some.

    Attributes:
        mean: the average edge map: for each cell of a coarse grid, how the edges lie and which way they brighten.
        axes: the directions in which the cohort's edge maps vary most.
        damping: the share of each axis that is taken out.
        threshold: the least likeness that is accepted.
        chroma: the least and the greatest colourfulness that are accepted.
        texture: the average logarithm of the amount of detail at each scale and direction. Empty if it is not compared.
        texture_spread: the usual distance from `texture`.

    Example:
        >>> profile = ImageProfile.fit(training_images)  # doctest: +SKIP
        >>> profile.unlike(np.zeros((1, 224, 224), np.uint8))  # doctest: +SKIP
        True
    """

    mean: np.ndarray = field(default_factory=lambda: np.zeros(0))
    axes: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    damping: np.ndarray = field(default_factory=lambda: np.zeros(0))
    threshold: np.ndarray = field(default_factory=lambda: np.array(-1.0))
    chroma: np.ndarray = field(default_factory=lambda: np.array([0.0, 1.0]))
    texture: np.ndarray = field(default_factory=lambda: np.zeros(0))
    texture_spread: np.ndarray = field(default_factory=lambda: np.array(1.0))

    @classmethod
    def fit(cls, images: Iterable[np.ndarray], people: Iterable[str] | None = None) -> Self:
        """Fit on one image of each person. With fewer than ten people, only a blank image will be unlike them.

        Args:
            images: prepared images [channels, *spatial], uint8 or in 0..1.
            people: whose each image is. By default each is another person's.
        """
        if people is not None:
            images = dict(zip(people, images, strict=True)).values()
        cohort = [description for description in map(_describe, images) if description.edges.any()]
        if len(cohort) < MIN_PEOPLE:
            return cls()
        likeness = []
        for fold in range(FOLDS):
            others = cls._average([item for index, item in enumerate(cohort) if index % FOLDS != fold])
            likeness += [others._layout_likeness(item.edges) for item in cohort[fold::FOLDS]]
        # A cohort whose own images have little in common gets a threshold below nearly all of them.
        chance = cohort[0].edges.size ** -0.5  # the spread of the cosine between unrelated maps
        threshold = min(LEAST_LIKENESS * np.median(likeness), np.percentile(likeness, 2) - 2 * chance)

        chroma = np.sort([item.chroma for item in cohort])
        limits = np.array([chroma[:5].mean() / 4, chroma[-5:].mean() * 4 + 0.05])
        return replace(cls._average(cohort), threshold=np.array(threshold).round(2), chroma=limits.round(2))

    def unlike(self, image: np.ndarray) -> bool:
        """Whether a prepared image is blank, or plainly another kind of image than the cohort's."""
        description = _describe(image)
        if not description.edges.any() or not self.chroma[0] <= description.chroma <= self.chroma[1]:
            return True
        if not self.mean.size:
            return False
        return bool(description.edges.size != self.mean.size or self._likeness(description) < self.threshold)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(**arrays)

    @classmethod
    def _average(cls, cohort: list[_Description]) -> Self:
        maps = np.array([item.edges for item in cohort])
        mean = maps.mean(axis=0)
        shares, lengths, axes = np.linalg.svd(maps - mean, full_matrices=False)
        is_common = (shares**2).max(axis=0) < 1 / 3  # any other axis would draw one person's image
        kept = np.flatnonzero(is_common[: min(MAX_AXES, len(maps) // 4)])
        floor = (lengths**2).sum() / maps.shape[1] + 1e-9
        damping = 1 - np.sqrt(floor / (lengths[kept] ** 2 + floor))

        texture = np.mean([item.texture for item in cohort], axis=0)
        spread = max(np.median([_distance(item.texture, texture) for item in cohort]), MIN_TEXTURE_SPREAD)
        return cls(mean, axes[kept], damping, texture=texture, texture_spread=np.array(spread).round(2))

    def _likeness(self, description: _Description) -> float:
        excess = _distance(description.texture, self.texture) / self.texture_spread if self.texture.size else 0
        return self._layout_likeness(description.edges) / min(max(excess, 1), MAX_TEXTURE_EXCESS) ** 0.5

    def _layout_likeness(self, edges: np.ndarray) -> float:
        lie, slopes = np.split(edges, 2)
        vectors = np.array([self.mean, edges, np.concatenate([lie, -slopes])])
        vectors -= (vectors @ self.axes.T * self.damping) @ self.axes
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
        as_given, as_negative = vectors[1:] @ vectors[0]
        return float(max(as_given, as_negative - NEGATIVE_PENALTY))


def _describe(image: np.ndarray) -> _Description:
    image = np.asarray(image)
    values = image / np.float32(255) if image.dtype == np.uint8 else image.astype(np.float32)
    shape = np.array(image.shape[1:])
    cell_side = shape.prod() ** (1 / len(shape)) / CELLS[len(shape)]
    cells = np.maximum(np.rint(shape / cell_side), 2).astype(int)
    small = _pool(values, cells * 8)
    texture = _texture(values, cells) if len(shape) == 2 else np.zeros(0)
    return _Description(_edge_map(small, cells), texture, float(np.ptp(small, axis=0).mean()))


def _pool(values: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Block means over every axis but the first. An axis that is too short is repeated."""
    for axis, side in enumerate(shape.tolist(), start=1):
        if values.shape[axis] != side:
            values = (values.swapaxes(axis, -1) @ _block_weights(values.shape[axis], side)).swapaxes(axis, -1)
    return values


@lru_cache(maxsize=64)
def _block_weights(length: int, blocks: int) -> np.ndarray:
    """The matrix [length, blocks] that averages each block."""
    bounds = np.arange(blocks + 1) * length // blocks
    counts = np.maximum(np.diff(bounds), 1)
    offsets = np.arange(length)[:, None] - bounds[:-1]
    return (((offsets >= 0) & (offsets < counts)) / counts).astype(np.float32)


def _edge_map(small: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """For each cell, how the edges lie (which a negative shares), then which way they brighten. A blank gives zeros."""
    grey = small.mean(axis=0, keepdims=True)
    pairs = list(combinations(_directions(grey[0]), 2))
    lie = np.array([*(2 * one * other for one, other in pairs), *(one**2 - other**2 for one, other in pairs)])
    copies = len(cells) - 1  # so that the two halves are of one length
    slopes = np.repeat(_directions(_pool(grey, cells * 4)[0]), copies, axis=0) / np.sqrt(copies, dtype=np.float32)
    return np.concatenate([_pool(lie, cells), _pool(slopes, cells)]).ravel()


def _directions(grey: np.ndarray) -> np.ndarray:
    """Gradients of about unit length where there is an edge, and shorter where it is faint."""
    gradient = np.array(np.gradient(grey)).round(5)  # so that a blank has none
    energy = (gradient**2).sum(axis=0)
    return gradient / np.sqrt(energy + 0.3 * _median(energy) + 1e-6)


def _texture(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The logarithm of the median second difference, down and across at each scale, relative to the image's contrast.

    Black and perfectly even areas, such as padding, do not count.
    """
    grey = _pool(values, cells * TEXTURE_SCALES[0]).mean(axis=0, keepdims=True)
    contrast = grey[grey > 0].std() if grey.any() else 0
    details = []
    for scale in TEXTURE_SCALES:
        grey = _pool(grey, cells * scale)
        for axis in (1, 2):
            differences = np.abs(np.diff(grey, 2, axis=axis))
            details.append(_median(differences[differences > 1e-6]))
    return np.log(np.array(details) / (contrast + 1e-6) + 0.003)


def _median(values: np.ndarray) -> float:
    """The upper median, or 0 of nothing. On small arrays it takes a fraction of the time of `np.median`."""
    return float(np.partition(values.ravel(), values.size // 2)[values.size // 2]) if values.size else 0.0


def _distance(one: np.ndarray, other: np.ndarray) -> float:
    """The root mean square of the differences, or 0 if there are none."""
    return float(np.linalg.norm(one - other) / np.sqrt(max(one.size, 1)))
