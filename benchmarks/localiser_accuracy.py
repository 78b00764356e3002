"""How often the knee localiser is right, refuses, or is wrong, on real knees.

    python -m benchmarks.localiser_accuracy DATA --split test --sheets OUT

DATA holds knee/visits.csv (ready-cut knees with subject, side, split and image), iu_xray/images (chests) and
image_files/bilateral_knees (strips of two knees). Each full-height film is composed from one person's two real knees
at a random size, place, tilt and exposure, with noise, markers and a ruler: every other one pasted with hard edges,
the rest blended into drawn legs. A film counts by its worse knee: the distance from the known centre, as a share of the
ready-cut image's side. That centre is the mean plateau's, so it is itself a little off for each knee.
The strips have no known centres, so look at their sheet.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from monai_climat.data.images.radiograph import Radiograph, read_radiograph, resize, stretch
from monai_climat.data.knees.localiser import knees_on, locate_knees
from monai_climat.data.knees.regions import cut_knee
from monai_climat.errors import UserError
from monai_climat.visualize.contact_sheet import thumbnail, write_contact_sheet

PLATEAU_BELOW_CENTRE = 0.08  # of the side, in the mean of the ready-cut knees
TOLERANCE = 0.1


def compose(knees: dict[str, np.ndarray], rng: np.random.Generator, *, blend: bool) -> tuple[Radiograph, dict, int]:
    """A film with the right knee on the left, each plateau's (x, y), and the side of the pasted knees."""
    columns = int(rng.integers(900, 1400))
    rows, side = int(columns * rng.uniform(0.75, 1.25)), int(columns * rng.uniform(0.18, 0.42))
    film = np.full((rows, columns), rng.uniform(0, 0.15), np.float32)
    height, centres = rng.uniform(0.3, 0.7) * rows, {}
    for name, knee in knees.items():
        room = (columns / 2 - side) / 2
        x = columns * {"R": 0.25, "L": 0.75}[name] + rng.uniform(-0.8, 0.8) * room
        y = height + rng.uniform(-0.15, 0.15) * side
        leg, mask = _leg(resize(knee, side, side), film.shape, int(x - side / 2), int(y - side / 2), blend)
        tilt = rng.uniform(-6, 6)
        leg, mask = (np.asarray(Image.fromarray(a).rotate(tilt, Image.BILINEAR, center=(x, y))) for a in (leg, mask))
        film += mask * (leg * rng.uniform(0.7, 1) - film)
        centres[name] = (x + PLATEAU_BELOW_CENTRE * side * np.sin(np.radians(tilt)), y + PLATEAU_BELOW_CENTRE * side)
    marked = Image.fromarray(film.clip(0) ** np.float32(rng.uniform(0.6, 1.6)))
    draw = ImageDraw.Draw(marked)
    draw.text((columns * 0.03, rng.uniform(0, 0.9) * rows), "R", 1.0, ImageFont.load_default(columns // 16))
    for row in range(0, rows, rows // 25):
        draw.rectangle((columns * 0.49, row, columns * 0.51, row + 4), 1.0)
    noise = rng.standard_normal(film.shape, np.float32) * rng.uniform(0, 0.04)
    return Radiograph(stretch(np.asarray(marked) + noise)[None]), centres, side


def _leg(knee: np.ndarray, shape: tuple, left: int, top: int, blend: bool) -> tuple[np.ndarray, np.ndarray]:
    """One leg on an empty film, and how much of each pixel it covers."""
    side = len(knee)
    leg, inside = np.zeros((2, *shape), np.float32)
    leg[top : top + side, left : left + side] = knee
    inside[top : top + side, left : left + side] = 1
    if not blend:
        return leg, inside
    x, y = np.abs(np.arange(shape[1]) - left - side / 2) / side, np.abs(np.arange(shape[0]) - top - side / 2) / side
    shaft = np.clip((0.16 + 0.24 * np.exp(-((y[:, None] / 0.55) ** 2)) - x) / 0.015, 0, 1)
    weight = np.clip((0.5 - np.maximum(x, y[:, None])) / 0.06, 0, 1)
    leg = weight * leg + (1 - weight) * knee.mean() * (0.45 + 0.65 * shaft)
    return leg.astype(np.float32), np.broadcast_to(np.clip((0.62 - x) / 0.12, 0, 1), shape).astype(np.float32)


def outcome(film: Radiograph, centres: dict, side: float) -> str:
    try:
        knees = locate_knees(film)
    except UserError:
        return "refused"
    errors = [np.hypot(knees[name].x - x, knees[name].y - y) / side for name, (x, y) in centres.items()]
    if len(errors) < 2 or max(errors) > 2 * TOLERANCE:
        return "wrong"
    return "within a tenth" if max(errors) <= TOLERANCE else "within a fifth"


def left_alone(image: Radiograph) -> str:
    try:
        return "cut again" if knees_on(image, "L") else "left alone"
    except UserError:
        return "refused"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--films", type=int, default=200)
    parser.add_argument("--sheets", type=Path, help="a folder for the strips' contact sheet")
    args = parser.parse_args()
    rng = np.random.default_rng(0)

    tiles, counts = [], {}
    for path in sorted((args.data / "image_files/bilateral_knees").iterdir()):
        strip = read_radiograph(path)
        try:
            knees = locate_knees(strip)
        except UserError:
            knees = {}
        counts.setdefault("real strips", Counter())["both found" if knees else "refused"] += 1
        tiles += [(f"{path.stem} {name}", thumbnail(cut_knee(strip, knee, 256))) for name, knee in knees.items()]
    if args.sheets:
        write_contact_sheet(args.sheets / "strips.png", tiles)

    visits = pd.read_csv(args.data / "knee/visits.csv")
    people = visits[visits.split == args.split].pivot(index="subject", columns="side", values="image").dropna()
    chests = sorted((args.data / "iu_xray/images").iterdir())[:: -1 if args.split == "test" else 1]
    for index, (_, person) in enumerate(people.head(args.films).iterrows()):
        knees = {name: read_radiograph(args.data / "knee" / person[name]).pixels[0] for name in "RL"}
        results = {"composed films": outcome(*compose(knees, rng, blend=index % 2 == 0))}
        results["ready-cut knees at 700 px"] = left_alone(Radiograph(resize(knees["L"], 700, 700)[None]))
        if index % 4 == 0:
            results["one knee (to refuse)"] = outcome(*compose({"L": knees["L"]}, rng, blend=index % 8 == 0))
            results["chests (to refuse)"] = outcome(read_radiograph(chests[index]), {}, 1)
        for name, result in results.items():
            counts.setdefault(name, Counter())[result] += 1
    for name, count in counts.items():
        print(f"{name}: {dict(count)}")


if __name__ == "__main__":
    main()
