"""One DICOM file: its stored pixels, and what its tags say about their spacing, orientation and side."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from monai_climat.data.images.compression import decode_frame
from monai_climat.errors import UserError

if TYPE_CHECKING:
    from pydicom import Dataset


def stored_pixels(dataset: Dataset) -> np.ndarray:
    """The stored values, as [rows, columns], behind any axis of frames. Colour, from a palette too, is RGB last."""
    from pydicom import encaps, pixels, uid

    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes):
        count = int(dataset.get("NumberOfFrames") or 1)
        frames = [
            decode_frame(
                stream,
                (dataset.Rows, dataset.Columns, dataset.get("SamplesPerPixel") or 1),
                bits=dataset.BitsStored,
                signed=dataset.get("PixelRepresentation") == 1,
                is_ycbcr=dataset.PhotometricInterpretation.startswith("YBR_FULL"),
            )
            for stream in encaps.generate_frames(dataset.PixelData, number_of_frames=count)
        ]
        if len(frames) != count:
            raise ValueError(f"it holds {len(frames)} frames, but its header gives {count}")
        values = frames[0] if count == 1 else np.stack(frames)
    else:
        values = pixels.pixel_array(dataset, decoding_plugin="pydicom" if syntax == uid.RLELossless else "")
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return pixels.apply_color_lut(values.astype(f"u{dataset.BitsAllocated // 8}"), dataset)[..., :3]
    return values


def is_monochrome(dataset: Dataset) -> bool:
    return dataset.PhotometricInterpretation.startswith("MONOCHROME")


def pixel_spacing(dataset: Dataset) -> tuple[float, float] | None:
    """The mm between stored rows and between stored columns, if a tag gives them."""
    for keyword in ("ImagerPixelSpacing", "PixelSpacing"):
        spacing = np.ravel(dataset.get(keyword) or 0).astype(float)
        if (spacing > 0).all() and np.isfinite(spacing).all():
            return float(spacing[0]), float(spacing[-1])
    return None


def patient_orientation(dataset: Dataset) -> str:
    """Two letters for where the image's right and its bottom lie in the patient, such as "LF"; "" if not given."""
    directions = [str(value).strip().upper() for value in np.ravel(dataset.get("PatientOrientation") or "")]
    return directions[0][0] + directions[1][0] if len(directions) == 2 and all(directions) else ""


def laterality(path: Path, dataset: Dataset) -> str:
    """The side that the image shows: "L" or "R", or "" for both, neither or unknown."""
    of_image = str(dataset.get("ImageLaterality") or "").strip().upper()
    of_series = str(dataset.get("Laterality") or "").strip().upper()
    if {of_image, of_series} == {"L", "R"}:
        raise UserError(
            f"{path}: its ImageLaterality is {of_image}, but its Laterality is {of_series}. Correct the wrong tag."
        )
    side = of_image or of_series
    return side if side in ("L", "R") else ""
