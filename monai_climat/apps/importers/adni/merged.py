"""ADNIMERGE and TADPOLE: one wide table with a row for each visit."""

from pathlib import Path

import pandas as pd

from monai_climat.apps.importers.adni.columns import (
    CATEGORIES,
    NUMBERS,
    VARIABLES,
    categories,
    diagnoses,
    numbers,
    read_adni_table,
)
from monai_climat.apps.importers.adni.visits import KEY, merge_rows, visit_rows
from monai_climat.data.imported import Ledger
from monai_climat.data.tables.cells import label

SAME_VISIT_DAYS = 180


def read_merged(path: Path, ledger: Ledger) -> pd.DataFrame:
    """The visits. `DX_bl` and the other `_bl` columns are never read."""
    wanted = ["site", "age", *VARIABLES]
    table = read_adni_table(path, ["viscode", "examdate", "dx"], wanted, ledger)
    absent = [f"{path.name} {name.upper()}" for name in wanted if name not in table]
    ledger.drop("columns", absent, "not in the table, so left blank")
    rows = visit_rows(table, "viscode").assign(
        site=table.convert("site", label, dtype=object).fillna(table.cells["ptid"].str[:3].map(label)),
        diagnosis=diagnoses(table, "dx", ledger),
        baseline_age=numbers(table, "age"),
        **{name: categories(table, name) for name in CATEGORIES},
        **{name: numbers(table, name) for name in NUMBERS},
    )
    # A stray `y1` may count from a later phase's start. Far from `m12`, it is a visit of its own, placed by its date.
    regular_day = rows["day"].mask(rows["secondary"]).groupby([rows[name] for name in KEY]).transform("min")
    apart = rows["secondary"] & (rows["month"].isna() | ((rows["day"] - regular_day).abs() > SAME_VISIT_DAYS))
    rows["visit"] = rows["visit"].mask(apart, rows["code"] + " " + rows["day"].map(str))
    rows["month"] = rows["month"].mask(apart)
    return merge_rows(rows, KEY, ledger)
