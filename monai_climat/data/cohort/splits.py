"""Splits and folds that never separate a person's rows, and do not depend on the order of the rows."""

from collections.abc import Collection, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from monai_climat.data.cohort.columns import name_targets
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem, at_rows, raise_problems
from monai_climat.data.tables.cells import as_text, each, fold_case, label
from monai_climat.errors import UserError

TEST_FRACTION = 0.2
VAL_FRACTION = 0.15

Sites: TypeAlias = str | int | Sequence[str | int]


def assign_splits(
    cohort: Cohort | pd.DataFrame,
    strata: np.ndarray | Sequence[str] | None,
    *,
    seed: int,
    test_site: Sites | None = None,
    val_fraction: float = VAL_FRACTION,
    test_fraction: float = TEST_FRACTION,
) -> np.ndarray:
    """Give each row "train", "val" or "test".

    A `split` column wins over the settings; `overridden_settings` says which it sets aside. Draws are stratified by
    each person's first visit, so later visits never move anyone.

    Args:
        cohort: a cohort, or a frame with `subject` and optionally `split`, `site` and `time`.
        strata: the names of the target columns, or integers or booleans of shape [rows] or [rows, columns].
        seed: the seed of the draws.
        test_site: one site or several. Everyone ever seen there is tested.
        val_fraction: the share of the people drawn from "train", unless some are marked "val".
        test_fraction: the share of the people drawn for testing, unless there is a `test_site`.

    Example:
        >>> people = pd.DataFrame({"subject": list("abcde"), "site": list("AABBB")})
        >>> assign_splits(people, None, seed=0, test_site="A", val_fraction=0).tolist()
        ['test', 'test', 'train', 'train', 'train']
    """
    cohort = _as_cohort(cohort)
    if min(val_fraction, test_fraction) < 0 or val_fraction + test_fraction >= 1:
        raise UserError(f"val_fraction {val_fraction} and test_fraction {test_fraction} must leave a part to train on.")
    raise_problems(check_splits(cohort))
    visits = cohort.visits
    person, count = _people(visits["subject"])
    first = visits["time"] == visits.groupby(person)["time"].transform("min")
    keys = _per_person(person[first], _as_strata(cohort, strata)[first])

    split = np.full(count, "train", dtype="<U5")
    rng = np.random.default_rng(seed)
    if (visits["split"] != "").any():
        split[person] = visits["split"].to_numpy(object)
    elif test_site is not None:
        split[person[_at_sites(cohort, test_site)]] = "test"
    else:
        split[_draw(np.arange(count), keys, test_fraction, rng)] = "test"
        val_fraction /= 1 - test_fraction
    if "val" not in split:
        split[_draw(np.flatnonzero(split == "train"), keys, val_fraction, rng)] = "val"
    if "train" not in split:
        raise UserError(
            f"{cohort.name}: none of its {count} people is left to train on. Add people or change the split."
        )
    return split[person]


def overridden_settings(
    cohort: Cohort | pd.DataFrame,
    *,
    test_site: Sites | None = None,
    val_fraction: float = VAL_FRACTION,
    test_fraction: float = TEST_FRACTION,
) -> list[Problem]:
    """A warning for each of these settings of `assign_splits` that is not at its default, yet has no effect."""
    cohort = _as_cohort(cohort)
    given = set(cohort.visits["split"].dropna()) - {""}
    is_overridden = {
        "test_site": test_site is not None and bool(given),
        "test_fraction": test_fraction != TEST_FRACTION and (bool(given) or test_site is not None),
        "val_fraction": val_fraction != VAL_FRACTION and "val" in given,
    }
    winner = "the column 'split'" if given else "test_site"
    remedy = f"Remove {winner} to use it."
    return [
        Problem(cohort.name, message=f"{name} is not used, because {winner} wins.", remedy=remedy, fatal=False)
        for name, overridden in is_overridden.items()
        if overridden
    ]


