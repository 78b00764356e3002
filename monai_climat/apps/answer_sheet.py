"""A contact sheet of the images as a network was shown them, each with its answer."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from monai_climat.apps.predictor import Predictor
from monai_climat.data.dataset import CaseDataset
from monai_climat.inferers.forecast_inferer import centre_crop
from monai_climat.visualize.contact_sheet import Tile, write_contact_sheet
from monai_climat.visualize.overlays import overlay

TITLE = "What the network was shown, and its answers. Research software, not a medical device."
MADE_UP = " Trained on made-up data."
TILE_PIXELS = 176**2
CHARACTER_WIDTH = 6  # in pixels, a little above the average
MAX_LINES = 4


def write_answer_sheet(path: Path, predictor: Predictor, dataset: CaseDataset, predictions: pd.DataFrame) -> None:
    """Draw the cases that have an image. `predictions` holds text, and is indexed by the cases' positions."""
    title = TITLE + MADE_UP if predictor.made_up else TITLE
    write_contact_sheet(path, _tiles(predictor, dataset, predictions), title=title, cross=False)


def _tiles(predictor: Predictor, dataset: CaseDataset, predictions: pd.DataFrame) -> Iterator[Tile]:
    is_report = "generated" in predictions
    answers = predictions["generated"].to_dict() if is_report else _forecast_answers(predictions)
    names = dataset.rows["image"].tolist()
    sides = dataset.cohort.visits["side"].tolist()
    shape = getattr(predictor.network, "image_shape", dataset.images.shape)
    for position in np.flatnonzero(dataset.images.present).tolist():
        picture = _picture(centre_crop(dataset.images.read([position]), shape)[0])
        lines = []
        for part in answers[position].split("\n"):
            lines += textwrap.wrap(part, picture.shape[1] // CHARACTER_WIDTH, max_lines=MAX_LINES, placeholder=" ...")
        name = "/".join(Path(names[position]).parts[-2:])
        yield "\n".join([f"{name} {sides[position]}".strip(), *lines[:MAX_LINES]]), picture


def _picture(image: np.ndarray) -> np.ndarray:
    """A cached image as a tile: a 2D one in its own proportions, and a volume as three slices."""
    if image.ndim == 4:
        return overlay(image, size=128)
    channels, rows, columns = image.shape
    scale = (TILE_PIXELS / (rows * columns)) ** 0.5
    picture = Image.fromarray(image.transpose(1, 2, 0) if channels == 3 else image[0])
    return np.asarray(picture.resize((round(columns * scale), round(rows * scale)), Image.Resampling.BILINEAR))


def _forecast_answers(predictions: pd.DataFrame) -> dict[int, str]:
    """For each case, the likeliest class of each target with its probability: today's, and at the longest horizon."""
    years = predictions["horizon"].astype(float)
    shown = predictions[(years == 0) | (years == years.max())].rename_axis("position").reset_index()
    shown = shown.sort_values("grade_known", kind="stable").drop_duplicates(
        ["position", "target", "horizon"], keep="last"
    )
    lines: dict[int, list[str]] = {}
    for row in shown.sort_index().to_dict("records"):
        when = f" in {row['horizon']} y" if float(row["horizon"]) else ""
        percent = 100 * max(float(row[column]) for column in row if column.startswith("p_") and row[column])
        probability = "over 99%" if percent > 99 else f"{percent:.0f}%"
        lines.setdefault(row["position"], []).append(f"{row['target']}{when}: {row['predicted']} ({probability})")
    return {position: "\n".join(answer) for position, answer in lines.items()}
