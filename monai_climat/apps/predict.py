"""`monai-climat predict`: inference on image files, folders or a table, with a sheet of the answers."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from monai_climat import register_components
from monai_climat.apps.answer_sheet import write_answer_sheet
from monai_climat.apps.bundle_io import find_bundle, read_inference_config
from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.predictor import Predictor
from monai_climat.apps.run_folder import open_run, say
from monai_climat.apps.task import find_task
from monai_climat.apps.workflow import OPTIONAL_RESULTS, write_refused
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.images.folders import find_images
from monai_climat.data.problems import Problem, raise_problems
from monai_climat.data.tables.files import UNREADABLE, column_name, read_rows
from monai_climat.data.tables.table import read_table, resolve_paths, write_table
from monai_climat.errors import UserError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".xlsx", ".xlsm", *UNREADABLE)
CASE_COLUMNS = ("subject", "side", "time", "study")
PROGRESS_BAR = {"_target_": "ignite.handlers.ProgressBar", "desc": "Predicting", "disable": None}


def predict(
    model: str | Path,
    inputs: Sequence[Path],
    output_dir: Path,
    *,
    side: str = "",
    device: str = "auto",
    precision: str = "auto",
) -> None:
    """Write what `run inference` writes, with each case's `image`, and a sheet. Raises if any case was refused.

    Args:
        model: a trained bundle, or an installed model's name.
        inputs: image files and folders of them, or one table.
        output_dir: a new or empty folder.
        side: the side of every image, "L" or "R".
        device: "auto", "cpu", "cuda" or "cuda:N".
        precision: "auto", "float32" or "bfloat16".
    """
    is_table = any(path.name.lower().endswith(TABLE_SUFFIXES) and not path.is_dir() for path in inputs)
    if is_table and (len(inputs) > 1 or side):
        raise UserError("A table must be the only input, and holds the sides itself. Give one table, or only images.")
    if side.upper() not in ("L", "R", ""):
        raise UserError(f"--side cannot be {side!r}. Give L or R.")
    register_components()
    bundle = find_bundle(model)
    task = find_task(bundle.task)
    settings = {"cohort": inputs[0], "output_dir": output_dir, "device": device, "precision": precision}
    raw = read_inference_config(bundle) | settings | {"handlers": [PROGRESS_BAR]}
    given = GivenConfig(raw, bundle.root / "configs", task.inference_settings)
    predictor = task.predictor(given.config)
    cases = _table_cases(inputs[0]) if is_table else _image_cases(predictor, inputs, side.upper(), output_dir)

    with open_run(given) as run, TemporaryDirectory() as cache:
        table = predictor.read(inputs[0] if cases is None else _with_blank_variables(predictor, cases))
        dataset, problems = predictor.prepare(table, Path(cache))
        raise_problems(problem for problem in problems if not problem.fatal or problem.row is None)
        refused = [problem for problem in problems if problem.fatal]
        if cases is None:
            images = predictor.rows_of(table).visits.set_index("row")["image"].to_dict()
        else:
            images = cases["image"].to_dict()
            refused = [replace(problem, row=cases.index[(problem.row or 0) - 1]) for problem in refused]
        run.claim(dataset, [predictor.digest])
        earlier_sheets = [sheet.name for sheet in run.path.glob("sheet*.png")]
        with run.writing(replacing=[*OPTIONAL_RESULTS, *earlier_sheets]) as staging:
            if len(dataset):
                task.write_predictions(predictor, dataset, given.settings, staging)
                _add_images(predictor, dataset, staging)
            else:
                write_table(pd.DataFrame(columns=["image"]), staging / "predictions.csv")
            write_refused(refused, staging, images)

        say(f"Wrote {len(dataset):,} answer(s) to {run.path / 'predictions.csv'}")
        if (run.path / "sheet.png").exists():
            say(f"Open {run.path / 'sheet.png'} to check what the network was shown.")
        if refused:
            run.await_corrections(dataset)
            raise _not_answered(refused, images, run.path / "failed.csv", takes_side=not is_table)
        run.finish()


def _image_cases(predictor: Predictor, inputs: Sequence[Path], side: str, output_dir: Path) -> pd.DataFrame:
    """A row for each image, whose subject is its path below the folder that holds them all. The index counts from 1."""
    if not predictor.uses_images:
        raise UserError(f"{predictor.bundle} does not read images. Give a table of its variables.")
    found = find_images(inputs, volumes=predictor.spatial_dims == 3, skip=[output_dir])
    if not found.images:
        raise UserError(f"There is no image in {', '.join(map(str, inputs))}. Give DICOM, PNG, JPEG, TIFF or NIfTI.")
    if found.others:
        say(f"Left out {len(found.others):,} file(s) that are no images, such as {found.others[0]}")
    root = os.path.commonpath([image.parent for image in found.images])
    subjects = [image.relative_to(root).as_posix() for image in found.images]
    cases = pd.DataFrame({"subject": subjects, "image": map(str, found.images)}, index=range(1, len(subjects) + 1))
    return cases.assign(side=side) if side else cases


def _table_cases(path: Path) -> pd.DataFrame | None:
    """The rows of a list of images that names no subjects, by row number. None for a table that inference takes."""
    try:
        with closing(read_rows(path, ["image"])) as rows:
            header = {column_name(cell) for cell in next(rows)[1]}
    except UserError:  # it has no images, or a fault that its own reader will name
        return None
    if not header.isdisjoint({"subject", "study"}):
        return None
    table = read_table(path, expected=["image"])
    return table.assign(subject=table["image"], image=resolve_paths(table["image"], path.parent))


def _with_blank_variables(predictor: Predictor, cases: pd.DataFrame) -> pd.DataFrame:
    """Images alone are answered as visits whose variables are all missing."""
    schema = getattr(predictor, "schema", None)
    variables = [column for variable in schema.variables for column in variable.columns] if schema else []
    if not variables or not set(variables).isdisjoint(cases):
        return cases
    say(
        f"The model's {len(variables)} variable(s), such as {variables[0]}, count as missing. Give a table to use them."
    )
    return cases.reindex(columns=[*cases, *variables])


def _add_images(predictor: Predictor, dataset: CaseDataset, folder: Path) -> None:
    """Add the column `image` to predictions.csv, whose rows follow the dataset's cases, and draw the sheet."""
    if not predictor.uses_images:
        return
    table = pd.read_csv(folder / "predictions.csv", dtype=str, keep_default_na=False)
    names = table[[column for column in CASE_COLUMNS if column in table]]
    positions = (names != names.shift()).any(axis=1).cumsum().to_numpy() - 1
    table.insert(0, "image", dataset.rows["image"].to_numpy(object)[positions])
    # The other cells have been made safe for a spreadsheet already, and an absolute path is no formula.
    table.to_csv(folder / "predictions.csv", index=False, lineterminator="\r\n", encoding="utf-8")
    write_answer_sheet(folder / "sheet.png", predictor, dataset, table.set_axis(positions))


def _not_answered(refused: Sequence[Problem], images: dict[int, str], listing: Path, *, takes_side: bool) -> UserError:
    first = refused[0]
    image = images.get(first.row or 0)
    reason = f"{first.message} {first.remedy}".strip()
    if takes_side and first.column == "side":
        reason += " For image files, pass --side."
    example = f"{image}: {reason.removeprefix(f'{image}: ')}" if image else f"Row {first.row}: {reason}"
    count = len({problem.row for problem in refused})
    return UserError(f"{count:,} case(s) were not answered; {listing} lists them. {example}")
