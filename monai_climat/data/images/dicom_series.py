"""One volume from DICOM slices, placed by their positions in the patient and scaled one by one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from monai_climat.data.images.dicom import is_monochrome, stored_pixels
from monai_climat.data.images.files import dicom_shape, open_dicom, reading, require_within_limit
from monai_climat.errors import UserError

if TYPE_CHECKING:
    from pydicom import Dataset

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
SAME_PLACE_MM = 0.01
UNEVEN = 0.2  # of a step between slices: more than positions are ever rounded by, less than a missing slice


@dataclass(frozen=True)
class Slice:
    """One frame of a file. `axes` is [2, 3]: the step in mm, in LPS, to the next column and to the next row."""

    file: Path
    frame: int
    series: str
    shape: tuple[int, int]
    position: np.ndarray
    axes: np.ndarray
    slope: float
    intercept: float


def read_series(source: Path, files: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    """The float32 array [columns, rows, slices] and its RAS affine. `source` is what messages name."""
    slices: list[Slice] = []
    for file in files:
        with reading(file):
            slices.extend(_slices(file))
        require_within_limit(source, (*slices[0].shape, len(slices)))
    slices = _in_order(source, slices)
    volume = np.empty((len(slices), *slices[0].shape), np.float32)
    places = {(part.file, part.frame): index for index, part in enumerate(slices)}
    for file in files:
        with reading(file):
            frames = stored_pixels(open_dicom(file, pixels=True)).reshape(-1, *volume.shape[1:])
            for frame, stored in enumerate(frames):
                index = places[file, frame]
                volume[index] = stored * slices[index].slope + slices[index].intercept
    affine = np.eye(4)
    step = (slices[-1].position - slices[0].position) / (len(slices) - 1)
    affine[:3] = np.column_stack([*slices[0].axes, step, slices[0].position])
    return volume.T, LPS_TO_RAS @ affine


def _slices(file: Path) -> Iterator[Slice]:
    header = open_dicom(file, pixels=False)
    frames, rows, columns = dicom_shape(file, header)
    if not is_monochrome(header):
        raise UserError(f"{file}: is a colour picture, not a slice of a scan. Give the scan's original series.")
    for frame in range(frames):
        items = _frame_items(header, frame)
        origin = _numbers(items, "ImagePositionPatient")
        orientation = _numbers(items, "ImageOrientationPatient")
        spacing = _numbers(items, "PixelSpacing")
        if not (origin.size and orientation.size and spacing.size):
            raise UserError(f"{file}: gives no position, orientation or spacing, so is no volume. Give a 3D scan.")
        directions = orientation.reshape(2, 3)
        if "PerFrameFunctionalGroupsSequence" not in header:  # nuclear medicine gives only the first frame's position
            origin += frame * float(header.get("SpacingBetweenSlices") or 0) * np.cross(*directions)
        axes = directions * spacing[::-1, None]
        slope = float(next(iter(_numbers(items, "RescaleSlope")), 1) or 1)
        intercept = float(next(iter(_numbers(items, "RescaleIntercept")), 0))
        series = str(header.get("SeriesInstanceUID", ""))
        yield Slice(file, frame, series, (rows, columns), origin, axes, slope, intercept)


def _numbers(items: list[Dataset], keyword: str) -> np.ndarray:
    """A tag's values in the first dataset that gives any; else an empty array."""
    for item in items:
        if item.get(keyword) is not None:
            return np.ravel(item.get(keyword)).astype(float)
    return np.empty(0)


def _frame_items(header: Dataset, frame: int) -> list[Dataset]:
    """The datasets that may describe a frame, the most specific first."""
    groups = [
        *header.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1],
        *header.get("SharedFunctionalGroupsSequence", []),
    ]
    macros = [item for group in groups for element in group if element.VR == "SQ" for item in element.value]
    return [*macros, header, *header.get("DetectorInformationSequence", [])]


def _in_order(source: Path, slices: list[Slice]) -> list[Slice]:
    """Sort along the slices' normal, refusing anything but one evenly spaced stack."""
    first = slices[0]
    if (count := len({part.series for part in slices})) > 1:
        raise UserError(f"{source}: holds {count} DICOM series. Put each series in a folder of its own.")
    for part in slices:
        if part.shape != first.shape or not np.allclose(part.axes, first.axes, atol=1e-3):
            raise UserError(f"{part.file}: differs from {first.file.name} in size or orientation. Move it elsewhere.")
    normal = np.cross(*first.axes)
    heights = np.array([part.position for part in slices]) @ normal / np.linalg.norm(normal)
    order = np.argsort(heights)
    steps = np.diff(heights[order])
    if repeats := int((steps < SAME_PLACE_MM).sum()):
        raise UserError(
            f"{source}: {len(slices)} slices lie at {len(slices) - repeats} positions, so it holds dynamic frames or "
            "duplicates. Give one static or averaged volume."
        )
    if steps.max() > steps.min() * (1 + UNEVEN):
        after = slices[order[steps.argmax()]].file.name
        raise UserError(
            f"{source}: slices are {steps.min():.3g} mm apart, but {steps.max():.3g} mm after {after}, so one is "
            "missing. Copy the whole series again."
        )
    return [slices[index] for index in order]
