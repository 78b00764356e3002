"""Made-up chest radiographs with bold findings on a known side, and short reports that name them.

As on a real film, the patient's left is on the image's right.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from monai_climat.apps.demos import made_up_subject, write_notice
from monai_climat.data.tables.table import write_table
from monai_climat.files import atomic

SIZE = 64
SIDES = {"left": 1, "right": -1}  # The sign of x in the image.
DESCRIPTION = """\
Each drawn chest may have a large heart, a pleural effusion and a lung mass. Its report, written from a template,
names each one and its side. The patient's left is on the image's right.
"""


def draw_chest(rng: np.random.Generator, *, large_heart: bool, effusion: str | None, mass: str | None) -> np.ndarray:
    """A uint8 chest. `effusion` and `mass` are "left", "right" or None."""
    y, x = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j] * rng.uniform(0.95, 1.05) + rng.normal(0, 0.02, (2, 1, 1))

    def ellipse(centre_x: float, centre_y: float, width: float, height: float) -> np.ndarray:
        return np.clip((1 - np.hypot((x - centre_x) / width, (y - centre_y) / height)) * 12, 0, 1)

    lungs = {side: ellipse(0.44 * sign, -0.02, 0.35, 0.78) for side, sign in SIDES.items()}
    ribs = 0.05 * np.sin(20 * (y - 0.5 * x**2))
    layers = [(ellipse(0, 0.2, 1.0, 1.35), 0.5), *((lung, 0.12 + ribs) for lung in lungs.values())]
    layers.append((ellipse(0.1, 0.24, *((0.5, 0.37) if large_heart else (0.23, 0.25))), 0.68))
    if effusion:
        layers.append((lungs[effusion] * np.clip((y - rng.uniform(0.25, 0.4) + 0.3 * x**2) * 15, 0, 1), 0.95))
    if mass:
        layers.append((ellipse(SIDES[mass] * rng.uniform(0.4, 0.48), rng.uniform(-0.45, -0.3), 0.17, 0.17), 0.95))
    image = np.full((SIZE, SIZE), 0.03)
    for cover, brightness in layers:
        image += cover * (brightness - image)
    image[2:6, 2:6] = 1  # A film marker, so that every image spans the same range.
    return (np.clip(image + rng.normal(0, 0.02, image.shape), 0, 1) * 255).astype(np.uint8)


def write_report(*, large_heart: bool, effusion: str | None, mass: str | None) -> str:
    return " ".join(
        [
            "The heart is enlarged." if large_heart else "The heart is normal in size.",
            f"There is a {mass} upper lobe mass." if mass else "No lung mass is seen.",
            f"There is a {effusion} pleural effusion." if effusion else "No pleural effusion.",
        ]
    )


def named_sides(report: str) -> dict[str, str]:
    """The side that a demo report, or a draft of one, gives each finding.

    >>> named_sides("No lung mass is seen. There is a left pleural effusion.")
    {'effusion': 'left'}
    """
    return {finding: side for side, finding in re.findall(r"\b(left|right) [a-z ]*?(mass|effusion)", report.lower())}


def make_cohort(folder: Path, *, people: int = 400, seed: int = 0) -> Path:
    """Draw one study for each person, and give the path of their table."""
    rng = np.random.default_rng(seed)
    rows = []
    for number in range(1, people + 1):
        subject = made_up_subject(number)
        large_heart = bool(rng.random() < 0.35)
        effusion, mass = ([None, *SIDES][index] for index in rng.choice(3, size=2, p=[0.56, 0.22, 0.22]))
        image = f"images/{subject}.png"
        with atomic(folder / image, durable=False) as partial:
            Image.fromarray(draw_chest(rng, large_heart=large_heart, effusion=effusion, mass=mass)).save(partial)
        report = write_report(large_heart=large_heart, effusion=effusion, mass=mass)
        rows.append({"subject": subject, "study": f"{subject}-1", "image": image, "view": "PA", "report": report})
    write_notice(folder, DESCRIPTION)
    write_table(pd.DataFrame(rows), folder / "studies.csv")
    return folder / "studies.csv"
