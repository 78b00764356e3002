"""Working out a target's classes, from best to worst."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from monai_climat.data.cohort.final_states import final_order, is_final
from monai_climat.data.cohort.follow_up import STATUS
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem, as_argument, at_rows
from monai_climat.data.tables.cells import NUMBER, code_and_words, each, holds_numbers, label, usual_spellings

MAX_CLASSES = 32

# Each scale runs from best to worst; "|" joins other names for one step.
SCALES = (
    "cn|nl|nc|normal, smc, emci, mci, lmci, ad|dementia",
    "none|no|absent|normal|healthy, doubtful|questionable|trace, minimal|very mild, mild|slight, moderate, "
    "moderately severe, severe|marked, very severe|proliferative|end-stage|end stage",
    "none|normal|healthy, early, intermediate|moderate, advanced|late",
    "none, low, medium|moderate|intermediate, high, very high",
    "0, i, ia, ib, ii, iia, iib, iii, iiia, iiib, iiic, iv, v, vi",
    "no|n|false|absent|negative|normal|unchecked, yes|y|true|present|positive|abnormal|checked",
)
ACRONYM = re.compile(r"cn|nl|nc|smc|[el]?mci|ad|t[kh][ra]|tjr|ukr|[iv]+")

_RANKS = [{name: rank for rank, step in enumerate(scale.split(", ")) for name in step.split("|")} for scale in SCALES]
_NUMBERED = re.compile(r"([^\d<>=≤≥+.-]*)(\d+)(?: ?[-–] ?\d+)?([a-c]?)")
_CUSTOMARY_CODE = re.compile(r"7+|8+|9+[5-8]?")
_NO_ANSWER = re.compile(r"unknown|missing|refused|don'?t know|unreadable|ungradable|not (done|applicable|assessed)")


def order_grades(labels: Collection[str], final_grades: Collection[str] = ()) -> list[str] | None:
    """Sort grades from best to worst, or return None where their order is not evident.

    Numbers sort by value, and so do `2: mild`, `stage 2` and `3a`. Words sort by a known scale. Final states such as
    `tkr` come last.

    Args:
        labels: the grades, in the form that `cells.label` gives.
        final_grades: the user's own final states, in the same form.

    Example:
        >>> order_grades(["tkr", "10", "2"]), order_grades(["ad", "cn", "mci"]), order_grades(["wet", "dry"])
        (['2', '10', 'tkr'], ['cn', 'mci', 'ad'], None)
    """
    final = sorted((name for name in labels if is_final(name, final_grades)), key=final_order)
    names = [name for name in labels if name not in final]
    if len(names) == 1:
        return names + final
    codes = {name: code_and_words(name)[0] for name in names}
    if len({code for code in codes.values() if not np.isnan(code)}) == len(names):
        return sorted(names, key=codes.__getitem__) + final
    numbered = {name: match for name in names if (match := _NUMBERED.fullmatch(name))}
    if len(numbered) == len(names) and len({match[1] for match in numbered.values()}) == 1:
        return sorted(names, key=lambda name: (int(numbered[name][2]), name)) + final
    for rank in _RANKS:
        if len({rank[name] for name in names if name in rank}) == len(names):
            return sorted(names, key=rank.__getitem__) + final
    return None


def target_cells(cohort: Cohort, target: str, final_grades: Collection[str]) -> pd.Series:
    """A target's cells, with the final state in each row that was added for the end of follow-up."""
    cells = cohort.visits.reindex(columns=[target, STATUS]).astype(object)
    ended = each(cells[STATUS], lambda text: is_final(label(text), final_grades), missing=False, dtype=bool)
    return cells[target].mask(ended, cells[STATUS])


