"""Site, sex and the variables that change from visit to visit."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from monai_climat.apps.importers.oai.cells import code_of, one_of, parse_number
from monai_climat.apps.importers.oai.tables import KNEE, VISIT, months_of, read_person_table
from monai_climat.data.imported import Ledger

HISTORY = ["injury", "surgery"]
VARIABLES = ["age", "bmi", "womac", *HISTORY]


def read_people(path: Path | None) -> pd.DataFrame:
    """Subject, site and sex, from Enrollees."""
    if path is None:
        return pd.DataFrame(columns=["subject", "site", "sex"])
    table = read_person_table(path, required=["v00site", "p02sex"], optional=[])
    site = table.convert("v00site", lambda text: code_of(text).upper(), dtype=object)
    sex = table.convert("p02sex", one_of([1, 2])).map({1: "M", 2: "F"})
    return pd.DataFrame({"subject": table.cells["id"], "site": site, "sex": sex})


def read_answers(files: dict[int, Path], imaged_months: Collection[int], ledger: Ledger) -> pd.DataFrame:
    """Subject, side, months and the variables as they were answered, at every contact with or without films."""
    if not files:
        return pd.DataFrame(columns=[*VISIT, *VARIABLES]).astype(dict.fromkeys(["months", *VARIABLES], float))
    return pd.concat(
        [
            _read_contact(code, path, ledger if months_of(code) in imaged_months else None)
            for code, path in files.items()
        ]
    )


def variables_at(visits: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """The variables for each row of `visits`, from what was known by then.

    Injury and surgery mean "ever": 1 from the first yes on, which may come from a contact without a film; 0 where the
    answers at baseline and at this visit are both no; otherwise blank. A blank age advances from the baseline's.
    """
    now = visits[VISIT].merge(answers, on=VISIT, how="left")
    baseline = visits[KNEE].merge(answers[answers["months"] == 0], on=KNEE, how="left")
    now["age"] = now["age"].fillna(baseline["age"] + now["months"] / 12)
    for name in HISTORY:
        first_yes = answers[answers[name] == 1].groupby(KNEE, as_index=False)["months"].min()
        ever = now["months"] >= visits[KNEE].merge(first_yes, on=KNEE, how="left")["months"]
        now[name] = now[name].where(baseline[name] == 0).mask(ever, 1)
    return now[VARIABLES].set_axis(visits.index)


def _columns(code: int, side: str) -> dict[str, str]:
    """At baseline OAI asks whether a knee was ever injured or operated on; later, whether since the last visit."""
    visit = f"v{code:02}"
    names = {"age": f"{visit}age", "womac": f"{visit}womts{side}"}
    if code == 0:
        return names | {"bmi": "p01bmi", "injury": f"p01inj{side}", "surgery": f"p01ksurg{side}"}
    return names | {"bmi": f"{visit}bmi", "injury": f"{visit}inj{side}12", "surgery": f"{visit}ksrg{side}12"}


def _read_contact(code: int, path: Path, ledger: Ledger | None) -> pd.DataFrame:
    """A contact without films, for which there is no `ledger`, need not have any of the columns."""
    columns = {side: _columns(code, side.lower()) for side in "LR"}
    wanted = sorted({column for side in "LR" for column in columns[side].values()})
    table = read_person_table(path, required=[], optional=wanted if ledger else ["id", *wanted])
    if ledger:
        absent = [f"{path.name} {column.upper()}" for column in wanted if column not in table]
        ledger.drop("columns", absent, "not in the table, so left blank")
    sides = []
    for side, names in columns.items():
        answers = pd.DataFrame({"subject": table.cells["id"], "side": side, "months": months_of(code)})
        for name, column in names.items():
            answers[name] = table.convert(column, one_of([0, 1]) if name in HISTORY else parse_number)
        sides.append(answers)
    return pd.concat(sides)
