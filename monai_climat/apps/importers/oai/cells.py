"""A cell of an OAI table: a number, `code: label`, or a missing code such as `.A: Not Expected`."""

import math
import re
from collections.abc import Callable, Collection

from monai_climat.data.tables.cells import to_number
from monai_climat.errors import UserError

MISSING = re.compile(r"(\.[a-z_]?)?", re.IGNORECASE | re.ASCII)


def code_of(text: str) -> str:
    """The cell without its label; empty where it is missing."""
    code = text.partition(":")[0].strip()
    return "" if MISSING.fullmatch(code) else code


def parse_number(text: str) -> float:
    """The cell's number, or NaN for any missing code.

    >>> parse_number("1: Right"), parse_number("27.5"), parse_number(".A: Not Expected")
    (1.0, 27.5, nan)
    """
    code = code_of(text)
    value = to_number(code)
    if (code or text.lstrip().startswith(":")) and not math.isfinite(value):
        raise UserError(f"{text[:60]!r} is not a number, 'code: label' or a missing code such as '.A'. Correct it.")
    return value


def is_prosthetic(text: str) -> bool:
    """Only `.P` says that the joint was replaced. No other missing code does."""
    return text.partition(":")[0].strip().upper() == ".P"


def one_of(codes: Collection[int], *, fractions: bool = False) -> Callable[[str], float]:
    """A parser for these codes. With `fractions`, 1.8 (worse within grade 1) is 1."""

    def parse(text: str) -> float:
        value = parse_number(text)
        code = value // 1 if fractions else value
        if not math.isnan(value) and code not in codes:
            raise UserError(f"looked for one of {', '.join(map(str, codes))}, but found {text[:60]!r}. Correct it.")
        return code

    return parse


def parse_id(text: str) -> str:
    """A participant's number as text, whether the table holds 9000099 or 9000099.0."""
    if not (match := re.fullmatch(r"([0-9]{1,12})(\.0*)?", text)):
        raise UserError(f"{text[:60]!r} is not a participant's number. Correct it.")
    return match[1]
