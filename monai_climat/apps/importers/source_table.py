"""One table of a download, whose cells are converted with the file, row and column in any complaint."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from monai_climat.data.tables.cells import each
from monai_climat.errors import UserError

COLUMNS_SHOWN = 15


@dataclass(frozen=True)
class SourceTable:
    """`cells` holds text or NaN under lower-case names, indexed by the row number that the user sees."""

    path: Path
    cells: pd.DataFrame

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def convert(self, column: str, parse: Callable[[str], object], *, dtype: DTypeLike = float) -> pd.Series:
        """Apply `parse`, which may raise `UserError`, to each filled cell. An absent column is all NaN."""
        if column not in self:
            return pd.Series(np.nan, self.cells.index, dtype)

        def located(text: str) -> object:
            try:
                return parse(text)
            except UserError as error:
                row = self.cells.index[self.cells[column] == text][0]
                raise UserError(f"{self.path}, row {row}, column {column.upper()}: {error}") from None

        return pd.Series(each(self.cells[column], located, missing=np.nan, dtype=dtype), self.cells.index, dtype)

    def places(self) -> pd.Series:
        """Each row as dropped.csv names it."""
        return pd.Series([f"{self.path.name} row {row}" for row in self.cells.index], self.cells.index, object)


def unknown_columns(path: Path, wanted: list[str], found: list[str]) -> UserError:
    """The error for a table without the wanted columns."""
    more = f" and {len(found) - COLUMNS_SHOWN} more" if len(found) > COLUMNS_SHOWN else ""
    return UserError(
        f"{path}: looked for the column(s) {', '.join(wanted).upper()}, but found "
        f"{', '.join(found[:COLUMNS_SHOWN]).upper()}{more}. Use the table as it was downloaded."
    )
