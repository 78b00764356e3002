"""Reading tar and zip archives without trusting their members' names or sizes."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO

from monai_climat import limits
from monai_climat.errors import UserError
from monai_climat.files import atomic

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
SMALLEST_MEMBER = 4096  # what an empty file costs on a disk, so that the size limit also bounds their number

Keep = Callable[[str], bool]


def is_archive(path: str | Path) -> bool:
    """Whether a file's name is that of a zip or tar archive."""
    return str(path).lower().endswith(SUFFIXES)


def read_members(archive: Path, *, keep: Keep | None = None) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file whose name `keep` accepts, one at a time."""
    with _refusing_damage(archive):
        for name, stream in _checked_members(archive, keep):
            yield name, stream.read()


def unpack(archive: Path, folder: Path, *, keep: Keep | None = None) -> list[Path]:
    """Write the files whose names `keep` accepts under `folder`, each whole or not at all, and list them."""
    written = []
    with _refusing_damage(archive):
        for name, stream in _checked_members(archive, keep):
            path = folder / name
            if not path.resolve().is_relative_to(folder.resolve()):
                raise UserError(f"{path} is reached through a link that leaves {folder}. Use an empty folder.")
            with atomic(path, durable=False) as unfinished, unfinished.open("wb") as file:
                shutil.copyfileobj(stream, file)
            written.append(path)
    return written


@contextmanager
def _refusing_damage(archive: Path) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError) as error:
        if getattr(error, "errno", None):  # a missing file or a full disk, not a damaged archive
            raise
        cause = str(error).splitlines()[0].rstrip(":") if str(error) else type(error).__name__
        raise UserError(f"{archive} cannot be read as an archive ({cause}). Download it again.") from error


def _checked_members(archive: Path, keep: Keep | None) -> Iterator[tuple[str, IO[bytes]]]:
    total = 0
    for name, size, open_member in _members(archive):
        total += max(size, SMALLEST_MEMBER)
        if total > limits.MAX_ARCHIVE_BYTES:
            raise UserError(
                f"{archive} unpacks to more than {limits.MAX_ARCHIVE_BYTES / 1024**3:g} GB, the limit for an archive. "
                "If you trust it, unpack it yourself and give the folder."
            )
        path = PureWindowsPath(name)  # takes both separators, and knows drive letters
        if path.anchor or ".." in path.parts or not path.parts:
            raise UserError(f"{archive} holds '{name}', which points outside its folder. Download it again.")
        if keep is None or keep(path.as_posix()):
            stream = open_member() if open_member else None
            if stream is None:
                raise UserError(f"{archive} holds '{name}', which is a link or a device. Only files are read.")
            with stream:
                yield path.as_posix(), stream


def _members(archive: Path) -> Iterator[tuple[str, int, Callable[[], IO[bytes] | None] | None]]:
    """Name, size and opener of everything but folders. Neither library reads more than the declared size."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                if not info.is_dir():
                    yield info.filename, info.file_size, partial(zipped.open, info)
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                if not member.isdir():
                    yield member.name, member.size, partial(tar.extractfile, member) if member.isfile() else None
