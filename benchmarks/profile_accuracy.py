"""How many images of each kind a model would answer, after its preprocessing and its check for the wrong kind.

    python -m benchmarks.profile_accuracy DATA

DATA holds the cohorts knee, knee_outside, iu_xray, nih and grape. Each profile is fitted on 500 random training images,
as a run fits it. It is judged on all of knee_outside, and on `--count` random held-out images of each other set.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from monai.transforms import Compose

from monai_climat.data.images.cache import CachedImages, ImageCache
from monai_climat.data.images.profile import ImageProfile
from monai_climat.transforms import CutJointd, FitToSquared, LoadRadiographd, NormalizeLocalContrastd

PREPROCESSING = {
    "knee": Compose([LoadRadiographd("image"), CutJointd("image", (112, 384)), NormalizeLocalContrastd("image")]),
    "iu_xray": Compose([LoadRadiographd("image"), FitToSquared("image", 224)]),
    "grape": Compose([LoadRadiographd("image", colour=True), FitToSquared("image", 224)]),
}


def read_rows(folder: Path) -> pd.DataFrame:
    table = folder / ("visits.csv" if (folder / "visits.csv").exists() else "studies.csv")
    rows = pd.read_csv(table).dropna(subset="image").sample(frac=1, random_state=0)
    return rows.assign(image=[str(folder / image) for image in rows["image"]])


def prepare(name: str, rows: pd.DataFrame, cache: str) -> CachedImages:
    return ImageCache(cache, PREPROCESSING[name], name).prepare([{"image": image} for image in rows["image"]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--count", type=int, default=120)
    arguments = parser.parse_args()
    cohorts = {name: read_rows(arguments.data / name) for name in PREPROCESSING}
    tests = {name: rows[rows["split"] == "test"] for name, rows in cohorts.items()}
    nih = read_rows(arguments.data / "nih")[::-1]  # it has no test split, and its first rows chose the settings
    tests["nih PA"] = nih[nih["view"] == "PA"]
    tests["nih AP"] = nih[nih["view"] == "AP"]
    tests = {name: rows[: arguments.count] for name, rows in tests.items()}
    tests["knee_outside"] = read_rows(arguments.data / "knee_outside")

    with TemporaryDirectory() as cache:
        for name in PREPROCESSING:
            training = cohorts[name].query("split == 'train'")[:500]
            images = prepare(name, training, cache)
            profile = ImageProfile.fit(images.read(np.flatnonzero(images.present)), training["subject"][images.present])
            for other, rows in tests.items():
                images = prepare(name, rows, cache)
                answered = sum(not profile.unlike(images.read([row])[0]) for row in np.flatnonzero(images.present))
                print(f"Fitted on {name}, it answers {answered} of {len(rows)} of {other}.", flush=True)


if __name__ == "__main__":
    main()
