"""`monai-climat import`: from a dataset's download to a cohort table."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monai_climat import plugins
from monai_climat.cli import options
from monai_climat.errors import UserError

if TYPE_CHECKING:
    from monai_climat.data.imported import Imported

SETTINGS = options.SETTINGS


def command(
    context: typer.Context,
    format: Annotated[str, typer.Argument(help="oai, adni, iu_xray, mimic_cxr, r2gen, or a plugin's.")],
    source: Annotated[Path, typer.Argument(help="The download.")],
    output_dir: Annotated[
        Path, typer.Option("--output_dir", help="A new or empty folder for the table and dropped.csv.")
    ],
) -> None:
    """Turn a dataset's download into a cohort table.

    Whatever is left out is listed in dropped.csv with the reason. Further options, after SOURCE, go to the importer.
    """
    from monai_climat.output_folder import OutputFolder

    importer = plugins.get("importer", format)
    keywords = options.parse_options(f"importer '{format}'", importer, context.args)
    if not source.exists():
        raise UserError(f"{source} does not exist. Give the download's folder or file, before any further options.")
    folder = OutputFolder(output_dir.resolve())
    with folder.locked([source]):
        imported = importer(source.resolve(), folder.path, **keywords)
        with folder.writing() as staging:
            _write(imported, staging, folder.path)
    table = folder.path / imported.name
    for label, number in imported.flow.items():
        typer.echo(f"{number:>9,}  {label}")
    typer.echo(f"Wrote {table}, and dropped.csv beside it with {len(imported.dropped):,} things left out.")
    if imported.table.empty:
        raise UserError(f"Nothing in {source} could be kept. See the reasons in {table.with_name('dropped.csv')}.")
    typer.echo(f"Next: monai-climat check {shlex.quote(str(table))}")


def _write(imported: "Imported", staging: Path, output_dir: Path) -> None:
    from monai_climat.data.tables.table import write_table

    table = imported.table
    if "image" in table:  # Relative paths let the folder be moved with the images that it holds.
        images = table["image"].fillna("").map(str)
        table = table.assign(image=[image.removeprefix(f"{output_dir}{os.sep}") for image in images])
    write_table(table, staging / imported.name)
    write_table(imported.dropped, staging / "dropped.csv")
