"""Recognising the people that a model was trained on, from a record that holds none of their ids."""

import hashlib
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.tables.cells import NUMBER, each, fold, to_numbers

VISIT_BITS = 26
TRAIT_BITS = 4
PERMUTATIONS = 100
DEVIATIONS = 5.0

_TIME, _BIRTH = " time", " birth"  # No column's name starts with a space.
_HEX, _LETTERS = "0123456789abcdef", "bcdfghjkmnpqvwxz"  # Without digits or vowels, no id or word appears by chance.


@dataclass(frozen=True)
class Digests:
    """A set of digests of an id together with these columns, each reduced to one of `size` values."""

    columns: list[str]
    size: int
    values: np.ndarray

    @classmethod
    def of(cls, columns: list[str], keys: np.ndarray, *, bits: int) -> "Digests":
        """A set that any other key matches with a chance of about 2 ** -bits."""
        size = min(max(len(np.unique(keys)), 1) << bits, 2**63)
        return cls(columns, size, np.unique(keys % np.uint64(size)))

    def holds(self, keys: np.ndarray) -> np.ndarray:
        return np.isin(keys % np.uint64(self.size), self.values)

    def to_dict(self) -> dict[str, Any]:
        steps = np.diff(self.values, prepend=np.uint64(0)).astype("<u8")
        packed = zlib.compress(steps.view(np.uint8).reshape(-1, 8).T.tobytes())
        text = packed.hex().translate(str.maketrans(_HEX, _LETTERS))
        return {"columns": self.columns, "size": f"{self.size:x}".translate(str.maketrans(_HEX, _LETTERS)), "set": text}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Digests":
        size, text = (saved[key].translate(str.maketrans(_LETTERS, _HEX)) for key in ("size", "set"))
        planes = np.frombuffer(zlib.decompress(bytes.fromhex(text)), np.uint8).reshape(8, -1)
        return cls(saved["columns"], int(size, 16), np.cumsum(planes.T.copy().view("<u8").ravel(), dtype=np.uint64))


@dataclass(frozen=True)
class PeopleRecord:
    """Three kinds of evidence that a table holds people who were seen in training.

    - `images`: digests of the images alone. One repeated image is proof, under any id.
    - `visits`: digests of an id with a visit's values, kept only where those hold at least 26 bits of information.
      One repeated visit is proof. The digests are cut to one false match in 2 ** 26, so trying out all values finds
      matches for any id, whether it was in the cohort or not.
    - `traits`: digests of an id with whatever else is known (a visit's few values, the person's constant columns, or
      their age at time 0), cut so that a stranger matches one time in five. They say little about any one person, but
      a table whose people match far more often than with their ids shuffled is the same cohort.
    """

    images: Digests
    visits: list[Digests]
    traits: list[Digests]

    @classmethod
    def fit(
        cls, cohort: Cohort, *, columns: Sequence[str] | None = None, images: Collection[Any] | None = None
    ) -> "PeopleRecord":
        """Record the people of a cohort.

        Args:
            cohort: the visits used for training or calibration.
            columns: the columns that the model reads, which a later table will hold even if it lacks the others.
            images: a digest (text or bytes) of each visit's image; None or "" where there is none.
        """
        used = cohort.columns if columns is None else [column for column in cohort.columns if column in columns]
        cells = _cells(cohort, cohort.columns)
        ids = _ids(cohort)
        person = pd.factorize(ids)[0]
        repeated = np.bincount(person)[person] > 1
        constant = (cells[repeated].groupby(person[repeated]).nunique() == 1).mean() >= 0.95
        visits, traits = [], {}
        for names in dict.fromkeys([tuple(sorted(used)), tuple(sorted(cohort.columns))]):
            view = [*names, _TIME]
            keys = _keys(ids, cells[view])
            rich = _information(cells[view], person) >= VISIT_BITS
            visits.append(Digests.of(view, keys[rich], bits=VISIT_BITS))
            for chosen in (view, [name for name in names if constant[name]], [_BIRTH] * ("age" in names)):
                if chosen and _information(cells[chosen], person).mean() >= (0 if chosen is view else TRAIT_BITS):
                    traits[tuple(chosen)] = Digests.of(chosen, _keys(ids, cells[chosen]), bits=2)
        pictures = _image_keys(cohort, images)
        return cls(Digests.of([], pictures[pictures != 0], bits=40), visits, list(traits.values()))

    def overlap(self, cohort: Cohort, *, images: Collection[Any] | None = None) -> list[str]:
        """The subjects of this cohort that were seen in training; empty if there is no evidence of any.

        Where only the traits show an overlap, the list also holds some people who match by chance.
        """
        recorded = {name for digests in (*self.visits, *self.traits) for name in digests.columns}
        cells, ids = _cells(cohort, [column for column in cohort.columns if column in recorded]), _ids(cohort)
        pictures = _image_keys(cohort, images)
        seen = self.images.holds(pictures) & (pictures != 0)
        for digests in self.visits:
            if set(digests.columns) <= set(cells):
                seen |= digests.holds(_keys(ids, cells[digests.columns]))
        for digests in self.traits:
            if not seen.any() and set(digests.columns) <= set(cells):
                seen = _beyond_chance(digests, ids, cells[digests.columns])
        return sorted(set(cohort.visits["subject"][seen]))

    def to_dict(self) -> dict[str, Any]:
        lists = {name: [digests.to_dict() for digests in getattr(self, name)] for name in ("visits", "traits")}
        return {"images": self.images.to_dict(), **lists}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "PeopleRecord":
        visits, traits = ([Digests.from_dict(item) for item in saved[name]] for name in ("visits", "traits"))
        return cls(Digests.from_dict(saved["images"]), visits, traits)


