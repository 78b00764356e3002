"""What else a user waits for. There is no baseline.

python -m benchmarks.waits
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import monai_climat
from monai_climat.apps.bundles import packaged_bundle
from monai_climat.apps.demos.knees import make_cohort
from monai_climat.data.images.cache import ImageCache
from monai_climat.transforms import PrepareImage

BUNDLE_RUN = ("-m", "monai.bundle", "run")
TRAIN = (*BUNDLE_RUN, "--config_file", packaged_bundle("knee_oa") / "configs/train.yaml", "--max_epochs", 1)


def show(name: str, work: Callable[[], Any], repeats: int = 1) -> None:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        note = work()
        seconds.append(time.perf_counter() - start)
    print(f"| {name} | {statistics.median(seconds):.3g} s{note if isinstance(note, str) else ''} |", flush=True)


def python(*arguments: Any) -> str:
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"Failed: {arguments}")
    return f", {usage.ru_maxrss / 2**20:.1f} GB"


def main(folder: Path) -> None:
    show("`import monai`", lambda: python("-c", "import monai"), 3)
    show("`import monai_climat`", lambda: python("-c", "import monai_climat"), 3)
    cohort = make_cohort(folder / "knees", people=12)
    table = pd.read_csv(cohort).dropna(subset="image")
    table["image"] = f"{cohort.parent}/" + table["image"]
    cases = table[["image", "side"]].to_dict("records")
    cache = ImageCache(folder / "cache", PrepareImage(256, knee=True), "benchmark")
    show(f"Caching {len(cases)} cut knees at 256 px", lambda: cache.prepare(cases))

    untrained = ("--pretrained", "false", "--image_size", 256)
    python(*TRAIN, *untrained, "--cohort", cohort, "--output_dir", folder / "run")
    table[:1].to_csv(folder / "one.csv", index=False)
    inference = ("--config_file", folder / "run/bundle/configs/inference.json", "--output_dir", folder / "out")
    show("`run inference` on one knee", lambda: python(*BUNDLE_RUN, *inference, "--cohort", folder / "one.csv"))
    show("`monai_climat.load`", lambda: monai_climat.load(folder / "run"), 3)
    forecaster = monai_climat.load(folder / "run")
    show("One knee through the Python predictor", lambda: forecaster.predict(table.iloc[0].to_dict()), 11)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
