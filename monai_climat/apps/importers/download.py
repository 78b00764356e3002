"""The files of a download, listed once, and what to say when they are not the expected ones."""

import filecmp
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from monai_climat.data.archives import is_archive, unpack
from monai_climat.data.imported import Ledger
from monai_climat.errors import UserError
from monai_climat.files import write_text

UNPACKED = "unpacked"
NAMES_SHOWN = 12


class Download:
    """Every file under some folders, links followed. A source may also be one file, or an archive to unpack.

    Args:
        sources: folders, files or archives. None is ignored.
        output_dir: where an archive is unpacked.
        ledger: where anything that is left out is recorded.

    Attributes:
        folders: for each folder, with forward slashes, the sorted names of its files.
    """

    def __init__(self, sources: Iterable[Path | None], output_dir: Path, ledger: Ledger) -> None:
        self.sources = [source.absolute() for source in sources if source is not None]
        self.ledger = ledger
        self.folders: dict[str, list[str]] = {}
        self._visited = {os.path.realpath(output_dir / UNPACKED)}
        for source in self.sources:
            if not source.exists():
                raise UserError(f"{source} does not exist. Correct the path.")
            if source.is_dir():
                self._walk(source)
            elif is_archive(source):
                self._walk(_unpacked(source, output_dir))
            else:
                self.folders.setdefault(source.parent.as_posix(), [source.name])
        zipped = [str(path) for path in self.named(r".*\.zip")]
        ledger.drop("files", zipped, "a zip file inside a folder is not opened", detail="unzip it if it is needed")

    def named(self, pattern: str) -> dict[Path, re.Match[str]]:
        """The files whose whole name matches, in any letter case."""
        matches = re.compile(pattern, re.IGNORECASE).fullmatch
        return {
            Path(folder, name): match
            for folder, names in self.folders.items()
            for name in names
            if (match := matches(name))
        }

    def best_copy(self, paths: Iterable[Path], rank: Callable[[Path], int]) -> Path | None:
        """Of several copies of a table, that with the lowest rank. Copies of equal rank must be identical."""
        ranked = sorted(paths, key=lambda path: (rank(path), path))
        if not ranked:
            return None
        best, *others = ranked
        for other in others:
            if rank(other) == rank(best) and not filecmp.cmp(best, other, shallow=False):
                raise UserError(f"{best} and {other} are different copies of one table. Remove one of them.")
        self.ledger.drop("files", map(str, others), "another copy of this table was used", detail=str(best))
        return best

    def unknown_layout(self, looked_for: str, remedy: str) -> UserError:
        """The error for a download without the expected files. It names some of those of the rarest kinds."""
        names = [name for names in self.folders.values() for name in names]
        kinds = Counter(Path(name).suffix.lower() for name in names)
        shown = sorted(set(names), key=lambda name: (kinds[Path(name).suffix.lower()], name))[:NAMES_SHOWN]
        found = f"{len(names):,} other file(s), such as {', '.join(shown)}" if names else "no files"
        return UserError(f"Looked for {looked_for} in {self.sources[0]}, but found {found}. {remedy}")

    def _walk(self, root: Path) -> None:
        def unreadable(error: OSError) -> None:
            self.ledger.drop("folders", [error.filename], "cannot be listed", detail=str(error.strerror))

        for folder, children, names in os.walk(root, onerror=unreadable, followlinks=True):
            real = os.path.realpath(folder)
            if real in self._visited:
                children.clear()
                continue
            self._visited.add(real)
            children[:] = sorted(child for child in children if not child.startswith("."))
            self.folders[Path(folder).as_posix()] = sorted(name for name in names if not name.startswith((".", "~$")))


def _unpacked(archive: Path, output_dir: Path) -> Path:
    """The folder of an archive's files. It is written once, so that what was made from them stays up to date."""
    status = archive.stat()
    folder = output_dir / UNPACKED / f"{archive.stem}-{status.st_size}-{int(status.st_mtime)}"
    if not (folder / ".complete").exists():
        unpack(archive, folder)
        write_text(folder / ".complete", "")
    return folder