def _beyond_chance(digests: Digests, ids: np.ndarray, cells: pd.DataFrame) -> np.ndarray:
    """The rows that match, if people match far more often than they do with their ids shuffled; else none."""
    person, people = pd.factorize(ids)
    content = _mix(cells.to_numpy().sum(axis=1, dtype=np.uint64))
    weight = 1 / np.bincount(person)[person]
    rng = np.random.default_rng(0)
    chance = [weight @ digests.holds(_mix(rng.permutation(people)[person] ^ content)) for _ in range(PERMUTATIONS)]
    matches = digests.holds(_keys(ids, cells))
    return matches & (weight @ matches > np.mean(chance) + DEVIATIONS * max(float(np.std(chance)), 0.25))


def _digest(text: str | bytes) -> int:
    data = text if isinstance(text, bytes) else text.encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little")


def _column_digests(name: str, column: Collection[str]) -> np.ndarray:
    """A digest of each cell that does not depend on how the table was saved; 0 for a blank."""

    def digest(text: str) -> int:
        return _digest(f"{name}={f'{float(text) + 0.0:.6g}' if NUMBER.fullmatch(text) else fold(text)}")

    return each(column, digest, missing=0, dtype=np.uint64)


def _cells(cohort: Cohort, columns: list[str]) -> pd.DataFrame:
    visits = cohort.visits
    text = {column: visits[column].astype("str") for column in columns}
    text[_TIME] = visits["time"].round(2).astype("str")
    if "age" in columns:
        text[_BIRTH] = np.floor(to_numbers(text["age"]) - visits["time"] + 0.25).astype("str")
    return pd.DataFrame({name: _column_digests(name, column) for name, column in text.items()})


def _ids(cohort: Cohort) -> np.ndarray:
    """Leading zeros are left out here, since a spreadsheet drops them and an id alone proves nothing."""
    return each(cohort.visits["subject"], lambda text: _digest(fold(text).lstrip("0")), missing=0, dtype=np.uint64)


def _image_keys(cohort: Cohort, images: Collection[Any] | None) -> np.ndarray:
    digests = [None] * len(cohort) if images is None else images
    return each(digests, lambda digest: _digest(digest) if digest else 0, missing=0, dtype=np.uint64)


def _keys(ids: np.ndarray, cells: pd.DataFrame) -> np.ndarray:
    return _mix(ids ^ _mix(cells.to_numpy().sum(axis=1, dtype=np.uint64)))


def _mix(keys: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64: every bit of the result depends on every bit of the key."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _information(cells: pd.DataFrame, person: np.ndarray) -> np.ndarray:
    """For each row, the sum over its filled cells of -log2(the chance that a stranger has that value).

    That chance is the share of rows with the value or, if it is one person's alone, the chance that two people agree.
    """
    bits = np.zeros(len(cells))
    for name in cells:
        codes = pd.factorize(cells[name])[0]
        owners = np.bincount(np.unique(codes * len(cells) + person) // len(cells))
        agreeing = ((owners * (owners - 1)).sum() + 2) / owners.sum() ** 2
        share = np.bincount(codes)[codes] / len(cells)
        bits -= np.log2(np.where(owners[codes] == 1, np.minimum(share, agreeing), share)) * (
            cells[name].to_numpy() != 0
        )
    return bits
