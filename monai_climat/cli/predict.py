"""`monai-climat predict`"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    model: Annotated[str, typer.Argument(help="A trained bundle, or an installed model's name, such as knee_kl.")],
    inputs: Annotated[list[Path], typer.Argument(help="Image files, folders of them, or one table.")],
    output_dir: Annotated[Path, typer.Option("--output_dir", "--output-dir", help="A new or empty folder.")],
    side: Annotated[str, typer.Option(help="L or R, if the model needs a side and the files name none.")] = "",
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    precision: Annotated[str, typer.Option(help="auto, float32 or bfloat16.")] = "auto",
) -> None:
    """Answer images, or a table's rows, with a trained model.

    Writes predictions.csv, and sheet.png, which shows what the network was given with its answers. Whatever cannot be
    answered is listed in failed.csv, and the exit status is then 1.
    """
    from monai_climat.apps.predict import predict

    predict(model, inputs, output_dir, side=side, device=device, precision=precision)
