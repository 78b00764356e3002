"""How each knee's follow-up ended: with a replacement, which is never guessed from a blank, or at the last contact."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.apps.importers.oai.cells import one_of, parse_number
from monai_climat.apps.importers.oai.clinical import VARIABLES
from monai_climat.apps.importers.oai.readings import GRADES
from monai_climat.apps.importers.oai.tables import KNEE, VISIT, months_of, read_person_table
from monai_climat.data.imported import Ledger

CONFIRMED = 3
PARTIAL = 2
DAYS_A_MONTH = 365.25 / 12
LEEWAY_MONTHS = 6  # How far from its scheduled month a visit may have been held.
LAST_CONTACT = "v99rntcnt"


def read_outcomes(path: Path | None) -> pd.DataFrame:
    """A row for each knee: subject, side, what Outcomes99 says of a replacement, and `last_contact` in months."""
    parsers = {
        "rpcf": parse_number,
        "days": parse_number,
        "blrp": one_of([0, 1]),
        "tlpr": parse_number,
        "vsaf": _contact_month,
    }
    if path is None:
        numbers = [*parsers, "last_contact"]
        return pd.DataFrame(columns=[*KNEE, *numbers]).astype(dict.fromkeys(numbers, float))
    names = {side: {part: f"v99e{side.lower()}k{part}" for part in parsers} for side in "LR"}
    columns = [LAST_CONTACT, *names["L"].values(), *names["R"].values()]
    table = read_person_table(path, required=[names[side]["rpcf"] for side in "LR"], optional=columns)
    people = pd.DataFrame({"subject": table.cells["id"], "last_contact": table.convert(LAST_CONTACT, _contact_month)})
    sides = [
        people.assign(side=side, **{part: table.convert(column, parsers[part]) for part, column in names[side].items()})
        for side in "LR"
    ]
    return pd.concat(sides, ignore_index=True)


def last_contacts(visits: pd.DataFrame, answers: pd.DataFrame, outcomes: pd.DataFrame) -> pd.Series:
    """By subject, the month of the latest reading, questionnaire with an answer, or contact in Outcomes99."""
    answered = answers.dropna(subset=VARIABLES, how="all")
    stated = outcomes.rename(columns={"last_contact": "months"})
    contacts = pd.concat([part[["subject", "months"]] for part in (visits, answered, stated)])
    return contacts.groupby("subject")["months"].max()


def find_replacements(
    visits: pd.DataFrame, readings: pd.DataFrame, outcomes: pd.DataFrame, last_month: float, ledger: Ledger
) -> pd.DataFrame:
    """Subject, side and months of each replacement.

    One after `last_month`, the download's latest contact, is left out. Nobody is known to have kept their knee for that
    long, so it would raise the risks.
    """
    on_film = readings.loc[readings["prosthetic"], VISIT]
    knees = pd.concat([on_film, _reported(outcomes, visits, ledger)]).groupby(KNEE, as_index=False)["months"].min()
    ledger.count("replaced knees found", len(knees))

    def without(rows: pd.Series, reason: str) -> pd.DataFrame:
        ledger.drop("replaced knees", _names(knees[rows]), reason)
        return knees[~rows]

    knees = without(~knees["subject"].isin(readings["subject"]), "this person has no reading")
    knees = without(knees["months"].isna(), "neither DAYS nor VSAF says when")
    return without(knees["months"] > last_month, "after the last contact in the download")


def mark_replaced(visits: pd.DataFrame, replacements: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """Add `replaced`, with a row without grades for each month of readings from a knee's replacement on."""
    schedule = visits[["months"]].drop_duplicates()
    later = replacements.rename(columns={"months": "since"}).merge(schedule, how="cross").query("months >= since")
    visits = visits.merge(later, on=VISIT, how="outer")
    replaced = visits["since"].notna()
    graded = visits[GRADES].notna().any(axis="columns")
    ledger.drop("grades", visits["item"][replaced & graded], "the knee had been replaced by then")
    visits.loc[replaced, GRADES] = np.nan
    return visits[[*VISIT, *GRADES]].assign(replaced=replaced)


def censoring_rows(visits: pd.DataFrame, replacements: pd.DataFrame, last_contact: pd.Series) -> pd.DataFrame:
    """Subject, side and months of the last contact, for each knee that was not replaced and had no visit then."""
    knees = visits.groupby(KNEE, as_index=False)["months"].max()
    months = knees["subject"].map(last_contact)
    replaced = pd.MultiIndex.from_frame(knees[KNEE]).isin(pd.MultiIndex.from_frame(replacements[KNEE]))
    return knees.assign(months=months)[~replaced & (months > knees["months"])]


def _reported(knees: pd.DataFrame, visits: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """Subject, side and months of the replacements at baseline or confirmed later. Months are NaN if undated."""
    at_baseline = knees["blrp"] == 1
    confirmed = knees["rpcf"] == CONFIRMED
    doubted = knees["rpcf"].notna() & ~confirmed & ~at_baseline & knees[["days", "vsaf"]].notna().any(axis="columns")
    ledger.drop("reported replacements", _names(knees[doubted]), "not confirmed")
    if partial := (confirmed & (knees["tlpr"] == PARTIAL)).sum():
        ledger.count("partial replacements, which count as TKR", partial)

    # A visit near the operation may have been held before or after it. The next contact, VSAF, tells which.
    operation = knees["days"].clip(lower=0) / DAYS_A_MONTH
    held_late = (operation - knees["vsaf"]).between(0, LEEWAY_MONTHS)
    knees = knees.assign(since=operation.mask(held_late | operation.isna(), knees["vsaf"]))
    graded = knees.reset_index().merge(visits.dropna(subset="kl"), on=KNEE)
    held_early = (graded["months"] - graded["since"]).between(0, LEEWAY_MONTHS) & (graded["months"] < graded["vsaf"])
    after_visit = graded[held_early].groupby("index")["months"].max() + 1 / DAYS_A_MONTH
    months = after_visit.reindex(knees.index).fillna(knees["since"]).mask(at_baseline, 0)
    return knees.assign(months=months).loc[at_baseline | confirmed, VISIT]


def _contact_month(text: str) -> float:
    """The month of a contact such as `6: 48-month`, from its label or else its visit code."""
    code = one_of(range(21))(text)
    if np.isnan(code):
        return code
    labelled = re.search(r":\s*([0-9]{1,3})[ -]month", text, re.IGNORECASE)
    return int(labelled[1]) if labelled else months_of(int(code))


def _names(knees: pd.DataFrame) -> list[str]:
    return [f"{subject} {side}" for subject, side in knees[KNEE].to_numpy()]
