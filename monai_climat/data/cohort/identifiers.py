"""The columns that say whose row it is and where it belongs: subject, side, site and split."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from monai_climat.data.problems import Problem, at_rows
from monai_climat.data.tables.cells import TEXT, each, fold_case

SIDES = {"L": ("l", "left", "lt", "os"), "R": ("r", "right", "rt", "od")}
SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validate", "validation", "dev"),
    "test": ("test", "testing"),
}


def read_choice(
    table: pd.DataFrame, column: str, choices: Mapping[str, tuple[str, ...]], file: str
) -> tuple[pd.Series, list[Problem]]:
    """A column in its standard spellings: "" where blank or absent, NaN with a problem where it is no choice."""
    if column not in table:
        return pd.Series("", index=table.index, dtype=TEXT), []
    standard = {spelling: name for name, spellings in choices.items() for spelling in spellings}
    values = pd.Series(each(table[column], lambda text: standard.get(fold_case(text)), missing=""), table.index, TEXT)
    remedy = f"Write {' or '.join(choices)}."
    return values, at_rows(file, table[values.isna()], column, f"this is not a {column}.", remedy)


def one_spelling(column: pd.Series) -> pd.Series:
    """Give names that differ only in letter case or spacing their most frequent spelling."""
    counts = column.value_counts().to_dict()
    usual = {fold_case(text): text for text in sorted(counts, key=lambda text: (counts[text], text))}
    if len(usual) == len(counts):
        return column
    return pd.Series(each(column, lambda text: usual[fold_case(text)]), column.index, TEXT)


def read_subjects(table: pd.DataFrame, file: str) -> tuple[pd.Series, list[Problem]]:
    """Each row's person, NaN with a problem where the id is blank."""
    given = table["subject"]
    subjects = one_spelling(given)
    remedy = "Give every row its person's id, or remove the row."
    problems = at_rows(file, table[given.isna()], "subject", "the cell is blank.", remedy)

    respelled = table[given.notna() & (subjects != given)].drop_duplicates("subject")
    message = "this id also occurs with other capitals or spaces, and is taken as the same person."
    problems += at_rows(file, respelled, "subject", message, "If they are two people, give one a new id.", fatal=False)

    people = table.drop_duplicates("subject").dropna(subset="subject")
    rounded = people[people["subject"].str.fullmatch(r"\d(?:[.,]\d+)?[eE]\+\d+").to_numpy(bool)]
    remedy = "Export the ids again from their source, with the column formatted as text."
    problems += at_rows(file, rounded, "subject", "a spreadsheet has rounded this id.", remedy)

    # A spreadsheet turns 007 into 7, and pandas turns 7 into 7.0.
    bare = people["subject"].str.replace(r"^0+(?=\d)|(?<=\d)\.0$", "", regex=True)
    twins = people[np.asarray(bare != people["subject"]) & bare.isin(people["subject"])]
    message = "this id also occurs without its extra zeros, and the two are taken as different people."
    remedy = "If they are one person, write the id in one way."
    return subjects, problems + at_rows(file, twins, "subject", message, remedy, fatal=False)
