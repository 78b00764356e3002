"""`monai-climat check`: every problem of a table at once, with row and remedy."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monai_climat.errors import UserError

if TYPE_CHECKING:
    from monai_climat.data.problems import Problem

ROWS_SHOWN = 20


def command(
    cohort: Annotated[Path, typer.Argument(help="A table of visits or of reports: CSV or .xlsx.")],
    targets: Annotated[
        str | None, typer.Option(help="The columns of grades. By default, one with a usual name.")
    ] = None,
    variables: Annotated[str, typer.Option(help='Columns as in "[age,sex]", or all, or none.')] = "all",
    classes: Annotated[str | None, typer.Option(help='Text grades in order, as in "{grade: [dry, wet]}".')] = None,
    final_grades: Annotated[
        str | None, typer.Option("--final_grades", help='Grades that last for good, as in "[dialysis]".')
    ] = None,
    horizons: Annotated[str | None, typer.Option(help='Years ahead, as in "[1,2,3]".')] = None,
    tolerance: Annotated[float, typer.Option(help="How many years a visit may lie from a horizon.")] = 0.5,
    quick: Annotated[bool, typer.Option("--quick", help="Read only the header of each image.")] = False,
    every_row: Annotated[bool, typer.Option("--every_row", help=f"List over {ROWS_SHOWN} rows of a kind.")] = False,
) -> None:
    """List every problem of a table and its images, with row and remedy.

    The exit status is 1 if any problem would stop training.
    """
    from monai_climat.apps.check import review
    from monai_climat.apps.forecasting.inspection import ColumnChoice

    choice = ColumnChoice(
        targets=_names(targets) or [],
        variables=variables.lower() if variables.lower() in ("all", "none") else _names(variables) or "none",
        classes=_setting("classes", classes),
        final_grades=_names(final_grades),
        horizons=_years(horizons),
        tolerance=tolerance,
    )
    found = review(cohort, choice, decode=not quick)
    typer.echo("\n".join(found.facts))
    _list(found.problems, None if every_row else ROWS_SHOWN)
    errors = sum(problem.fatal for problem in found.problems)
    typer.echo(f"\nErrors: {errors:,}. Warnings: {len(found.problems) - errors:,}.")
    if errors:
        given = {"targets": targets, "variables": variables, "classes": classes, "horizons": horizons}
        given["final_grades"] = final_grades
        options = [word for name, text in given.items() if text not in (None, "all") for word in (f"--{name}", text)]
        typer.echo(f"Next: put the errors right, then\n  monai-climat check {shlex.join([str(cohort), *options])}")
        raise typer.Exit(1)
    typer.echo("\n  ".join(["Next:", *found.commands]))


def _list(problems: list["Problem"], limit: int | None) -> None:
    from monai_climat.data.problems import by_kind

    for kind in by_kind(problems):
        level = "Error" if kind[0].fatal else "Warning"
        lines = [f"{level} in {', '.join(problem.place) or 'the table'}: {problem.message}" for problem in kind[:limit]]
        if len(kind) > len(lines):
            lines.append(f"... and {len(kind) - len(lines):,} more like these, which --every_row lists.")
        typer.echo("\n".join(["", *lines, f"  Remedy: {kind[0].remedy}"]))


def _setting(name: str, text: str | None) -> Any:
    """A list or a mapping as the bundle runner takes it. Every name stays text, `no` and `007` too."""
    if text is None:
        return None
    import yaml

    try:
        return yaml.load(text, Loader=yaml.BaseLoader)
    except yaml.YAMLError:
        raise UserError(f"--{name} {text!r} cannot be read. Check its brackets and quotation marks.") from None


def _names(text: str | None) -> list[str] | None:
    if text is None:
        return None
    return [name.strip(" '\"") for name in text.strip("[] ").split(",") if name.strip()]


def _years(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(years) for years in _names(text) or []]
    except ValueError:
        raise UserError(f'--horizons must be years, as in "[1,2,3]", not {text!r}.') from None
