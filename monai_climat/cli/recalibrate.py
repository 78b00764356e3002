"""`monai-climat recalibrate`"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    model: Annotated[str, typer.Argument(help="A trained grading bundle, or an installed model such as knee_kl.")],
    table: Annotated[Path, typer.Argument(help="Your site's visits, of which some or all are graded.")],
    output_dir: Annotated[Path, typer.Option("--output_dir", help="Where the results go.")],
    device: str = "auto",
) -> None:
    """Compare your cases with a grader's training cohort, and recalibrate it on those that are graded."""
    from monai_climat.apps.forecasting.recalibration import recalibrate

    typer.echo(recalibrate(model, table, output_dir, device=device))
