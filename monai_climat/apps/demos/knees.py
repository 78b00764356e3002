"""A made-up knee cohort in which the image shows today's grade and the variables drive what happens next."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from monai_climat.apps.demos import made_up_subject, write_notice
from monai_climat.data.tables.table import write_table
from monai_climat.files import atomic

DESCRIPTION = """\
visits.csv has a row for each knee at each yearly visit. The drawn joint shows today's grade (kl, 0 to 4): its gap
narrows and spurs grow at its edges. BMI, injury, surgery, pain (womac) and age set how fast the grade rises, and say
little about where it stands. A good forecast therefore needs both. Some cells are blank on purpose.
"""
YEARS = 5
BLANKS = {"image": 0.01, "kl": 0.03, "bmi": 0.03, "womac": 0.05}


def make_cohort(folder: Path, *, people: int = 150, seed: int = 0) -> Path:
    """Write the images, README.txt and visits.csv, and return the table's path."""
    rng = np.random.default_rng(seed)
    rows = []
    for number in range(people):
        for row in _visits(made_up_subject(number), rng):
            row["image"] = f"images/{row['subject']}_{row['side']}_{row['time']}.png"
            knee = draw_knee(row["kl"], row["side"], rng)
            row |= {column: None for column, share in BLANKS.items() if rng.random() < share}
            if row["image"]:
                with atomic(folder / row["image"], durable=False) as partial:
                    Image.fromarray((knee * 255).astype(np.uint8)).save(partial, compress_level=1)
            rows.append(row)
    write_notice(folder, DESCRIPTION)
    write_table(pd.DataFrame(rows).astype({"kl": "Int64"}), folder / "visits.csv")
    return folder / "visits.csv"


def draw_knee(grade: int, side: str, rng: np.random.Generator, *, size: int = 96) -> np.ndarray:
    """A frontal knee of KL `grade`, float32 [size, size] in 0..1, about 140 mm across and centred on the joint."""
    axis = np.linspace(-1, 1, size, dtype=np.float32) / rng.uniform(0.94, 1.06)
    across, down = axis[None] + rng.uniform(-0.04, 0.04), axis[:, None] + rng.uniform(-0.04, 0.04)
    tilt = rng.uniform(-0.05, 0.05)
    x, y = across + tilt * down, down - tilt * across  # x grows towards the fibula, y towards the foot

    def inside(distance: np.ndarray, softness: float = 0.02) -> np.ndarray:
        return np.clip(0.5 + distance / (2 * softness), 0, 1)

    def bell(value: np.ndarray, width: float) -> np.ndarray:
        return np.exp(-np.minimum((value / width) ** 2, 30))

    gap = (0.2 - 0.045 * grade + rng.normal(0, 0.005)) * (1 + 0.08 * grade * x)
    plateau = 0.03 - 0.07 * bell(x, 0.1)
    condyles = 0.03 - gap - 0.11 * bell(x, 0.15) - 0.9 * np.maximum(np.abs(x) - 0.35, 0) ** 2
    femur = inside(condyles - y) * inside(0.27 + 0.29 * bell(y + 0.25, 0.48) - np.abs(x))
    tibia = inside(y - plateau) * inside(0.24 + 0.31 * bell(y - 0.1, 0.45) - np.abs(x))
    fibula = inside(y - 0.38) * inside(0.06 + 0.06 * bell(y - 0.5, 0.16) - np.abs(x - 0.5))
    spurs = inside(0.03 * grade - 0.02 - np.hypot((np.abs(x) - 0.58) / 1.4, y - 0.1))
    kneecap = inside(0.26 - np.hypot(x, y + 0.58), 0.06)
    sclerosis = 0.05 * grade * bell(y - plateau, 0.12) * tibia
    flesh = inside(0.86 - 0.06 * y - np.abs(x), 0.1)
    image = 0.22 * flesh + 0.45 * np.maximum(femur + tibia, spurs) + 0.18 * fibula + 0.1 * kneecap + sclerosis
    image = image * rng.uniform(0.9, 1.05) + 0.02 * rng.standard_normal((size, size), np.float32)
    return image.clip(0, 1).astype(np.float32)[:, :: -1 if side == "R" else 1]


def _visits(subject: str, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    site, sex = rng.choice(list("ABCDE")), rng.choice(["F", "M"])
    age, bmi = int(rng.integers(45, 79)), float(np.clip(rng.normal(28.5, 4.5), 18, 45))
    years = [year for year in range(YEARS) if year == 0 or rng.random() > 0.06]
    for side in "LR":
        injury, surgery, pain = int(rng.random() < 0.3), int(rng.random() < 0.15), rng.gamma(2, 9)
        risk = 0.5 * (bmi - 28.5) + 3.5 * injury + 2 * surgery + 0.06 * (pain - 18) + 0.03 * (age - 62) - 2.5
        pace = 0.9 / (1 + np.exp(-risk))  # grades a year
        # Quick progressors start lower, so that over all visits the variables say little about the grade.
        severity = rng.uniform(0, 4.6 - 2.6 * pace)
        for year in years:
            yield {
                "subject": subject,
                "side": side,
                "time": year,
                "site": site,
                "image": None,
                "kl": min(4, int(severity + pace * year)),
                "age": age + year,
                "sex": sex,
                "bmi": round(bmi + rng.normal(0, 0.4), 1),
                "womac": round(float(np.clip(pain + rng.normal(0, 3), 0, 96))),
                "injury": injury,
                "surgery": surgery,
            }
