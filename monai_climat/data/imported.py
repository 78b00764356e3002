"""What an importer returns: the table, and an account of everything that was left out of it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd


@dataclass
class Imported:
    """The result of `importer(source, output_dir, **options)`.

    Attributes:
        table: the cohort table. Paths in `image` are absolute, or relative to the output folder.
        dropped: the columns `item` and `reason`, a row for each thing left out.
        flow: counts in the order in which they are printed, such as {"readings found": 12, "visits kept": 10}.
        name: the table's file name.
    """

    table: pd.DataFrame
    dropped: pd.DataFrame
    flow: dict[str, int]
    name: str = "visits.csv"


@dataclass
class Ledger:
    """Collects the counts and the dropped items while an importer works, so that the two always agree.

    Example:
        >>> ledger = Ledger()
        >>> ledger.count("scans found", 3)
        >>> ledger.drop("scans", ["I1", "I2"], "not FDG")
        >>> ledger.flow
        {'scans found': 3, 'scans dropped: not FDG': 2}
    """

    flow: Counter[str] = field(default_factory=Counter)
    dropped: list[tuple[str, str]] = field(default_factory=list)

    def count(self, label: str, number: int) -> None:
        """Add to one of the printed counts."""
        self.flow[label] += int(number)

    def drop(self, things: str, items: Iterable[str], reason: str, *, detail: str = "") -> None:
        """Record items that were left out. The flow counts them by `reason`; `detail` is only for their rows."""
        rows = [(item, f"{reason}: {detail}" if detail else reason) for item in items]
        if rows:
            self.dropped += rows
            self.count(f"{things} dropped: {reason}", len(rows))

    def close(self, table: pd.DataFrame, *, name: str = "visits.csv") -> Imported:
        """The importer's result: this table, to be saved under `name`, with all that was recorded."""
        return Imported(table, pd.DataFrame(self.dropped, columns=["item", "reason"]), dict(self.flow), name)
