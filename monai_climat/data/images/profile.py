"""What a cohort's images have in common, so that another kind of image can be recognised and refused."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from itertools import combinations

import numpy as np

# By the number of spatial axes: the side at which edges are measured, and the cells a side that they are averaged in.
SIDE, CELLS = {2: 64, 3: 32}, {2: 8, 3: 4}
MOST_AXES = 32
FOLDS = 10
FEWEST_IMAGES = 10
# The threshold lies this many standard deviations below the usual likeness, but between these shares of it.
DEVIATIONS, SHARES = 11, (0.29, 0.44)
NEGATIVE_PENALTY = 0.2


@dataclass(frozen=True)
class ImageProfile:
    """A coarse average of where the cohort's edges lie and which way they face, and of how colourful it is.

    An image's likeness is the cosine between its own edge map and `mean`, after the `axes` along which the cohort
    varies most have been damped. It is unlike the cohort if that is below `threshold`: about a third of the usual
    likeness, and lower if some of the cohort's own images come near that. Exposure and contrast do not count, and a
    negative counts as only somewhat less alike, because public sets hold some.
    No image can be recovered: the maps are 8 cells across, and only aggregates of them are kept.

    Example:
        >>> profile = ImageProfile.fit(training_images)  # doctest: +SKIP
        >>> profile.unlike(np.zeros((1, 224, 224), np.uint8))  # doctest: +SKIP
        True
    """

    mean: np.ndarray
    axes: np.ndarray
    damping: np.ndarray
    threshold: np.ndarray
    chroma: np.ndarray

    @classmethod
    def fit(cls, images: Iterable[np.ndarray], people: Iterable[str] | None = None) -> "ImageProfile":
        """Fit on one prepared image [C, *spatial] of each person. With under ten, only a blank will be unlike them."""
        if people is not None:
            images = dict(zip(people, map(_shrink, images), strict=True)).values()
        described = [(_edge_map(small), _chroma(small)) for small in map(_shrink, images)]
        maps = np.array([edges.ravel() for edges, _ in described if edges.any()])
        if len(maps) < FEWEST_IMAGES:
            return cls(np.zeros(0), np.zeros((0, 0)), np.zeros(0), np.array(-1.0), np.array([0.0, 1.0]))
        likeness = np.empty(len(maps))
        for fold in np.array_split(np.arange(len(maps)), FOLDS):
            likeness[fold] = cls._of_maps(np.delete(maps, fold, axis=0))._likeness(maps[fold])
        typical = np.median(likeness)
        spread = 1.48 * np.median(np.abs(likeness - typical))
        threshold = np.clip(typical - DEVIATIONS * spread, *np.multiply(SHARES, typical))
        chance = maps.shape[1] ** -0.5  # the spread of the cosine between unrelated maps
        threshold = min(threshold, np.percentile(likeness, 1) - 2 * chance)
        chroma = np.array([value for _, value in described])
        palest, brightest = (part.mean() for part in np.split(np.sort(chroma), [5, -5])[::2])
        limits = np.array([palest / 4, brightest * 4 + 0.05]).round(2)
        return replace(cls._of_maps(maps), threshold=np.array(threshold).round(2), chroma=limits)

    def unlike(self, image: np.ndarray) -> bool:
        """Whether a prepared image is blank, or plainly another kind of image than the cohort's."""
        small = _shrink(image)
        edges = _edge_map(small).reshape(1, -1)
        if not edges.any() or not self.chroma[0] <= _chroma(small) <= self.chroma[1]:
            return True
        return bool(self.mean.size and (edges.size != self.mean.size or self._likeness(edges)[0] < self.threshold))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ImageProfile":
        return cls(*(np.asarray(arrays[field.name]) for field in fields(cls)))

    @classmethod
    def _of_maps(cls, maps: np.ndarray) -> "ImageProfile":
        mean = maps.mean(axis=0)
        shares, lengths, axes = np.linalg.svd(maps - mean, full_matrices=False)
        common = (shares**2).max(axis=0) < 1 / 3  # another axis would draw one person's image
        kept = np.flatnonzero(common[: min(MOST_AXES, len(maps) // 4)])
        floor = (lengths**2).sum() / maps.shape[1] + 1e-9
        damping = 1 - np.sqrt(floor / (lengths[kept] ** 2 + floor))
        return cls(mean, axes[kept], damping, np.array(-1.0), np.array([0.0, 1.0]))

    def _likeness(self, maps: np.ndarray) -> np.ndarray:
        """The better cosine of each image and of its negative, whose slopes (a map's second half) are reversed."""
        negatives = maps * np.repeat([1, -1], maps.shape[1] // 2)
        vectors = np.vstack([self.mean, maps, negatives])
        vectors -= (vectors @ self.axes.T * self.damping) @ self.axes
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
        as_given, as_negative = (vectors[1:] @ vectors[0]).reshape(2, -1)
        return np.maximum(as_given, as_negative - NEGATIVE_PENALTY)


def _shrink(image: np.ndarray) -> np.ndarray:
    """[C, *SIDE] in 0..1, by averaging blocks."""
    image = np.asarray(image)
    small = image.astype(np.float32) / (255 if image.dtype == np.uint8 else 1)
    return _pool(small, SIDE[image.ndim - 1])


def _pool(values: np.ndarray, side: int) -> np.ndarray:
    """Block means over every axis but the first. An axis that is too short is repeated."""
    for axis in range(1, values.ndim):
        bounds = np.arange(side + 1) * values.shape[axis] // side
        counts = np.maximum(np.diff(bounds), 1).astype(np.float32).reshape(-1, *[1] * (values.ndim - axis - 1))
        values = np.add.reduceat(values, bounds[:-1], axis=axis) / counts
    return values


def _chroma(small: np.ndarray) -> float:
    return float(np.ptp(small, axis=0).mean())


def _edge_map(small: np.ndarray) -> np.ndarray:
    """Per cell, how the edges lie (which a negative shares) and then which way they brighten; zeros for a blank."""
    grey = small.mean(axis=0, keepdims=True)
    dims = grey.ndim - 1
    fine, coarse = _directions(grey[0]), _directions(_pool(grey, SIDE[dims] // 2)[0])
    lie = np.array([2 * one * other for one, other in combinations(fine, 2)])
    lie = np.concatenate([lie, [one**2 - other**2 for one, other in combinations(fine, 2)]])
    slopes = np.repeat(coarse, dims - 1, axis=0) / np.sqrt(dims - 1, dtype=np.float32)
    return np.concatenate([_pool(lie, CELLS[dims]), _pool(slopes, CELLS[dims])])


def _directions(grey: np.ndarray) -> np.ndarray:
    """Gradients of about unit length where there is an edge, and shorter where it is faint."""
    gradient = np.array(np.gradient(grey.round(5)))
    energy = (gradient**2).sum(axis=0)
    return gradient / np.sqrt(energy + 0.3 * np.median(energy) + 1e-6)
