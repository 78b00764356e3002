"""The label store: for each study, a file with everything that was ever submitted. Entries are only ever added."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock

from monai_climat.errors import UserError
from monai_climat.files import read_json, write_json
from monai_climat_label.values import Json, Values, fingerprint, without_nulls

Kind = Literal["label", "values", "withdrawal", "mask"]


@dataclass(frozen=True)
class Entry:
    """One submission.

    Attributes:
        kind: grades or a report ("label"), corrected clinical "values", a "withdrawal", or a viewer's "mask".
        values: the cells that were submitted. For a mask, the name of its file.
        side: "L", "R", or "" if none was given.
        reader: who submitted it.
        time: when, in seconds since 1970.
        withdraws: the positions in the history of the labels that a withdrawal takes back.
    """

    kind: Kind
    values: Values = field(default_factory=dict)
    side: str = ""
    reader: str = ""
    time: float = field(default_factory=time.time)
    withdraws: tuple[int, ...] = ()

    def to_json(self) -> Json:
        """The entry as it is stored: the cells, and beside them who submitted them and when."""
        stored: Json = self.values | {"side": self.side or None}
        stored |= {"submitted_as": self.kind, "submitted_by": self.reader, "submitted_at": self.time}
        if self.withdraws:
            stored["withdraws"] = list(self.withdraws)
        return stored

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        """Read a stored entry. One that states no kind is a label, and its reader is the client's id."""
        cells = dict(stored)
        client = cells.pop("client_id", "")
        return cls(
            kind=cells.pop("submitted_as", "label"),
            side=cells.pop("side", None) or "",
            reader=str(cells.pop("submitted_by", client)),
            time=cells.pop("submitted_at"),
            withdraws=tuple(cells.pop("withdraws", ())),
            values=cells,
        )


@dataclass(frozen=True)
class Record:
    """One study's history, oldest first, and the values that came with its upload (`info`)."""

    id: str
    info: Values = field(default_factory=dict)
    entries: tuple[Entry, ...] = ()

    @property
    def revision(self) -> int:
        """The length of the history. A client sends it back to show what it had seen."""
        return len(self.entries)

    @cached_property
    def standing(self) -> dict[int, Entry]:
        """The labels and clinical values that are not withdrawn, by their position in the history."""
        withdrawn = {position for entry in self.entries for position in entry.withdraws}
        return {
            position: entry
            for position, entry in enumerate(self.entries)
            if entry.kind in ("label", "values") and position not in withdrawn
        }

    @cached_property
    def labelled(self) -> frozenset[str]:
        """The columns to which a standing label gives a value."""
        labels = [entry for entry in self.standing.values() if entry.kind == "label"]
        return frozenset(name for entry in labels for name in without_nulls(entry.values))

    @cached_property
    def subject(self) -> str:
        """The person, if a client named one."""
        named = [self.info.get("subject"), *(entry.values.get("subject") for entry in self.standing.values())]
        return next((str(name) for name in reversed(named) if name is not None), "")

    def adding(self, *entries: Entry) -> "Record":
        """This record with more entries."""
        return replace(self, entries=(*self.entries, *entries))


class LabelStore:
    """The records in a folder, which several servers may share.

    A writer holds a file lock and notes each change in a journal. Others follow the journal, so that keeping up to date
    costs no more with many labels than with few.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._journal = folder / ".changes"
        self._lock = threading.RLock()
        self._journal_position = self.changes()
        self._records = {record.id: record for record in map(_read, sorted(folder.glob("[!.]*.json")))}

    def file(self, id: str) -> Path:
        """Where a study's record is kept."""
        return self.folder / f"{fingerprint(id)[:32]}.json"

    def records(self) -> dict[str, Record]:
        """Every study's record, with the changes that other servers have made. The result must not be changed."""
        with self._lock:
            if self.changes() > self._journal_position:
                with self._journal.open("rb") as journal:
                    journal.seek(self._journal_position)
                    lines = journal.read().splitlines(keepends=True)
                complete = [line for line in lines if line.endswith(b"\n")]
                self._journal_position += sum(map(len, complete))
                files = {self.folder / line.decode().strip() for line in complete}
                changed = [_read(file) for file in files if file.is_file()]
                self._records = self._records | {record.id: record for record in changed}
            return self._records

    def record(self, id: str) -> Record:
        """One study's record, which is empty if nothing was ever submitted."""
        return self.records().get(id) or Record(id)

    @contextmanager
    def editing(self, id: str) -> Iterator[Record]:
        """Yield a record as it is on disk, and keep every other writer waiting until the block ends."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._lock, FileLock(self.folder / ".lock"):
            file = self.file(id)
            yield _read(file) if file.exists() else Record(id)

    def write(self, record: Record) -> None:
        """Save a record. Call this inside `editing`."""
        file = self.file(record.id)
        entries = [entry.to_json() for entry in record.entries]
        write_json(file, {"id": record.id, "info": record.info, "submitted": entries})
        with self._journal.open("ab") as journal:
            journal.write(f"{file.name}\n".encode())

    def changes(self) -> int:
        """A number that grows with every change by any server."""
        return self._journal.stat().st_size if self._journal.exists() else 0


def _read(file: Path) -> Record:
    try:
        stored = read_json(file)
        return Record(stored["id"], stored["info"], tuple(map(Entry.from_json, stored["submitted"])))
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"The label file {file} is damaged. Restore it, or move it out of that folder.") from error