def fit_classes(
    cohort: Cohort, target: str, listed: list[str] | None, merge: Mapping[str, str], final_grades: Collection[str]
) -> tuple[list[str], list[Problem]]:
    """A target's classes from best to worst, and its problems. There are no classes if it cannot be a target.

    Args:
        cohort: the visits to learn the classes from.
        target: the column of grades.
        listed: the grades in order, if the user has listed them. Final states need not be among them.
        merge: new names for some grades.
        final_grades: the user's own final states, as labels.
    """
    cells = target_cells(cohort, target, final_grades)
    spellings = usual_spellings(cells)
    spellings.update({name: name.upper() for name in spellings if ACRONYM.fullmatch(name)})
    final = order_grades([name for name in spellings if is_final(name, final_grades)], final_grades) or []
    order = order_grades(spellings, final_grades)
    if order is None and holds_numbers(cells):  # The stray words are then reported row by row, as unknown grades.
        order = order_grades({*filter(NUMBER.fullmatch, spellings), *final}, final_grades) or None
    names = [*listed, *map(spellings.__getitem__, final)] if listed else [spellings[name] for name in order or []]
    unique: dict[str, str] = {}
    for name in names:
        merged = merge.get(label(name), name)
        unique.setdefault(label(merged), merged)
    classes = sorted(unique.values(), key=lambda name: is_final(label(name), final_grades))
    if listed is None and len(spellings) > MAX_CLASSES:
        message = f"with {len(spellings):,} different values this is no column of grades."
        remedy = "Cut it into a few ordered grades, or list them all in --classes."
    elif listed is None and order is None:
        message = f"the order of these grades is not known: {', '.join(sorted(spellings.values()))}."
        example = as_argument({target: ["BEST", "NEXT", "WORST"]})
        remedy = f"Correct any misspelt one, or list them all from best to worst in the form --classes {example}."
    elif len(classes) < 2 or not spellings:
        found = f"only the grade {classes[0]}" if spellings else "no grade"
        message = f"outside the test split there is {found}."
        remedy = "A model needs two or more grades to learn from."
    elif is_final(label(classes[0]), final_grades):
        message = "every grade is a final state, so there is nothing to forecast from."
        remedy = "Give the visits before a final state a grade too."
    else:
        ordinary = [name for name in order or [] if name not in final]
        return classes, [] if listed else _missing_value_codes(cohort, target, ordinary)
    return [], [Problem(cohort.name, column=target, message=message, remedy=remedy)]


def _missing_value_codes(cohort: Cohort, target: str, labels: list[str]) -> list[Problem]:
    """The rows whose grade looks like a code for a missing value, such as -9 or 99, or like a slip of the keyboard."""
    codes = {name: code_and_words(name) for name in labels}
    strays = _strays(sorted(code for code, _ in codes.values() if not np.isnan(code)))
    suspects = {name for name, (code, words) in codes.items() if code in strays or _NO_ANSWER.fullmatch(words)}
    rows = each(cohort.visits[target], lambda text: label(text) in suspects, missing=False, dtype=bool)
    message = "this looks like a code for a missing value: it is negative, far from the other grades, or named so."
    remedy = "If it stands for a missing grade, leave the cell blank. If it is a grade, list them all in --classes."
    return at_rows(cohort.name, cohort.visits[rows], target, message, remedy)


def _strays(codes: list[float]) -> set[float]:
    """Those of the sorted codes that do not belong to the scale that the others form."""
    negative = {code for code in codes if code < 0}
    if len(negative) > 1 and len(set(np.diff(codes))) == 1:  # An even scale such as -2 to 2.
        return set()
    scale = [code for code in codes if code >= 0]
    for position in range(1, len(scale)):
        step = max(np.diff(scale[:position]), default=1.0)
        gap = scale[position] - scale[position - 1]
        beyond = scale[position:]
        customary = gap > 2 * step and all(_CUSTOMARY_CODE.fullmatch(f"{code:g}") for code in beyond)
        isolated = gap > 3 * max(step, 1) and position >= 3 and len(beyond) <= 2
        if customary or isolated:
            return negative.union(beyond)
    if len(scale) > 3 and scale[1] - scale[0] > 3 * max(1, *np.diff(scale[1:])):  # Such as 0 beside 6 to 10.
        return negative | {scale[0]}
    return negative
