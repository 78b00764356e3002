"""A command's output folder, in which no file of the user's is ever replaced."""

import hashlib
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock, Timeout

from monai_climat.errors import UserError
from monai_climat.files import read_json, write_json

MANIFEST = ".written.json"


class OutputFolder:
    """A folder that is new, empty, or was made by this package.

    A hidden manifest lists each file that the package wrote there, with its digest. Only such a file is replaced, and
    one that has been edited since is first kept under another name.

    Example:
        >>> folder = OutputFolder("OUT")  # doctest: +SKIP
        >>> with folder.locked(), folder.writing() as staging:  # doctest: +SKIP
        ...     (staging / "notes.txt").write_text("appears as OUT/notes.txt once the block ends")
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()

    @contextmanager
    def locked(self, inputs: Collection[Path] = (), expected: Collection[Path] = ()) -> Iterator[None]:
        """Take the folder for one command. A folder of other files, or one in use, is refused.

        Args:
            inputs: files that the command reads. None of them may be among the folder's results.
            expected: files or subfolders that belong to the command, and so may be there already.
        """
        self._require_ours(inputs, expected)
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(f"Another run is writing to {self.path}. Wait for it, or use a new --output_dir.") from None
        with lock:
            self._remove_partial_files()
            if not (self.path / MANIFEST).exists():
                write_json(self.path / MANIFEST, {})
            yield

    @contextmanager
    def writing(self, *, replacing: Collection[str] = ()) -> Iterator[Path]:
        """Yield a hidden, empty folder, and move its files into place once all are written.

        Args:
            replacing: names of earlier files or subfolders, which are removed unless they are written again.
        """
        staging = Path(mkdtemp(prefix=".partial-", dir=self.path))
        try:
            yield staging
            self._publish(staging, replacing)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _manifest(self) -> dict[str, list[str]]:
        """For each file that was written here, the digests that it may have."""
        return read_json(self.path / MANIFEST) if (self.path / MANIFEST).is_file() else {}

    def _require_ours(self, inputs: Collection[Path], expected: Collection[Path]) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. Give a new or empty folder as --output_dir.")
        if not (self.path / MANIFEST).is_file():
            others = sorted(entry.name for entry in self.path.glob("[!.]*") if entry not in expected)
            if others:
                raise UserError(f"{self.path} holds other files, such as {others[0]}. Use a new or empty --output_dir.")
        results = {(self.path / name).resolve() for name in self._manifest()}
        for file in inputs:
            if file.resolve() in results:
                raise UserError(f"{file} is one of this folder's results. Move it, or use a new --output_dir.")

    def _remove_partial_files(self) -> None:
        """Remove what a killed command left half written. A cache may be in use by others, so it is left alone."""
        for partial in [*self.path.glob(".partial-*"), *self.path.glob("checkpoints/**/.partial-*")]:
            if partial.is_dir():
                shutil.rmtree(partial)
            else:
                partial.unlink()

    def _publish(self, staging: Path, replacing: Collection[str]) -> None:
        manifest = self._manifest()
        files = [file for file in staging.rglob("*") if file.is_file()]
        new = {file.relative_to(staging).as_posix(): _digest(file) for file in files}
        outdated = [name for name in manifest if name.split("/")[0] in replacing and name not in new]
        existing = [name for name in [*new, *outdated] if (self.path / name).exists()]
        for name in existing:
            if name not in manifest:
                raise UserError(f"{self.path / name} was not written by this run. Move it, and run the command again.")
        for name in existing:
            if _digest(self.path / name) not in manifest[name]:
                _keep_edited(self.path / name)

        # The manifest comes first and keeps the earlier digests, so that it is true wherever the command is killed.
        for name, digest in new.items():
            manifest[name] = sorted({*manifest.get(name, []), digest}) if name in existing else [digest]
        write_json(self.path / MANIFEST, manifest)
        # A bundle counts as trained once it has its metadata, which therefore comes last.
        for name in sorted(new, key=lambda name: name.endswith("metadata.json")):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(self.path / name)
        for name in outdated:
            (self.path / name).unlink(missing_ok=True)


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def _keep_edited(file: Path) -> None:
    names = (file.with_stem(f"{file.stem}-earlier-{number}") for number in count(1))
    kept = file.rename(next(name for name in names if not name.exists()))
    print(f"{file} has been edited, and is kept as {kept.name}.", file=sys.stderr)
