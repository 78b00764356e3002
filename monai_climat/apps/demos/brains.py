"""A made-up memory-clinic cohort with drawn FDG-PET volumes and ADNIMERGE's variable names."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import pandas as pd
from nibabel.affines import from_matvec

from monai_climat.apps.demos import made_up_subject, write_notice
from monai_climat.data.tables.table import write_table
from monai_climat.files import atomic

DESCRIPTION = """\
visits.csv has a row for each yearly visit. The drawn PET volume shows today's diagnosis (CN, MCI or AD): the sides
and back of the cortex dim and the ventricles widen. Tests and MRI measures follow it loosely. The fluid markers and
apoe4 set how fast it worsens. The columns are named as in ADNIMERGE, but hold none of its data. Some visits have no
scan, and some cells are blank on purpose.
"""
DIAGNOSES = ("CN", "MCI", "AD")
YEARS = 6
SIZE, SPACING = 32, 6.0
# Column: (value when healthy, change per diagnosis, noise, lowest, highest, decimals)
MEASURES = {
    "hippocampus": (7600, -700, 800, 2500, 11000, 0),
    "wholebrain": (1_050_000, -30_000, 80_000, 700_000, 1_400_000, 0),
    "entorhinal": (3900, -400, 600, 1000, 6000, 0),
    "fusiform": (18_200, -1000, 2200, 9000, 28_000, 0),
    "midtemp": (20_500, -1300, 2400, 9000, 30_000, 0),
    "cdrsb": (0, 1.5, 1.6, 0, 18, 0),
    "adas11": (5, 5, 6, 0, 70, 0),
    "mmse": (29.5, -2.2, 2.6, 0, 30, 0),
    "moca": (26.5, -3, 3.5, 0, 30, 0),
    "faq": (0, 4, 5, 0, 30, 0),
    "ravlt_immediate": (47, -9, 11, 0, 75, 0),
    "ravlt_learning": (6, -1.5, 2.5, -3, 14, 0),
    "ravlt_forgetting": (3.5, 0.5, 2.5, -3, 15, 0),
    "ravlt_perc_forgetting": (30, 22, 28, 0, 100, 0),
    **{
        f"ecog{rater}{domain}": (1.3, change, 0.6, 1, 4, 2)
        for rater, change in (("pt", 0.2), ("sp", 0.4))
        for domain in ("mem", "lang", "visspat", "plan", "organ", "divatt", "total")
    },
}


def make_cohort(folder: Path, *, people: int = 150, seed: int = 0) -> Path:
    """Write the volumes, README.txt and visits.csv, and return the table's path."""
    rng = np.random.default_rng(seed)
    affine = from_matvec(np.eye(3) * SPACING, [-SPACING * (SIZE - 1) / 2] * 3)
    rows = []
    for number in range(people):
        for row in _visits(made_up_subject(number), rng):
            if rng.random() < 0.8:
                row["image"] = f"images/{row['subject']}_{row['time']}.nii"
                units = rng.uniform(2000, 20_000)  # scanners differ, and the loader must not care
                voxels = draw_brain(DIAGNOSES.index(row["diagnosis"]), rng) * units
                with atomic(folder / row["image"], durable=False) as partial:
                    nibabel.save(nibabel.Nifti1Image(voxels.astype(np.int16), affine), partial)
            if rng.random() < 0.03:
                row["diagnosis"] = None
            rows.append(row)
    write_notice(folder, DESCRIPTION)
    write_table(pd.DataFrame(rows).convert_dtypes(), folder / "visits.csv")
    return folder / "visits.csv"


def draw_brain(stage: int, rng: np.random.Generator) -> np.ndarray:
    """FDG uptake at stage 0 (CN), 1 (MCI) or 2 (AD): float32 [32, 32, 32] in RAS, about 0..1."""
    axis = np.linspace(-1, 1, SIZE, dtype=np.float32)
    x, y, z = np.ix_(*((axis + rng.uniform(-0.03, 0.03)) / rng.uniform(0.95, 1.05) for _ in "xyz"))
    severity = stage + rng.normal(0, 0.12)

    def blob(centre: tuple[float, float, float], radii: tuple[float, float, float]) -> np.ndarray:
        offsets = zip((np.abs(x), y, z), centre, radii, strict=True)
        distance = np.sqrt(sum(((along - at) / radius) ** 2 for along, at, radius in offsets))
        return np.clip((1.1 - distance) / 0.2, 0, 1)

    cerebrum = blob((0, 0, 0.1), (0.72, 0.88, 0.62))
    uptake = np.maximum(cerebrum, 0.85 * blob((0, -0.45, -0.5), (0.48, 0.32, 0.22)))
    uptake -= 0.5 * blob((0, 0, 0.1), (0.5, 0.64, 0.42))  # white matter
    uptake += 0.5 * blob((0.24, 0.12, -0.05), (0.11, 0.2, 0.12))  # basal ganglia
    uptake *= 1 - 0.9 * blob((0.1, 0, 0.2), (0.08 + 0.06 * severity, 0.3 + 0.06 * severity, 0.1 + 0.04 * severity))
    uptake *= 1 - 0.33 * severity * blob((0.5, -0.35, 0.2), (0.45, 0.6, 0.55))  # temporoparietal cortex
    return (uptake + 0.02 * rng.standard_normal(uptake.shape, np.float32)).clip(0)


def _visits(subject: str, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    apoe4, amyloid = int(rng.choice(3, p=[0.55, 0.35, 0.1])), rng.normal()
    pace = 0.55 / (1 + np.exp(2 - 2.5 * amyloid - 1.8 * apoe4))  # diagnoses a year
    severity, age = rng.uniform(0, 2.6 - 2 * pace), rng.uniform(58, 85)
    person = {
        "ptgender": rng.choice(["Female", "Male"]),
        "ptmarry": rng.choice(["Married", "Widowed", "Divorced"], p=[0.6, 0.2, 0.2]),
        "ptraccat": rng.choice(["White", "Black", "Asian"], p=[0.6, 0.2, 0.2]),
        "ptethcat": rng.choice(["Not Hisp/Latino", "Hisp/Latino"], p=[0.75, 0.25]),
        "pteducat": int(rng.integers(10, 21)),
        "apoe4": apoe4,
        "icv": round(rng.normal(1_520_000, 140_000)),
    }
    site = rng.choice(list("ABCDE"))
    for year in range(YEARS):
        if year and rng.random() < 0.06:
            continue
        now = min(severity + pace * year, 2.99)
        measures = {
            column: round(min(max(healthy + change * now + rng.normal(0, noise), lowest), highest), decimals)
            for column, (healthy, change, noise, lowest, highest, decimals) in MEASURES.items()
        }
        measures["abeta"] = round(min(max(1000 - 330 * amyloid + rng.normal(0, 60), 200), 1700))
        measures["tau"] = round(max(270 + 80 * amyloid + rng.normal(0, 30), 80))
        measures["ptau"] = round(max(26 + 9 * amyloid + rng.normal(0, 3), 8), 1)
        visit = {"subject": subject, "time": year, "site": site, "image": None, "diagnosis": DIAGNOSES[int(now)]}
        recorded = {column: None if rng.random() < 0.06 else value for column, value in measures.items()}
        yield visit | {"age": round(age + year, 1)} | person | recorded
