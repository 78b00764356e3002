"""`monai-climat export`"""

from pathlib import Path
from typing import Annotated

import typer

import monai_climat
from monai_climat import plugins
from monai_climat.cli import options
from monai_climat.errors import UserError

SETTINGS = options.SETTINGS
MOST_LISTED = 5


def command(
    context: typer.Context,
    format: Annotated[str, typer.Argument(help="onnx, dicom_sr, or a plugin's.")],
    bundle: Annotated[Path, typer.Argument(help="A trained bundle.")],
    output_dir: Annotated[Path, typer.Option("--output_dir", help="Where the files go.")],
    device: str = "auto",
) -> None:
    """Export a trained bundle, or its answers, for other software.

    Further options, after BUNDLE, go to the exporter. dicom_sr needs --cohort TABLE.
    """
    from monai_climat.output_folder import OutputFolder

    exporter = plugins.get("exporter", format)
    keywords = options.parse_options(f"exporter '{format}'", exporter, context.args)
    # Two exports in one folder could not be told apart.
    if other := min(output_dir.glob("[!.]*"), default=None):
        raise UserError(f"{output_dir} already holds other files, such as {other.name}. Use a new --output_dir.")
    predictor = monai_climat.load(bundle, device=device)
    folder = OutputFolder(output_dir)
    with folder.locked(), folder.writing() as staging:
        files = [output_dir / file.relative_to(staging) for file in exporter(predictor, staging, **keywords)]
    for file in files[:MOST_LISTED]:
        typer.echo(f"Wrote {file}")
    if len(files) > MOST_LISTED:
        typer.echo(f"and {len(files) - MOST_LISTED:,} more.")
