"""Finding the images among files and folders."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from monai_climat.data.images.files import NIFTI_SUFFIXES, file_kind, not_an_image, spatial_dims
from monai_climat.errors import UserError

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".jp2", ".webp", ".gif", ".pgm", ".ppm")
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, *NIFTI_SUFFIXES, ".dcm")


@dataclass
class FoundImages:
    """The images, each once and by its absolute path, and whatever else the folders hold."""

    images: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)


def find_images(paths: Iterable[Path], *, volumes: bool = False, skip: Collection[Path] = ()) -> FoundImages:
    """The given files, and the images in the given folders at any depth, in the order of their names.

    A file in a folder counts if its name or its content is that of an image, so a damaged image is not passed over.
    Hidden files and folders are.

    Args:
        paths: files and folders.
        volumes: take a folder of DICOM slices as one image.
        skip: absolute paths of folders not to look into.
    """
    found = FoundImages()
    for path in paths:
        path = Path(os.path.abspath(path))
        if not path.exists():
            raise UserError(f"{path} does not exist. Give image files, folders of them, or one table.")
        if path.is_dir():
            _search(path, found, volumes, {folder.resolve() for folder in skip})
        else:
            found.images.append(path)
    found.images = list(dict.fromkeys(found.images))
    return found


def _search(folder: Path, found: FoundImages, volumes: bool, visited: set[Path]) -> None:
    visited.add(folder.resolve())
    has_slices = False
    for entry in sorted(entry for entry in folder.iterdir() if not entry.name.startswith(".")):
        if entry.is_dir():
            if entry.resolve() not in visited:
                _search(entry, found, volumes, visited)
        elif not _is_image(entry):
            found.others.append(entry)
        elif volumes and _is_slice(entry):
            has_slices = True
        elif not (entry.suffix == ".img" and entry.with_suffix(".hdr").exists()):  # Analyze is a pair of files
            found.images.append(entry)
    if has_slices:
        found.images.append(folder)


def _is_image(file: Path) -> bool:
    is_named_so = file.name.lower().endswith(IMAGE_SUFFIXES)
    if not (file.is_file() and os.access(file, os.R_OK)):  # a broken link, for example
        return is_named_so
    if file_kind(file) == "dicom":
        return not not_an_image(file)
    return is_named_so or _spatial_dims(file) is not None


def _is_slice(file: Path) -> bool:
    """A damaged DICOM file counts, so that its series is refused as a whole."""
    return os.access(file, os.R_OK) and file_kind(file) == "dicom" and _spatial_dims(file) != 3


def _spatial_dims(file: Path) -> int | None:
    try:
        return spatial_dims(file)
    except UserError:
        return None
