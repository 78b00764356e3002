"""Taking a grader to a new site: how that site's cases differ, and a recalibration on a few graded ones."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.apps.workflow import write_refused
from monai_climat.calibration.site import SiteAdjustment, cross_validated
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.problems import raise_problems
from monai_climat.data.tables.table import write_table
from monai_climat.errors import UserError
from monai_climat.files import read_json, write_json, write_text
from monai_climat.networks.weights import save_tensors
from monai_climat.output_folder import OutputFolder

FEWEST_PEOPLE = 20
RECORD = "models/recalibration.json"
CARD_NOTICE = """\
> This copy was recalibrated on {people:,} people of another site. The figures below are those of the original model.

"""


def recalibrate(model: str | Path, table: Path, output_dir: Path, *, device: str = "auto") -> str:
    """Write comparison.csv and, if enough cases are graded, a recalibrated bundle. Returns a summary in words.

    Rows that the table marks as test are compared, but their grades are not used.
    """
    grader = Forecaster.load(model, device=device)
    _require_original_grader(grader)
    folder = OutputFolder(output_dir)
    if grader.bundle.is_relative_to(folder.path):
        raise UserError(f"{output_dir} holds the model that is to be recalibrated. Give a new --output_dir.")
    with folder.locked([table]), TemporaryDirectory() as cache:
        dataset, problems = grader.prepare(grader.read(table), Path(cache))
        raise_problems(problem for problem in problems if not problem.fatal or problem.row is None or not len(dataset))
        refused = [problem for problem in problems if problem.fatal]
        probabilities = grader.network_probabilities(dataset)[:, 0, 0, 0]
        labels = np.where(dataset.rows["split"] == "test", -1, dataset.arrays["label"][:, 0, 0])
        is_graded = labels >= 0
        graded = dataset.select(is_graded)
        people = graded.rows["subject"].nunique()
        _refuse_training_people(grader, graded)

        comparison = compare_grades(grader, probabilities, labels)
        lines = [
            f"{len(dataset):,} visits were answered, and {is_graded.sum():,} of them are graded. Shares of the grades:",
            comparison.dropna(axis=1).to_string(index=False, float_format="{:.0%}".format),
        ]
        if refused:
            lines.append(f"{len({problem.row for problem in refused}):,} row(s) were refused; failed.csv lists them.")
        with folder.writing(replacing=("bundle", "failed.csv", "scores.csv")) as staging:
            write_table(comparison, staging / "comparison.csv")
            write_refused(refused, staging)
            if people < FEWEST_PEOPLE:
                needed = f"the grades of {FEWEST_PEOPLE} people in the column '{grader.schema.targets[0]}'"
                return "\n".join([*lines, f"Nothing was recalibrated: that needs {needed}, and there are {people}."])
            log_probs = np.log(probabilities[is_graded].clip(1e-12))
            scores = _adjust(grader, log_probs, labels[is_graded], graded.rows["subject"].to_numpy(str))
            write_table(scores, staging / "scores.csv")
            _write_bundle(grader, staging / "bundle", people)
    lines += ["On the graded visits, each held out in turn:", scores.round(3).to_string(index=False)]
    if scores["log_loss"].idxmin() == 0:
        lines.append("Recalibration did not help on these visits, so keep the original model.")
    return "\n".join([*lines, f"The recalibrated model is {output_dir / 'bundle'}"])


def compare_grades(grader: Forecaster, probabilities: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """Each grade's share in training, by the model at this site, and by the model and the readers where graded."""
    is_graded = labels >= 0
    num_grades = probabilities.shape[1]
    count = is_graded.sum() or np.nan
    in_training = torch.stack([member.todays_frequencies()[0] for member in grader.members]).mean(dim=0)
    return pd.DataFrame(
        {
            "grade": grader.schema.classes[grader.schema.targets[0]][:num_grades],
            "training_cohort": in_training.numpy(force=True),
            "model_here": probabilities.mean(axis=0),
            "model_where_graded": probabilities[is_graded].sum(axis=0) / count,
            "your_grades": np.bincount(labels[is_graded], minlength=num_grades) / count,
        }
    )


def _require_original_grader(grader: Forecaster) -> None:
    if grader.horizons or len(grader.schema.targets) > 1 or grader.members[0].transition_model is None:
        raise UserError(
            f"{grader.bundle} is not a default grader of one target today, so it cannot be recalibrated this way. "
            "Fine-tune it with --start_from."
        )
    if grader.found.format_version == 1:
        raise UserError(f"{grader.bundle} is a bundle of format 1. Train it again, or fine-tune it with --start_from.")
    if (grader.bundle / RECORD).exists():
        raise UserError(f"{grader.bundle} has been recalibrated already. Give the original model.")


def _refuse_training_people(grader: Forecaster, graded: CaseDataset) -> None:
    people = grader.training_people()
    if people and (known := people.overlap(graded.cohort, graded.images.digests)):
        raise UserError(f"{graded.name} holds people whom the model was trained on, such as '{known[0]}'. Remove them.")


def _adjust(grader: Forecaster, log_probs: np.ndarray, labels: np.ndarray, subjects: np.ndarray) -> pd.DataFrame:
    """Adjust the grader's weights and prediction sets in place. Returns the scores before and after."""
    adjustment = SiteAdjustment.fit(log_probs, labels)
    for member in grader.members:
        member.adjust_today(adjustment.scale, torch.from_numpy(adjustment.bias))
    held_out = cross_validated(log_probs, labels, subjects)
    calibration = grader.calibrations[0]
    calibration.temperatures /= adjustment.scale
    num_classes = calibration.num_classes
    padded = np.pad(np.exp(held_out), ((0, 0), (0, num_classes[0] - held_out.shape[1])))  # with any final states
    calibration.fit_sets(padded[:, None, None], labels[:, None, None], num_classes)
    stages = {"original": log_probs, "recalibrated": held_out}
    rows = [
        (name, -stated[np.arange(len(labels)), labels].mean(), (stated.argmax(axis=1) == labels).mean())
        for name, stated in stages.items()
    ]
    return pd.DataFrame(rows, columns=["model", "log_loss", "accuracy"])


def _write_bundle(grader: Forecaster, folder: Path, people: int) -> None:
    shutil.copytree(grader.bundle, folder, copy_function=shutil.copyfile)
    save_tensors(dict(grader.network.cpu().state_dict()), folder / "models/model.pt")
    saved = read_json(folder / "models/forecast.json")
    write_json(folder / "models/forecast.json", saved | {"calibrations": [grader.calibrations[0].to_dict()]})
    write_json(folder / RECORD, {"people": people})
    card = folder / "docs/README.md"
    write_text(card, CARD_NOTICE.format(people=people) + card.read_text(encoding="utf-8"))
