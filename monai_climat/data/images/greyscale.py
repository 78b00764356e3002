"""From the stored values of a grey image to those that a viewer shows, with bone bright."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from pydicom import Dataset

LEAST_SHOWN = 0.1  # the share of an image that a window must leave neither black nor white
BINS = 256
WIDEST_GAP = 0.45  # of the range, that may lie unused between the anatomy and anything else
NEAR_BLACK = 0.1  # of the anatomy's range


def displayed_values(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    """DICOM's display pipeline: the modality LUT, the VOI LUT or first window, then the polarity.

    An empty tag counts as absent. A VOI LUT or window that hides nearly all of the image is ignored. Padding is black.
    """
    padding = _padding(stored, dataset)
    values = _look_up(stored, dataset, "ModalityLUTSequence")
    if values is None:
        slope = _number(dataset, "RescaleSlope") or 1.0
        values = stored.astype(np.float32) * slope + (_number(dataset, "RescaleIntercept") or 0.0)

    windowed = _look_up(values, dataset, "VOILUTSequence", normalise=True)
    if windowed is None:
        windowed = _window(values, dataset)
    is_windowed = False
    if windowed is not None and _shows_enough(values[~padding], windowed[~padding]):
        values = windowed
        is_windowed = True

    # INVERSE normally accompanies MONOCHROME1, and the two then state the same single inversion.
    if dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE":
        values = -values
    if padding.any():
        anatomy = values[~padding]
        below = anatomy.min() - values[padding]
        if below.min() < 0 or (not is_windowed and below.max() > NEAR_BLACK * np.ptp(anatomy)):
            values[padding] = anatomy.min()
    return values if is_windowed or dataset.BitsAllocated <= 8 else clip_outliers(values)


def clip_outliers(values: np.ndarray) -> np.ndarray:
    """Clip what lies far beyond the anatomy's values, such as a burnt-in marker, a dead pixel or undeclared padding.

    Only values beyond a wide gap in the histogram are clipped, so an image without such a gap is returned as it is.
    """
    for _ in range(2):  # there may be a gap at each end
        low, high = float(values.min()), float(values.max())
        if not 0 < high - low < np.inf:
            break
        counts, edges = np.histogram(values, BINS, (low, high))
        # The smoothed outline of a marker leaves a few pixels in the gap.
        stray = min(max(counts[0], counts[-1]) / 20, values.size / 2000)
        occupied = np.union1d(np.flatnonzero(counts > stray), [0, BINS - 1])
        widest = np.diff(occupied).argmax()
        last_below, first_above = occupied[widest : widest + 2]
        if first_above - last_below < WIDEST_GAP * BINS:
            break
        groups = [values[values < edges[last_below + 1]], values[values >= edges[first_above]]]
        varied = [group for group in groups if np.ptp(group) > 0]
        if not varied:
            break
        anatomy = max(varied, key=len)
        extreme = counts[-1] if anatomy is groups[0] else counts[0]
        is_flat = extreme >= (values.size - anatomy.size) / 4  # as a marker is, and a scintigram's hot spot is not
        if not is_flat or anatomy.size < LEAST_SHOWN * values.size:
            break
        values = values.clip(anatomy.min(), anatomy.max())
    return values


def _number(dataset: Dataset, keyword: str) -> float | None:
    """A tag's first value, or None if it is absent or empty."""
    first = np.ravel(dataset.get(keyword))[:1].tolist()
    return None if first in ([], [None], [""]) else float(first[0])


def _padding(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Where the file says that a pixel is no part of the image."""
    limits = []
    for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit"):
        value = dataset.get(keyword)
        if isinstance(value, int):  # writers confuse the signed and the unsigned form of these tags
            limits.append(np.array(value).astype(np.int16 if dataset.get("PixelRepresentation") else np.uint16))
    padding = (stored >= min(limits)) & (stored <= max(limits)) if limits else None
    return np.zeros(stored.shape, bool) if padding is None or padding.all() else padding


def _look_up(values: np.ndarray, dataset: Dataset, keyword: str, *, normalise: bool = False) -> np.ndarray | None:
    """The values through a sequence's first lookup table, or None if it has none."""
    items = [item for item in dataset.get(keyword) or () if item.get("LUTDescriptor") and item.get("LUTData")]
    if not items:
        return None
    entries, first, _ = items[0].LUTDescriptor
    entries = entries % 2**16 or 2**16
    data = items[0].LUTData
    if isinstance(data, bytes):
        table = np.frombuffer(data, "<u2" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">u2")
    else:
        table = np.ravel(data)
    table = table.astype("<u2")
    if len(table) == (entries + 1) // 2:  # two 8-bit entries share a word
        table = table.view(np.uint8)
    if len(table) < entries:
        raise ValueError(f"its {keyword} has {len(table)} of {entries} entries")
    if first >= 2**15 and first > values.max():  # a negative number, written as unsigned
        first -= 2**16
    table = table[:entries].astype(np.float32)
    if normalise:
        table = (table - table.min()) / max(np.ptp(table), 1)
    return table[(np.rint(values).astype(np.int32) - first).clip(0, entries - 1)]


def _window(values: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    """The values through the first window, in 0..1, or None without one. See DICOM PS3.3, C.11.2.1.2 and C.11.2.1.3."""
    centre = _number(dataset, "WindowCenter")
    width = _number(dataset, "WindowWidth")
    if centre is None or width is None or not width > 0:
        return None
    function = str(dataset.get("VOILUTFunction") or "LINEAR").upper()
    if function == "SIGMOID":
        return 0.5 + np.tanh(2 * (values - centre) / width) / 2
    if function != "LINEAR_EXACT" and width > 1:
        centre -= 0.5
        width -= 1
    return ((values - centre) / width + 0.5).clip(0, 1)


def _shows_enough(values: np.ndarray, windowed: np.ndarray) -> bool:
    """Whether a window leaves a fair share of the image's grey pixels grey."""
    was_grey = (values > values.min()) & (values < values.max())
    is_grey = was_grey & (windowed > 1 / BINS) & (windowed < 1 - 1 / BINS)
    return bool(is_grey.sum() > LEAST_SHOWN * was_grey.sum())
