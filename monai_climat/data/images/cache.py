"""Images decoded once and kept on disk in their compact, prepared form."""

import hashlib
import inspect
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from monai_climat import __version__
from monai_climat.errors import UserError, causes
from monai_climat.files import atomic

Case = Mapping[str, str]
Preprocessing = Callable[[dict[str, str]], object]

ROUNDING = 1e-3  # how far beyond 0..1 interpolation may leave a value


@dataclass
class CachedImages:
    """The prepared images of a list of cases.

    Attributes:
        files: each case's cache file, or "" if it has no image or the image failed.
        digests: a digest of each case's prepared pixels, or "".
        errors: why an image failed, by the case's position in the list.
        shape: the [channels, *spatial] that all the images share, or () if there are none.
    """

    files: np.ndarray
    digests: np.ndarray
    errors: dict[int, str] = field(default_factory=dict)
    shape: tuple[int, ...] = ()

    @property
    def present(self) -> np.ndarray:
        return self.files != ""

    def read(self, rows: Iterable[int]) -> np.ndarray:
        """The images of these cases, stacked: uint8 in 2D and float16 in 3D."""
        return np.stack([np.load(self.files[row]) for row in rows])


class _Entry(NamedTuple):
    file: str = ""
    digest: str = ""
    shape: tuple[int, ...] = ()
    error: str = ""


class ImageCache:
    """Runs the preprocessing once for each image. Any number of runs can share the folder.

    An entry is made again if the image file, the case, the recipe or the source file of a transform has changed.

    Args:
        folder: where the entries are kept.
        transform: a deterministic dictionary transform from a case to an "image" [channels, *spatial] in 0..1.
        recipe: a text that changes whenever the transform's settings do, such as its resolved config.

    Example:
        >>> cache = ImageCache("cache", preprocessing, recipe=json.dumps(config))  # doctest: +SKIP
        >>> cache.prepare([{"image": "knee.dcm", "side": "L"}]).read([0]).shape  # doctest: +SKIP
        (1, 1, 256, 256)
    """

    def __init__(self, folder: str | Path, transform: Preprocessing, recipe: str) -> None:
        self.folder = Path(folder).absolute()
        self.transform = transform
        parts = list(_parts(transform, set()))
        for part in parts:
            if hasattr(part, "randomize") and not hasattr(part, "transforms"):
                raise UserError(
                    f"preprocessing holds {type(part).__name__}, but runs only once for each image. "
                    "Move random transforms to augmentation."
                )
        self.recipe = (__version__, recipe, sorted(set(map(_source_digest, parts))))

    def prepare(self, cases: Sequence[Case]) -> CachedImages:
        """Fill the cache for cases such as `{"image": path, "side": "L"}`. An image that fails costs only its case."""
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 16))
        try:
            # A table without images would spend seconds handing its rows to threads.
            results = pool.map(self._entry, cases) if any(case["image"] for case in cases) else [_Entry()] * len(cases)
            entries = list(tqdm(results, "Preparing images", len(cases), leave=False, disable=None, delay=2))
        finally:
            pool.shutdown(cancel_futures=True)

        shapes = Counter(entry.shape for entry in entries if entry.file)
        usual = shapes.most_common(1)[0][0] if shapes else ()
        for row, entry in enumerate(entries):
            if entry.file and entry.shape != usual:
                entries[row] = _Entry(
                    error=f"{cases[row]['image']}: preprocessing gives it the shape {entry.shape}, but most images "
                    f"{usual}. Make preprocessing give every image the same size and channels."
                )
        return CachedImages(
            files=np.array([entry.file for entry in entries], dtype=object),
            digests=np.array([entry.digest for entry in entries], dtype=object),
            errors={row: entry.error for row, entry in enumerate(entries) if entry.error},
            shape=usual,
        )

    def _entry(self, case: Case) -> _Entry:
        if not case["image"]:
            return _Entry()
        key = repr((self.recipe, sorted(case.items()), _stamp(Path(case["image"]))))
        name = hashlib.sha256(key.encode()).hexdigest()[:32]
        file = self.folder / name[:2] / f"{name}.npy"
        try:
            array = np.load(file)
        except (OSError, ValueError, EOFError):  # absent, or cut short by a power cut
            try:
                array = prepare_case(self.transform, case)
            except UserError as error:
                return _Entry(error=str(error))
            with atomic(file, durable=False) as partial, partial.open("wb") as stream:
                np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(array))
                stream.write(array.data)  # np.save would report a full disk without its error number
        return _Entry(str(file), hashlib.sha256(array.data).hexdigest()[:32], array.shape)


def prepare_case(transform: Preprocessing, case: Case) -> np.ndarray:
    """One case's image in its compact form. Whatever goes wrong is a `UserError` that names the file."""
    path = case["image"]
    try:
        result = transform({**case})
    except Exception as error:
        chain = list(causes(error))
        for cause in chain:
            if isinstance(cause, UserError | MemoryError):
                raise cause from None
        reason = " ".join(str(chain[-1]).split())[:200]
        raise UserError(
            f"{path}: preprocessing failed on this image ({type(chain[-1]).__name__}: {reason}). "
            "Copy or export the image again, or correct the transform."
        ) from error
    if not isinstance(result, Mapping):  # PrepareImage gives the compact form itself
        return np.ascontiguousarray(result)
    image = np.asarray(result["image"], dtype=np.float32)
    if image.ndim not in (3, 4):
        raise UserError(
            f"{path}: preprocessing gives the shape {image.shape}, not [channels, *spatial] in 2D or 3D. "
            "Add EnsureChannelFirstd to it."
        )
    if not (image.min() >= -ROUNDING and image.max() <= 1 + ROUNDING):
        raise UserError(
            f"{path}: preprocessing gives values from {image.min():.4g} to {image.max():.4g}, not within 0 to 1. "
            "End it with ScaleIntensityd."
        )
    return compact(image)


def compact(image: np.ndarray) -> np.ndarray:
    """An image [channels, *spatial] in 0..1 as it is stored: uint8 in 2D, and float16 in 3D."""
    image = np.ascontiguousarray(image).clip(0, 1)
    return (image * 255 + 0.5).astype(np.uint8) if image.ndim == 3 else image.astype(np.float16)


def _parts(value: object, visited: set[int]) -> Iterator[object]:
    """A transform, and the transforms and functions that it holds."""
    if id(value) in visited:
        return
    visited.add(id(value))
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item, visited)
    elif callable(value) and not isinstance(value, type):
        yield value
        for attribute in getattr(value, "__dict__", {}).values():
            yield from _parts(attribute, visited)


def _source_digest(part: object) -> str:
    """A digest of the file that defines a transform or function, or "" if it has none."""
    try:
        source = inspect.getfile(part if inspect.isroutine(part) else type(part))
        return hashlib.sha256(Path(source).read_bytes()).hexdigest()
    except (TypeError, OSError):
        return ""


def _stamp(path: Path) -> list[tuple[str, int, int, int]]:
    """What changes when an image does. The change time moves even where a copy keeps the modification time."""
    if path.is_dir():
        files = sorted(path.rglob("*"))
    elif path.suffix in (".hdr", ".img"):
        files = [path.with_suffix(".hdr"), path.with_suffix(".img")]
    else:
        files = [path]
    stats = [(file, file.stat()) for file in files if file.exists()]
    return [(str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats]
