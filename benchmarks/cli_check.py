"""`monai-climat check` on a made-up table against `python -c "import monai"`, each as a new process.

The table has two sides, five visits, a grade and six variables, and no images; every check runs, that for leaks too.
Small: 2,000 visits. Large: 50,000, the size of the OAI. Timed as in `cli_help`. The device makes no difference.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cli_help import PROGRAM, baseline, seconds
from monai_climat.data.tables.table import write_table

__all__ = ["baseline", "ours", "prepare"]

PEOPLE = {"small": 200, "large": 5000}


def prepare(folder: Path, size: str, device: str) -> None:
    random = np.random.default_rng(0)
    people = PEOPLE[size]
    table = pd.MultiIndex.from_product(
        [range(people), ["L", "R"], range(5)], names=["subject", "side", "time"]
    ).to_frame()
    rows = len(table)
    table["kl"] = np.minimum((random.random((2 * people, 5)) < 0.3).cumsum(axis=1), 4).ravel()
    table["age"] = np.repeat(random.integers(45, 80, people), 10) + table["time"]
    table["sex"] = np.repeat(random.choice(["F", "M"], people), 10)
    table["bmi"], table["womac"] = random.normal(28, 4, rows).round(1), random.uniform(0, 96, rows).round(1)
    table["injury"], table["surgery"] = random.integers(2, size=(2, rows))
    write_table(table, folder / "visits.csv")


def ours(folder: Path, size: str, device: str) -> float:
    return seconds(PROGRAM, "check", folder / "visits.csv")
