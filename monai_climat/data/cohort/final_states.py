"""Final states, such as death or a replaced joint, which last for good and end a person's grades."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem, as_argument
from monai_climat.data.tables.cells import code_and_words, each, label, usual_spellings

# Each of these is one state, whichever of its names a row uses.
SYNONYMS = (("dead", "death", "died", "deceased"), ("tkr", "tka"), ("thr", "tha"), ("transplant", "transplanted"))

_OPERATION = re.compile(
    r"tjr|ukr|replaced|((total|partial|knee|hip|joint|liver|kidney|lung|heart)[ _-]){0,2}"
    r"(replacement|arthroplasty|prosthesis|transplant(ation)?)"
)
# A grade is suggested as a final state if an ordinary one would end so many records less often than this.
_CHANCE = 0.001


def is_final(name: str, named: Collection[str] = ()) -> bool:
    """Whether a grade is a final state.

    Args:
        name: the grade, in the form that `cells.label` gives.
        named: the user's own final states, in the same form. A code with a label matches by either part.

    Example:
        >>> is_final("deceased"), is_final("5: dead"), is_final("dialysis"), is_final("dialysis", ["dialysis"])
        (True, True, False, True)
    """
    words = code_and_words(name)[1]
    is_recognised = any(words in names for names in SYNONYMS) or bool(_OPERATION.fullmatch(words))
    return is_recognised or not names_of(name).isdisjoint(named)


def names_of(grade: str) -> set[str]:
    """The ways to name a grade in a setting: `5: relapse` is also `5` and `relapse`."""
    code, words = code_and_words(grade)
    return {grade, words or grade, grade if np.isnan(code) else f"{code:g}"}


def final_order(name: str) -> tuple[bool, str]:
    """A key that sorts final states by name, with death last."""
    return code_and_words(name)[1] in SYNONYMS[0], name


def merged_synonyms(cells: pd.Series) -> dict[str, str]:
    """Where a column has several names for one final state, the name that the others are merged into."""
    spellings = usual_spellings(cells)
    merge = {}
    for names in SYNONYMS:
        used = [name for name in names if name in spellings]
        for name in used[1:]:
            merge[name] = spellings[used[0]]
    return merge


def carry_forward(grades: np.ndarray, series_ids: np.ndarray, first_final: int) -> np.ndarray:
    """Give every row after a series' first final state that state. Classes from `first_final` on are final."""
    final = pd.Series(grades).where(grades >= first_final).groupby(series_ids)
    reached = final.ffill().notna()
    return np.where(reached, final.transform("first").fillna(-1), grades).astype(np.int64)


def suggest_final_states(cohort: Cohort, target: str, named: Collection[str]) -> list[Problem]:
    """A warning for each grade that no row ever follows, although rows with other grades are often followed."""
    rows = pd.DataFrame({"grade": each(cohort.visits[target], label), "series": cohort.series_ids})
    rows["followed"] = rows["series"].duplicated(keep="last")
    problems = []
    counts = rows.groupby("grade")["followed"].agg(["size", "sum"])
    for name, size in counts["size"][counts["sum"] == 0].items():
        # A grade is only reached late, so it is compared with the other grades at later visits.
        others = rows["followed"][rows["series"].duplicated() & rows["grade"].notna() & (rows["grade"] != name)]
        if not is_final(name, named) and (1 - others.mean()) ** size < _CHANCE:
            spelling = usual_spellings(cohort.visits[target])[name]
            message = f"this grade is the last row of all {size:,} records that reach it, as a final state would be."
            remedy = f"If it lasts for good and ends follow-up, add --final_grades {as_argument([spelling])}."
            problems.append(Problem(cohort.name, None, target, spelling, message, remedy, fatal=False))
    return problems
