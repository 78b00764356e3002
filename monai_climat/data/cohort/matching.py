"""Finding the people of one table in another, by rows that agree far more than those of strangers would."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import binom

from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.tables.cells import NUMBER, as_text, each, fold_case, to_numbers

# An agreement counts if strangers would reach it with a chance below this.
SIGNIFICANCE = 1e-5
# A trait that strangers share more often than this, such as sex, is no evidence: a table may be sorted by it.
MAX_TRAIT_CHANCE = 0.1
# Where ids name the same people, at least this share of one table's rows under those ids recurs in the other.
MIN_AGREEMENT = 0.8


def comparable(cohort: Cohort) -> pd.DataFrame:
    """The cohort's rows as text that does not depend on how the table was saved. Blank cells are empty."""
    visits = cohort.visits.assign(time=cohort.visits["time"].round(2))
    cells = {name: each(visits[name], _comparable_cell, missing="") for name in ["side", "time", *cohort.columns]}
    # Spreadsheets drop leading zeros.
    subjects = each(visits["subject"], lambda text: fold_case(text).lstrip("0") or "0")
    return pd.DataFrame({"subject": subjects, **cells})


def matching_people(known: pd.DataFrame, new: pd.DataFrame, model_columns: Sequence[str]) -> set[str]:
    """The subjects of `new` who also occur in `known`. Both tables come from `comparable`.

    Rows are compared on all the columns that both tables fill, and again on the `model_columns` alone.
    """
    shared = [name for name in known if name != "subject" and name in new and (new[name] != "").any()]
    read = [name for name in shared if name in ("side", "time", *model_columns)]
    people: set[str] = set()
    if known.empty or set(shared) <= {"side", "time"}:
        return people
    for columns in {tuple(shared), tuple(read)}:
        people |= _by_rare_rows(known, new, list(columns))
        if not set(columns) <= {"side", "time"}:
            people |= _by_id(known, new, list(columns), max_chance=1.0)

    # Other visits of the same people share only what never changes.
    traits = [name for name in shared if name != "time" and (_is_constant(known, name) or _is_constant(new, name))]
    if traits:
        people |= _by_id(known, new, traits, max_chance=MAX_TRAIT_CHANCE)
    if "age" in shared:
        people |= _by_id(_age_at_entry(known), _age_at_entry(new), ["age"], max_chance=MAX_TRAIT_CHANCE)
    return people


def _by_id(known: pd.DataFrame, new: pd.DataFrame, columns: list[str], *, max_chance: float) -> set[str]:
    """The people whose cells agree with those under their id, if far more do so than with the ids shuffled."""
    known = _keyed(known, columns)
    new = _keyed(new[new["subject"].isin(known["subject"])], columns)
    if new.empty:
        return set()
    agrees = pd.MultiIndex.from_frame(new).isin(pd.MultiIndex.from_frame(known))
    if agrees.sum() < MIN_AGREEMENT * min(len(new), known["subject"].isin(new["subject"]).sum()):
        return set()
    chance = new["key"].map(known["key"].value_counts()).fillna(0) / known["subject"].nunique()
    people = new.assign(agrees=agrees, chance=chance).groupby("subject")[["agrees", "chance"]].mean()
    expected = people["chance"].mean()
    if expected > max_chance or binom.sf(int(people["agrees"].sum()) - 1, len(people), expected) > SIGNIFICANCE:
        return set()
    return set(people.index[people["agrees"] > 0])


def _by_rare_rows(known: pd.DataFrame, new: pd.DataFrame, columns: list[str]) -> set[str]:
    """The people who repeat rows that only one known person has, under that person's id or any other."""
    known_rows = _keyed(known, columns)
    new_rows = _keyed(new, columns).drop_duplicates("key", keep=False)
    owners = known_rows.groupby("key")["subject"].transform("size")
    matches = known_rows[owners == 1].join(new_rows.set_index("key")["subject"].rename("other"), on="key", how="inner")
    if matches.empty:
        return set()
    bits = _shared_bits(known, matches, columns)

    # Columns that repeat each other inflate the bits. Scale them so that no two known people seem to be one.
    known_count = known["subject"].nunique()
    twins = known_rows[owners == 2]
    twins = twins.assign(other=twins.groupby("key")["subject"].transform("last")).drop_duplicates("key")
    bits_by_chance = 2 * np.log2(known_count + 1)
    bits *= bits_by_chance / max([bits_by_chance, *_shared_bits(known, twins, columns)])

    chance = np.exp2(-bits)
    same_id = chance[chance.index.get_level_values("subject") == chance.index.get_level_values("other")]
    shared_ids = len(set(new["subject"]) & set(known["subject"]))
    return _beyond_chance(chance * known_count, new["subject"].nunique()) | _beyond_chance(same_id, shared_ids)


def _shared_bits(known: pd.DataFrame, matches: pd.DataFrame, columns: list[str]) -> pd.Series:
    """For each pair of `subject` and `other`, the sum of -log2(chance) over the distinct values in their matches."""
    bits = pd.Series(0.0, index=matches.index)
    people = known["subject"].nunique()
    for name in columns:
        owners = known[["subject", name]].drop_duplicates()[name].value_counts()
        # Good and Turing's estimate: a value seen once is rarer than 1 in n if few values are seen twice.
        single = min(1.0, 2 * ((owners == 2).sum() + 1) / max((owners == 1).sum(), 1))
        chance = owners.astype(float).mask(owners == 1, single) / people
        cells = known.loc[matches.index, name]
        counted = (cells != "") & ~matches[["subject", "other"]].assign(cell=cells).duplicated()
        bits -= np.log2(cells.map(chance).astype(float)).where(counted, 0.0)
    return bits.groupby([matches["subject"], matches["other"]]).sum()


def _beyond_chance(chances: pd.Series, people: int) -> set[str]:
    """The least likely set of best matches among so many people, if it is too unlikely to be a coincidence."""
    best = chances.groupby("other").min().sort_values().clip(1e-300, 1.0)
    count = np.arange(1, len(best) + 1)
    log_chance = np.where(count > people * best, binom.logpmf(count, people, best), 0.0)
    if best.empty or log_chance.min() > np.log(SIGNIFICANCE):
        return set()
    certain = best.index[people * best < SIGNIFICANCE]
    return {*certain, *best.index[: log_chance.argmin() + 1]}


def _keyed(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Each person's distinct rows, as the columns `subject` and `key`."""
    keys = pd.util.hash_pandas_object(table[columns], index=False)
    return table[["subject"]].assign(key=keys).drop_duplicates()


def _is_constant(table: pd.DataFrame, name: str) -> bool:
    cells = table[table.duplicated("subject", keep=False)].groupby("subject")[name]
    return bool((cells.nunique() == 1).mean() >= 0.95)


def _age_at_entry(table: pd.DataFrame) -> pd.DataFrame:
    years = np.floor(to_numbers(table["age"]) - to_numbers(table["time"]) + 0.25)
    return table[["subject"]].assign(age=years).dropna()


def _comparable_cell(value: object) -> str:
    text = as_text(value)
    return f"{float(text) + 0.0:.6g}" if NUMBER.fullmatch(text) else fold_case(text)
