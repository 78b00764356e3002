"""`monai-climat new`"""

import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from monai_climat import plugins
from monai_climat.apps.bundles import NAMES, packaged_bundle
from monai_climat.errors import UserError, require_choice


def command(
    bundle: Annotated[str, typer.Argument(help=f"One of: {', '.join(NAMES)}. Or a trained model, such as knee_kl.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Copy a bundle out of the installed package, to run or to edit."""
    models = plugins.names("model")
    require_choice("bundle", bundle, [*NAMES, *models])
    source = Path(plugins.get("model", bundle)) if bundle in models else packaged_bundle(bundle)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists and is not an empty folder. Give a new one.")
    shutil.copytree(source, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    run_id, file = ("evaluating", "evaluate.json") if bundle in models else ("training", "train.yaml")
    config = shlex.quote(str(folder / "configs" / file))
    print(f"Next: python -m monai.bundle run {run_id} --config_file {config} --cohort TABLE.csv --output_dir RUN")
