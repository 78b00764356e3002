"""The `monai-climat` command. Each command's module imports what it needs only when it runs."""

from importlib import import_module

import typer

from monai_climat.errors import one_line_errors

COMMANDS = (
    "predict",
    "recalibrate",
    "demo",
    "new",
    "import",
    "check",
    "compare",
    "score",
    "export",
    "install-label",
    "serve",
    "plugins",
)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Forecast disease trajectories and draft chest X-ray reports. Research software, not a medical device.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in COMMANDS:
        module = import_module(f"{__name__}.{'import_' if name == 'import' else name.replace('-', '_')}")
        app.command(name, **getattr(module, "SETTINGS", {}))(module.command)
    return app


def main(args: list[str] | None = None) -> None:
    with one_line_errors():
        build_app()(args, prog_name="monai-climat")
