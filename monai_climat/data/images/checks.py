"""Checks of a cohort's images: each can be read, all are of one kind, and none belongs to two people."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from tqdm import tqdm

from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.images.files import file_kind, reading, series_files, spatial_dims
from monai_climat.data.images.radiograph import read_radiograph
from monai_climat.data.images.volume import nifti_affine, read_volume
from monai_climat.data.problems import Problem, at_rows
from monai_climat.errors import UserError

Result = TypeVar("Result")

READERS = 4
GLIMPSE_BYTES = 4096


def check_images(cohort: Cohort) -> list[Problem]:
    """Read every image's header. Only files that are alike at a glimpse are compared in full."""
    found, problems = _read_each(cohort, lambda path: (_check_header(path), _glimpse(path)))
    if not found:
        return problems
    images = cohort.visits["image"]
    dims = images.map({path: dims for path, (dims, _) in found.items()})
    usual = int(dims.mode()[0])
    others = cohort.visits[dims.notna() & (dims != usual)]
    message = f"most images are {usual}D, but this one is not."
    problems += at_rows(cohort.name, others, "image", message, "Use one kind of image in a cohort.")

    alike = Counter(glimpse for _, glimpse in found.values())
    digests = {path: file_digest(path) if alike[glimpse] > 1 else path for path, (_, glimpse) in found.items()}
    return problems + shared_images(cohort, images.map(digests).tolist())


def check_pixels(cohort: Cohort) -> list[Problem]:
    """Decode every image, which also finds damage beyond the header and one picture saved in two formats."""
    digests, problems = _read_each(cohort, _pixel_digest)
    return problems + shared_images(cohort, cohort.visits["image"].map(digests).tolist())


def shared_images(cohort: Cohort, digests: Collection[str | bytes | None]) -> list[Problem]:
    """Given a digest of each visit's image (None or "" without one), find those shown for two people or two times."""
    visits = cohort.visits[["subject", "time", "row", "image"]].assign(digest=pd.Series(list(digests), dtype=object))
    visits = visits[visits["digest"].notna() & (visits["digest"] != "")]
    visits = visits[visits.duplicated("digest", keep=False)].sort_values("row")
    firsts = visits.groupby("digest")[["subject", "time", "row"]].transform("first")
    problems = []
    for visit, first in zip(visits.itertuples(), firsts.itertuples(), strict=True):
        if fatal := visit.subject != first.subject:
            message = (
                f"the same image is under two people: {visit.subject!r} here, {first.subject!r} in row {first.row}."
            )
            remedy = "Correct the path or the id, or remove one of the rows."
        elif visit.time != first.time:
            message = f"the same image is also given for another time, in row {first.row}."
            remedy = "Give an image only for the visit at which it was taken: a later one gives the future away."
        else:
            continue
        problems.append(Problem(cohort.name, visit.row, "image", visit.image, message, remedy, fatal))
    return problems


def file_digest(path: str | Path) -> str:
    """A digest of an image's bytes, whatever its name. For a series it covers all slices, in any order."""
    digests = []
    with reading(Path(path)):
        for part in _parts(Path(path)):
            with part.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def _parts(path: Path) -> list[Path]:
    """The files that hold an image's pixels. Analyze keeps them beside the header."""
    if path.is_dir():
        return series_files(path)
    for header, pixels in ((".hdr", ".img"), (".hdr.gz", ".img.gz"), (".HDR", ".IMG")):
        if path.name.endswith(header):
            return [path.with_name(path.name.removesuffix(header) + pixels)]
    return [path]


def _check_header(path: Path) -> int:
    """An image's spatial dimensions, if its header is usable."""
    dims = spatial_dims(path)
    with reading(path):
        if dims == 3 and file_kind(path) == "nifti":
            nifti_affine(path)
    return dims


def _glimpse(path: Path) -> int:
    """A number that equal images share, from the size and a few bytes of their files."""
    total = 0
    with reading(path):
        for part in _parts(path):
            size = part.stat().st_size
            with part.open("rb") as file:
                file.seek(size // 2)
                total += hash((size, file.read(GLIMPSE_BYTES)))
    return total


def _pixel_digest(path: Path) -> bytes:
    pixels = read_radiograph(path).pixels if spatial_dims(path) == 2 else read_volume(path)[0]
    return hashlib.sha256(np.ascontiguousarray(pixels).data).digest()


def _read_each(cohort: Cohort, read: Callable[[Path], Result]) -> tuple[dict[str, Result], list[Problem]]:
    """Read each distinct image once: the results by path, and a problem for each row whose image fails."""
    found: dict[str, Result] = {}
    failed: dict[str, str] = {}

    def attempt(path: str) -> None:
        try:
            found[path] = read(Path(path))
        except UserError as error:
            failed[path] = str(error).removeprefix(f"{path}: ")

    images = cohort.visits["image"]
    paths = images[images != ""].unique().tolist()
    pool = ThreadPoolExecutor(READERS)
    try:
        list(tqdm(pool.map(attempt, paths), "Checking images", len(paths), leave=False, disable=None, delay=2))
    finally:
        pool.shutdown(cancel_futures=True)
    problems = []
    for row, path in cohort.visits.loc[images.isin(list(failed)), ["row", "image"]].itertuples(index=False):
        message, stop, remedy = failed[path].rpartition(". ")
        problems.append(Problem(cohort.name, row, "image", path, message + stop.strip(), remedy))
    return found, problems