def assign_folds(subjects: Collection[str], strata: np.ndarray, folds: int, *, seed: int) -> np.ndarray:
    """Give each row a fold from 0 to `folds` - 1, keeping each person's rows together.

    Args:
        subjects: each row's person.
        strata: each row's stratum. People are stratified by their highest.
        folds: the number of folds.
        seed: the seed of the draw.
    """
    person, count = _people(subjects)
    if not 1 <= folds <= count:
        raise UserError(f"{count} people cannot make {folds} folds. Give from 1 to {count} folds.")
    order = _shuffle_within_strata(_per_person(person, strata), np.random.default_rng(seed))
    return (np.argsort(order) % folds)[person]


def check_splits(cohort: Cohort) -> list[Problem]:
    """A `split` column must be filled in every row or none, and keep each person in one split."""
    visits = cohort.visits[["subject", "split", "row"]].dropna().sort_values("row")
    given = visits[visits["split"] != ""]
    if given.empty:
        return []
    remedy = "Fill in every row, or remove the column to split automatically."
    problems = at_rows(cohort.name, visits[visits["split"] == ""], "split", "the cell is blank.", remedy)
    places = given.drop_duplicates(["subject", "split"])
    first = places.groupby("subject").transform("first")
    moved = places.join(first.add_prefix("first_"))[places["row"] != first["row"]]
    for subject, split, row, first_split, first_row in moved.to_numpy():
        message = f"subject {subject!r} is in two splits: {first_split} in row {first_row}, and {split} here."
        problems.append(Problem(cohort.name, row, "split", split, message, "Put all rows of a person in one split."))
    return problems


def _as_cohort(cohort: Cohort | pd.DataFrame) -> Cohort:
    return Cohort.of_rows("the table", cohort) if isinstance(cohort, pd.DataFrame) else cohort


def _people(subjects: Collection[str]) -> tuple[np.ndarray, int]:
    """The number of each row's person, in the order of the ids, and how many people there are."""
    person, names = pd.factorize(each(subjects, lambda subject: fold_case(as_text(subject))), sort=True)
    return person, len(names)


def _as_strata(cohort: Cohort, strata: np.ndarray | Sequence[str] | None) -> np.ndarray:
    if strata is None:
        return np.zeros(len(cohort), dtype=np.int64)
    if isinstance(strata, np.ndarray) or not all(isinstance(name, str) for name in strata):
        return np.asarray(strata)
    columns = [each(cohort.visits[name], label) for name in name_targets(cohort, strata)]
    return np.stack([pd.factorize(column, sort=True)[0] for column in columns], axis=1)


def _per_person(person: np.ndarray, strata: np.ndarray) -> np.ndarray:
    return pd.DataFrame(strata).groupby(person).max().to_numpy()


def _shuffle_within_strata(keys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An order of people in which like stands beside like. Of several findings, the rarest sorts first."""
    if keys.dtype == bool:
        keys = keys[:, np.argsort(keys.sum(axis=0), kind="stable")]
    return np.lexsort([rng.permutation(len(keys)), *keys.T[::-1]])


def _draw(people: np.ndarray, keys: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Take people at even steps through their strata, which gives each stratum its share to within one person."""
    if not fraction or not len(people):
        return people[:0]
    count = max(1, round(fraction * len(people)))
    order = _shuffle_within_strata(keys[people], rng)
    steps = (np.arange(count) + rng.random()) * len(people) / count
    return people[order[steps.astype(int)]]


def _at_sites(cohort: Cohort, sites: Sites) -> np.ndarray:
    found = each(cohort.visits["site"], label, missing="")
    wanted = [as_text(site) for site in (sites if isinstance(sites, list | tuple) else [sites])]
    for site in wanted:
        if not site or label(site) not in found:
            known = ", ".join(sorted(set(cohort.visits["site"]) - {""}))
            remedy = f"Choose from: {known}." if known else "Add a column 'site', or leave test_site unset."
            raise UserError(f"{cohort.name} has no visit at the test site '{site}'. {remedy}")
    return np.isin(found, [label(site) for site in wanted])
