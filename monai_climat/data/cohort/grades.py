"""Working out a target's classes, from best to worst."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem, as_argument, at_rows
from monai_climat.data.tables.cells import NUMBER, each, holds_numbers, label, usual_spellings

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
FINAL = frozenset({"tkr", "tka", "thr", "replaced", "dead", "death", "died"})
ACRONYM = re.compile(r"cn|nl|nc|smc|[el]?mci|ad|tk[ra]|thr|[iv]+")

_RANKS = [{name: rank for rank, step in enumerate(scale.split(", ")) for name in step.split("|")} for scale in SCALES]
_NUMBERED = re.compile(r"([^\d<>=≤≥+.-]*)(\d+)(?: ?[-–] ?\d+)?([a-c]?)")
# A code with its value label, as statistics programs export it: "2: mild", "2. mild", "[2] mild" or "mild (2)".
_CODE = r"(?P<code>-?\d+(?:\.\d+)?)"
_LABELLED = (
    re.compile(rf"[\[(]?{_CODE}(?: ?[\]):.,=–-] ?| )(?P<words>[^\W\d].*)"),
    re.compile(rf"(?P<words>[^\W\d].*) \({_CODE}\)"),
)
_CUSTOMARY_CODE = re.compile(r"7+|8+|9+[5-8]?")
_NO_ANSWER = re.compile(r"unknown|missing|refused|don'?t know|unreadable|ungradable|not (done|applicable|assessed)")


def order_grades(labels: Collection[str]) -> list[str] | None:
    """Sort grades from best to worst, or return None where their order is not evident.

    Numbers sort by value, and so do `2: mild`, `stage 2` and `3a`. Words sort by a known scale. A final state such as
    `tkr` comes last.

    Args:
        labels: the grades, in the form that `cells.label` gives.

    Example:
        >>> order_grades(["tkr", "10", "2"]), order_grades(["ad", "cn", "mci"]), order_grades(["wet", "dry"])
        (['2', '10', 'tkr'], ['cn', 'mci', 'ad'], None)
    """
    final = [name for name in labels if name in FINAL]
    names = [name for name in labels if name not in FINAL]
    if len(final) > 1:
        return None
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


def code_and_words(name: str) -> tuple[float, str]:
    """A grade's number and its words, such as (2.0, "mild") for `2: mild`. The number is NaN if it has none."""
    if NUMBER.fullmatch(name):
        return float(name), ""
    for pattern in _LABELLED:
        if match := pattern.fullmatch(name):
            return float(match["code"]), match["words"]
    return np.nan, name


def fit_classes(
    cohort: Cohort, target: str, listed: list[str] | None, merge: Mapping[str, str]
) -> tuple[list[str], list[Problem]]:
    """A target's classes from best to worst, and its problems. There are no classes if it cannot be a target.

    Args:
        cohort: the visits to learn the classes from.
        target: the column of grades.
        listed: the grades in order, if the user has listed them.
        merge: new names for some grades.
    """
    cells = cohort.visits[target]
    spellings = usual_spellings(cells)
    spellings.update({name: name.upper() for name in spellings if ACRONYM.fullmatch(name)})
    order = order_grades(spellings)
    if order is None and holds_numbers(cells):  # The stray words are then reported row by row, as unknown grades.
        order = order_grades([name for name in spellings if NUMBER.fullmatch(name) or name in FINAL]) or None
    names = listed or [spellings[name] for name in order or []]
    classes = list(dict.fromkeys(merge.get(label(name), name) for name in names))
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
    else:
        return classes, [] if listed else _missing_value_codes(cohort, target, order or [])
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
