"""`monai-climat serve`"""

from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Annotated

import typer

from monai_climat import __version__
from monai_climat.errors import UserError


def command(
    bundles: Annotated[list[Path], typer.Argument(metavar="RUN/bundle...", help="Trained bundles, or knee_kl.")],
    studies: Annotated[Path, typer.Option(help="The folder of images. Nothing outside it is served.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Any but loopback needs $MONAI_CLIMAT_PASSWORD.")] = "127.0.0.1",
    cohort: Annotated[
        Path | None, typer.Option(help="The studies' values. By default visits.csv or studies.csv in the folder.")
    ] = None,
    output_dir: Annotated[
        Path | None, typer.Option("--output_dir", help="For labels and fine-tuned models. By default DIR/monai_label.")
    ] = None,
    device: str = "auto",
    precision: str = "auto",
    ssl_certfile: Annotated[Path | None, typer.Option("--ssl_certfile", exists=True, help="Serve HTTPS.")] = None,
    ssl_keyfile: Annotated[Path | None, typer.Option("--ssl_keyfile", exists=True)] = None,
) -> None:
    """Serve trained bundles through MONAI Label, with a page for grading and correcting."""
    try:
        ready = version("monailabel") and version("monai-climat-label") == __version__
    except PackageNotFoundError:
        ready = False
    if not ready:
        raise UserError("The MONAI Label app of this release is not installed. Run: monai-climat install-label")
    from monai_climat_label.server import serve

    serve(
        bundles,
        studies,
        host=host,
        port=port,
        cohort=cohort,
        output_dir=output_dir,
        device=device,
        precision=precision,
        ssl_certfile=ssl_certfile,
        ssl_keyfile=ssl_keyfile,
    )
