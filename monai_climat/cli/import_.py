"""`monai-climat import`: from a dataset's download to a cohort table."""

import filecmp
import os
import shlex
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monai_climat import plugins
from monai_climat.cli import options
from monai_climat.errors import UserError
from monai_climat.files import atomic

if TYPE_CHECKING:
    from monai_climat.data.imported import Imported

SETTINGS = options.SETTINGS


def command(
    context: typer.Context,
    format: Annotated[str, typer.Argument(help="oai, adni, iu_xray, mimic_cxr, r2gen, or a plugin's.")],
    source: Annotated[Path, typer.Argument(help="The download.")],
    output_dir: Annotated[Path, typer.Option("--output_dir", help="Where the table and dropped.csv go.")],
) -> None:
    """Turn a dataset's download into a cohort table.

    Whatever is left out is listed in dropped.csv with the reason. Further options, after SOURCE, go to the importer.
    """
    importer = plugins.get("importer", format)
    keywords = options.parse_options(f"importer '{format}'", importer, context.args)
    if not source.exists():
        raise UserError(f"{source} does not exist. Give the download's folder or file, before any further options.")
    imported = importer(source.resolve(), output_dir.resolve(), **keywords)
    table = write_imported(imported, output_dir.resolve())
    for label, number in imported.flow.items():
        typer.echo(f"{number:>9,}  {label}")
    typer.echo(f"Wrote {table}, and dropped.csv beside it with {len(imported.dropped):,} things left out.")
    if imported.table.empty:
        raise UserError(f"Nothing in {source} could be kept. See the reasons in {table.with_name('dropped.csv')}.")
    typer.echo(f"Next: monai-climat check {shlex.quote(str(table))}")


def write_imported(imported: "Imported", folder: Path) -> Path:
    """Write the table and dropped.csv. A different table of the same name may have been edited, so it is kept."""
    from monai_climat.data.tables.table import write_table

    table, path = imported.table, folder / imported.name
    if "image" in table:  # so that the folder can be moved with the images that it holds
        images = table["image"].fillna("").map(str)
        table = table.assign(image=[image.removeprefix(f"{folder}{os.sep}") for image in images])
    write_table(imported.dropped, folder / "dropped.csv")
    with atomic(path) as unfinished:
        write_table(table, unfinished)
        if path.exists() and not filecmp.cmp(path, unfinished, shallow=False):
            names = (path.with_stem(f"{path.stem}-earlier-{number}") for number in count(1))
            kept = path.rename(next(name for name in names if not name.exists()))
            typer.echo(f"The earlier {path.name} differs, and is kept as {kept.name}.")
    return path
