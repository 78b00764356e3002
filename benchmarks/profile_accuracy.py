"""How often an image profile refuses its own cohort's images, and how often other kinds.

    python -m benchmarks.profile_accuracy DATA

DATA holds the knee, iu_xray and grape cohorts. Each profile is fitted on 300 and on 20 random training images, and
judged on its own cohort's test split, on up to 300 test images of each other cohort, and on noise.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.data.images.profile import ImageProfile
from monai_climat.transforms import PrepareImage

COHORTS = {
    "knee": ("visits.csv", PrepareImage(224, mirror_right=True)),
    "iu_xray": ("studies.csv", PrepareImage(224)),
    "grape": ("visits.csv", PrepareImage(224, colour=True)),
}


def cases(data: Path, name: str, split: str) -> list[dict]:
    table = pd.read_csv(data / name / COHORTS[name][0]).dropna(subset="image").sample(frac=1, random_state=0)
    return [row | {"image": data / name / row["image"]} for row in table[table.split == split].to_dict("records")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    rng = np.random.default_rng(0)
    for name, (_, prepare) in COHORTS.items():
        training = [prepare(case).numpy() for case in cases(data, name, "train")[:300]]
        given = {
            other: [prepare(case).numpy() for case in cases(data, other, "test")[: None if other == name else 300]]
            for other in COHORTS
        }
        given["noise"] = list(rng.integers(0, 256, (100, *training[0].shape), np.uint8))
        for count in (300, 20):
            profile = ImageProfile.fit(training[:count])
            refused = (f"{kind} {sum(map(profile.unlike, images))}/{len(images)}" for kind, images in given.items())
            print(f"{name}, fitted on {count}, refuses: {', '.join(refused)}")


if __name__ == "__main__":
    main()
