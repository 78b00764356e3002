"""Rendering a template as one self-contained page. Every value is escaped, so users' text stays text."""

import base64
import io
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from monai_climat import __version__
from monai_climat.files import write_text
from monai_climat.metrics.wording import chance, horizon_name, listed, number, percent


def image_uri(picture: np.ndarray) -> str:
    """A uint8 picture, rows x columns with or without three colours last, as a data URI."""
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, format="JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("monai_climat.visualize"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.filters.update(
        number=number, chance=chance, percent=percent, image_uri=image_uri, horizon_name=horizon_name, listed=listed
    )
    environment.globals.update(version=__version__)
    return environment


def render(template: str, **context: object) -> str:
    """The text of a page from `templates/`."""
    return _environment().get_template(template).render(**context)


def write_page(path: str | Path, template: str, **context: object) -> None:
    """Write the text of a page, or of a figure, from `templates/`."""
    write_text(path, render(template, **context))
