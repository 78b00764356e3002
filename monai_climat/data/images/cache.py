"""Images decoded once and kept on disk in their compact, prepared form."""

import hashlib
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from monai_climat import __version__
from monai_climat.errors import UserError, causes
from monai_climat.files import atomic

Case = Mapping[str, str]


@cache
def _code(thing: Any) -> str:
    """The source of the module that defines a class or function, so that editing a transform renews its entries."""
    try:
        return hashlib.sha256(Path(inspect.getfile(thing)).read_bytes()).hexdigest()
    except (TypeError, OSError):
        return ""


def describe(value: Any, depth: int = 0) -> Any:
    """A transform's classes, code and settings, as a value whose repr is the same in every process."""
    if value is None or isinstance(value, str | bytes | int | float | Path):
        return value
    if depth > 12 or isinstance(value, np.random.RandomState):
        return type(value).__name__
    if isinstance(value, type) or inspect.isroutine(value):
        captured = [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
        captured.append(getattr(value, "__defaults__", None))
        body = getattr(value, "__code__", None)
        code = body and (body.co_code, describe(body.co_consts, depth + 1), body.co_names)
        return getattr(value, "__qualname__", ""), _code(value), code, describe(captured, depth + 1)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return sorted((str(key), repr(describe(item, depth + 1))) for key, item in value.items())
    if isinstance(value, list | tuple):
        return [describe(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(describe(item, depth + 1)) for item in value)
    parts = [getattr(value, name, None) for name in ("__dict__", "func", "args", "keywords")]
    return type(value).__qualname__, _code(value.__class__), describe(parts, depth + 1)


def _stamp(path: Path) -> list[tuple[Any, ...]]:
    """What changes when an image does. The change time moves even where a copy keeps the modification time."""
    if path.is_dir():
        files = sorted(path.rglob("*"))
    else:
        files = (
            [path, path.with_suffix(".img"), path.with_suffix(".hdr")] if path.suffix in (".hdr", ".img") else [path]
        )
    stats = [(file, file.stat()) for file in files if file.exists()]
    return [(str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats]


@dataclass
class CachedImages:
    """For each case its cache file and a digest of its pixels, both "" without an image, and why some failed."""

    files: np.ndarray
    digests: np.ndarray
    errors: dict[int, str] = field(default_factory=dict)

    @property
    def present(self) -> np.ndarray:
        return self.files != ""

    def read(self, rows: Iterable[int]) -> np.ndarray:
        return np.stack([np.load(self.files[row]) for row in rows])


class ImageCache:
    """Runs a deterministic transform once for each image. Any number of runs can share the folder.

    An entry is named after the image file's state, the case and the transform, so a change to any of them misses.
    """

    def __init__(self, folder: str | Path, transform: Callable[[Case], Any]) -> None:
        self.folder, self.transform = Path(folder).absolute(), transform
        self.recipe = repr((__version__, describe(transform)))

    def _entry(self, case: Case) -> tuple[str, str, str]:
        if not case["image"]:
            return "", "", ""
        key = repr((self.recipe, sorted(case.items()), _stamp(Path(case["image"]))))
        name = hashlib.sha256(key.encode()).hexdigest()[:32]
        file = self.folder / name[:2] / f"{name}.npy"
        try:
            array = np.load(file)
        except (OSError, ValueError, EOFError):  # absent, or cut short by a power cut
            try:
                array = np.ascontiguousarray(self.transform(case))
            except Exception as error:
                known = [cause for cause in causes(error) if isinstance(cause, UserError)]
                if not known:
                    raise
                return "", "", str(known[0])
            with atomic(file, durable=False) as partial, partial.open("wb") as stream:
                np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(array))
                stream.write(array.data)  # np.save would report a full disk without its error number
        return str(file), hashlib.sha256(array.data).hexdigest()[:32], ""

    def prepare(self, cases: Sequence[Case]) -> CachedImages:
        """Fill the cache for cases such as `{"image": path, "side": "L"}`. Unreadable images are listed."""
        chunks = [cases[start : start + 16] for start in range(0, len(cases), 16)]
        entries: list[tuple[str, str, str]] = []
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 16))
        try:
            with tqdm(total=len(cases), desc="Preparing images", delay=2, leave=False, disable=None) as bar:
                for done in pool.map(lambda chunk: [self._entry(case) for case in chunk], chunks):
                    entries += done
                    bar.update(len(done))
        finally:
            pool.shutdown(cancel_futures=True)
        files, digests = (np.array([entry[i] for entry in entries], dtype=object) for i in (0, 1))
        return CachedImages(files, digests, {row: entry[2] for row, entry in enumerate(entries) if entry[2]})
