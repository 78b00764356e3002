"""From rows with visit codes and dates to one row for each visit, with its time and age."""

import re

import numpy as np
import pandas as pd

from monai_climat.apps.importers.adni.columns import days
from monai_climat.apps.importers.source_table import SourceTable
from monai_climat.data.cohort.times import DAYS_A_YEAR
from monai_climat.data.imported import Ledger
from monai_climat.data.tables.cells import label

KEY = ["subject", "visit"]
DATES = ["examdate", "visdate"]
SCREENING = ("sc", "scmri")
BOOKKEEPING = ["subject", "visit", "code", "month", "day", "item", "secondary", "time"]


def visit_rows(table: SourceTable, code_column: str) -> pd.DataFrame:
    """Where each row belongs: subject, `visit` (the same for `bl`, `m0` and `sc`), scheduled `month` and `day`.

    A `secondary` row, from screening or with a stray code, only fills the blanks of its visit's regular row.
    """
    code = table.convert(code_column, label, dtype=object).fillna("")
    month = code.map(_month).astype(float)
    rows = pd.DataFrame({"subject": table.cells["ptid"], "code": code, "month": month})
    return rows.assign(
        visit=code.where(month.isna(), month.map("m{:g}".format)),
        secondary=~code.map(lambda text: bool(re.fullmatch(r"bl|m(?!0+$)[0-9]+", text))).astype(bool),
        day=days(table, DATES[0]).fillna(days(table, DATES[1])),
        item=table.cells["ptid"] + " " + code + ", " + table.places(),
    )


def merge_rows(rows: pd.DataFrame, key: list[str], ledger: Ledger) -> pd.DataFrame:
    """One row for each `key`, whatever the order in the file: the regular row's values, then the earliest row's.

    A diagnosis on which equal rows disagree is left blank.
    """
    values = [column for column in rows if column not in BOOKKEEPING]
    rows = rows.sort_values([*key, "secondary", "day", "month", *values], ignore_index=True)
    repeated = rows.duplicated([*key, "secondary"])
    ledger.drop("rows", rows["item"][repeated], "a second row for one visit only fills the first one's blanks")
    ledger.count("screening and stray rows folded into their visit", (rows.duplicated(key) & ~repeated).sum())
    visits = rows.groupby(key, as_index=False).first()
    if "diagnosis" in rows:
        opinions = rows.groupby([*key, "secondary"])["diagnosis"].nunique()
        deciding = opinions[opinions > 0].groupby(key).first()  # The regular rows' if they have any.
        disputed = pd.MultiIndex.from_frame(visits[key]).isin(deciding.index[deciding > 1])
        ledger.drop("diagnoses", visits["item"][disputed], "rows for one visit disagree")
        visits["diagnosis"] = visits["diagnosis"].mask(disputed)
    return visits


def place_in_time(visits: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """Add `time`, in years since baseline by date or else by visit code, and `age` at the visit."""

    def of_person(values: pd.Series) -> pd.Series:
        return values.groupby(visits["subject"]).transform("first")

    visits = visits.sort_values(["subject", "month", "day"], ignore_index=True)
    scheduled = visits["month"] / 12
    start = of_person(visits["day"] - scheduled.fillna(0) * DAYS_A_YEAR)
    time = ((visits["day"] - start) / DAYS_A_YEAR).fillna(scheduled)
    blank = pd.Series(np.nan, visits.index)
    age_by_birth = (start - of_person(visits.get("born", blank))) / DAYS_A_YEAR
    first_age = of_person(visits.get("baseline_age", blank)).fillna(age_by_birth)
    visits = visits.assign(time=time.round(4) + 0.0, age=(first_age + time).round(2))
    ledger.drop("visits", visits["item"][time.isna()], "no date, and no visit code such as bl or m06")
    ledger.drop("visits", visits["item"][visits["time"] < 0], "dated before the baseline visit")
    return merge_rows(visits[visits["time"] >= 0], ["subject", "time"], ledger)


def _month(code: str) -> float:
    if code in ("bl", *SCREENING):
        return 0
    match = re.fullmatch(r"([my])([0-9]{1,3})", code)
    return int(match[2]) * (12 if match[1] == "y" else 1) if match else np.nan
