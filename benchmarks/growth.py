"""How the time and memory of a whole run grow with the cohort. There is no baseline.

    python -m benchmarks.growth KIND ROWS [ROWS ...]

Each is one `run training` of one epoch on made-up data, as a new process, from the command to summary.html. The KIND
"table" is knee visits without images, "knees" gives each visit its own image, and "chests" is a report table that, like
MIMIC-CXR, has five images to three studies and 1% each for validation and test. Images are 32 px of noise and networks
are tiny, so that the work on tables, files and the cache is not hidden behind the network's.
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.waits import BUNDLE_RUN, python, show
from monai_climat.apps.bundles import packaged_bundle
from monai_climat.apps.demos.chests import write_report

SIDE = 32
TINY_KNEES = ("--backbone", "tiny", "--image_size", SIDE)
TINY_CHESTS = (
    *("--classifier", "tiny", "--image_size", SIDE, "--batch_size", 256),
    *("--network_def#width", 16, "--network_def#feedforward", 16, "--network_def#decoder_layers", 1),
)


def write_images(folder: Path, count: int) -> list[str]:
    random, names = np.random.default_rng(0), [f"{row // 1000}/{row}.png" for row in range(count)]
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(random.integers(256, size=(SIDE, SIDE), dtype=np.uint8)).save(folder / name, compress_level=0)
    return names


def visits(count: int) -> pd.DataFrame:
    random, row = np.random.default_rng(0), np.arange(count)
    grades = random.integers(3, size=(count // 5, 1)) + (random.random((count // 5, 5)) < 0.15).cumsum(1)
    table = {"subject": row // 10, "side": np.where(row // 5 % 2, "L", "R"), "time": row % 5}
    values = {name: random.normal(50, 9, count).round(1) for name in ("bmi", "womac")}
    return pd.DataFrame(table | values).assign(kl=grades.ravel().clip(max=4))


def studies(count: int) -> pd.DataFrame:
    """Every study's report is different, so that each has to be labelled and tokenised."""
    random, study = np.random.default_rng(0), np.arange(count) * 3 // 5
    sides = [None, None, "left", "right"]
    reports = [
        write_report(large_heart=heart == 0, effusion=sides[effusion], mass=sides[mass]) + f" Seen as case {number}."
        for number, (heart, effusion, mass) in enumerate(random.integers(4, size=(study[-1] + 1, 3)))
    ]
    table = pd.DataFrame({"subject": study // 3, "study": study, "report": np.array(reports, object)[study]})
    split = (table["subject"] % 100).map({0: "val", 1: "test"}).fillna("train")
    return table.assign(view=np.where(table["study"].duplicated(), "LATERAL", "PA"), split=split)


def time_run(folder: Path, kind: str, count: int) -> None:
    kinds: dict[str, Any] = {
        "table": ("knee_oa", visits, ()),
        "knees": ("knee_oa", visits, TINY_KNEES),
        "chests": ("chest_report", studies, TINY_CHESTS),
    }
    bundle, make_table, sizes = kinds[kind]
    table = make_table(count)
    if kind != "table":
        table["image"] = write_images(folder, count)
    table.to_csv(folder / "cohort.csv", index=False)
    options = ("--cohort", folder / "cohort.csv", "--output_dir", folder / "run", "--max_epochs", 1, *sizes)
    config = packaged_bundle(bundle) / "configs/train.yaml"
    show(f"{kind}, {count:,} rows", partial(python, *BUNDLE_RUN, "--config_file", config, *options))


if __name__ == "__main__":
    for rows in sys.argv[2:]:
        with TemporaryDirectory() as scratch:
            time_run(Path(scratch), sys.argv[1], int(rows))
