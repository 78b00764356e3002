"""The order of a target's grades."""

import re
from collections.abc import Collection

from monai_climat.data.tables.cells import NUMBER

# Each scale runs from best to worst; "|" joins other names for one step.
SCALES = (
    "cn|nl|nc|normal, smc, emci, mci, lmci, ad|dementia",
    "none|no|absent|normal|healthy, doubtful|questionable|minimal|trace|very mild, mild|slight, moderate, "
    "severe|marked, very severe|proliferative|end-stage|end stage",
    "none|normal|healthy, early, intermediate|moderate, advanced|late",
    "none, low, medium|moderate|intermediate, high, very high",
    "0, i, ia, ib, ii, iia, iib, iii, iiia, iiib, iiic, iv, v, vi",
    "no|n|false|absent|negative|normal, yes|y|true|present|positive|abnormal",
)
FINAL = frozenset({"tkr", "tka", "thr", "replaced", "dead", "death", "died"})
ACRONYM = re.compile(r"cn|nl|nc|smc|[el]?mci|ad|tk[ra]|thr|[iv]+")

_STEPS = [{name: rank for rank, step in enumerate(scale.split(", ")) for name in step.split("|")} for scale in SCALES]
_NUMBERED = re.compile(r"([^\d<>=≤≥+.-]*)(\d+)(?: ?[-–] ?\d+)?([a-c]?)")


def order_grades(labels: Collection[str]) -> list[str] | None:
    """Sort labels (see `cells.label`) from best to worst; None where their order is not evident.

    Numbers sort by value, `stage 2` and `3a` by their number, and words by a known scale. A final state such as `tkr`
    comes last.

    >>> order_grades(["tkr", "10", "2"]), order_grades(["ad", "cn", "mci"]), order_grades(["wet", "dry"])
    (['2', '10', 'tkr'], ['cn', 'mci', 'ad'], None)
    """
    final = [name for name in labels if name in FINAL]
    names = [name for name in labels if name not in FINAL]
    if len(final) > 1:
        return None
    if all(NUMBER.fullmatch(name) for name in names):
        return sorted(names, key=float) + final
    numbered = {name: match for name in names if (match := _NUMBERED.fullmatch(name))}
    if len(numbered) == len(names) and len({match[1] for match in numbered.values()}) == 1:
        return sorted(names, key=lambda name: (int(numbered[name][2]), name)) + final
    for rank in _STEPS:
        if all(name in rank for name in names) and len({rank[name] for name in names}) == len(names):
            return sorted(names, key=rank.__getitem__) + final
    return None
