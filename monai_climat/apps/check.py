"""Everything that can be said about a table before training: its facts, its problems and the command to train."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from monai_climat.apps.forecasting.inspection import ColumnChoice, inspect_columns
from monai_climat.apps.forecasting.spec import ForecastSpec
from monai_climat.data.cohort.checks import run_checks
from monai_climat.data.cohort.columns import USUAL_TARGETS
from monai_climat.data.cohort.splits import assign_splits
from monai_climat.data.cohort.visits import Cohort, inspect_cohort
from monai_climat.data.images.checks import check_pixels
from monai_climat.data.images.sides import with_tagged_sides
from monai_climat.data.problems import Problem, as_argument
from monai_climat.data.reports.finding_table import columns_of
from monai_climat.data.reports.findings import FINDINGS
from monai_climat.data.tables.files import column_name, read_rows
from monai_climat.errors import UserError

USUAL_HORIZONS = (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0)
SUGGESTED_HORIZONS = 4
LEAST_PEOPLE_TO_SPLIT = 3


@dataclass
class Review:
    facts: list[str]
    problems: list[Problem]
    commands: list[str] = field(default_factory=list)


def review(path: Path, choice: ColumnChoice, *, decode: bool = True) -> Review:
    """Check a table of reports, or one of visits as a forecaster with these settings would read it."""
    with closing(read_rows(path, ["subject"])) as rows:
        header = {column_name(cell) for cell in next(rows)[1]}
    if not choice.targets and _is_report_table(header):
        return _review_reports(path, decode)
    cohort, side_problems = with_tagged_sides(inspect_cohort(path))
    found = _review_rows(cohort, "visits", decode)
    found.problems += side_problems
    try:
        if len(cohort):
            _review_columns(cohort, found, choice)
    except UserError as error:
        message, _, remedy = str(error).rpartition(". ")
        found.problems.append(Problem(cohort.name, message=f"{message}.", remedy=remedy))
    return found


def _is_report_table(header: set[str]) -> bool:
    """Whether these are the columns of reports or of findings' labels, and not those of graded visits."""
    has_grades = not header.isdisjoint(USUAL_TARGETS)
    if "report" in header:
        return "study" in header or not has_grades
    return "image" in header and not has_grades and any(columns_of(finding, header) for finding in FINDINGS)


def _review_reports(path: Path, decode: bool) -> Review:
    from monai_climat.data.reports.studies import inspect_studies

    studies, problems = inspect_studies(path)
    found = _review_rows(Cohort.of_rows(studies.name, studies.frame), "studies", decode)
    named = {(problem.row, problem.column) for problem in problems if problem.fatal}
    found.problems = problems + [problem for problem in found.problems if (problem.row, problem.column) not in named]
    found.commands = _training("chest_report", str(path), {})
    return found


def _review_rows(cohort: Cohort, what: str, decode: bool) -> Review:
    visits = cohort.visits
    problems = run_checks(cohort)
    if decode:
        failed = [problem.row for problem in problems if problem.column == "image" and problem.fatal]
        known = set(problems)
        problems += [new for new in check_pixels(cohort.select(~visits["row"].isin(failed))) if new not in known]
    people, images = visits["subject"].nunique(), (visits["image"] != "").sum()
    facts = [f"{cohort.name}: {cohort.is_visit.sum():,} {what} of {people:,} people, {images:,} with an image."]
    if splits := visits[visits["split"] != ""].groupby("split")["subject"].nunique().to_dict():
        facts.append(f"People by split: {_counts(splits)}.")
    return Review(facts, problems)


def _review_columns(cohort: Cohort, found: Review, choice: ColumnChoice) -> None:
    targets = choice.targets or [name for name in USUAL_TARGETS if name in cohort.columns][:1]
    choice = replace(choice, targets=targets, usual_horizons=USUAL_HORIZONS)
    spec, problems = inspect_columns(cohort, _learned_rows(cohort, targets), choice)
    schema = spec.schema
    found.problems += problems
    kinds = [f"{v.name} ({len(v.categories)} categories)" if v.categories else v.name for v in schema.variables]
    found.facts.append(f"Variables: {', '.join(kinds) or 'none'}.")
    if not targets:
        found.facts.append("No target was checked, since no column has a usual name for one.")
        found.commands = [f"monai-climat check {shlex.quote(cohort.name)} --targets COLUMN"]
    if not schema.targets:
        return

    for target, grades in zip(schema.targets, schema.grades(cohort).T, strict=True):
        sizes = np.bincount(grades[grades >= 0], minlength=len(schema.classes[target]))
        by_grade = dict(zip(schema.classes[target], sizes.tolist(), strict=True))
        found.facts.append(f"Visits by {target}, best to worst: {_counts(by_grade)}.")
        if states := schema.final_states[target]:
            found.facts.append(f"Final states of {target}: {', '.join(states)}.")
    labelled = _labelled_visits(spec, cohort)
    counts = dict(zip(spec.horizons, labelled.tolist(), strict=True))
    horizons = spec.horizons
    if choice.horizons is None:
        horizons = [years for years in horizons if counts[years] > len(cohort) / 10][:SUGGESTED_HORIZONS]
    if horizons:
        found.facts.append(f"Labelled visits by years ahead: {_counts({f'{h:g}': counts[h] for h in horizons})}.")

    settings = {
        "targets": as_argument(schema.targets),
        "horizons": shlex.quote(f"[{','.join(f'{years:g}' for years in horizons)}]"),
        "tolerance": f"{choice.tolerance:g}",
        "variables": choice.variables
        if isinstance(choice.variables, str)
        else as_argument(list(choice.variables or [])),
    }
    if isinstance(choice.final_grades, list):
        settings["final_grades"] = as_argument(choice.final_grades)
    if isinstance(choice.classes, Mapping):
        settings["classes"] = as_argument({column: list(names) for column, names in choice.classes.items()})
    found.commands = _training("trajectory", cohort.name, settings)


def _labelled_visits(spec: ForecastSpec, cohort: Cohort) -> np.ndarray:
    """For each horizon, the visits with a later grade. If none has one, those that were followed for so long."""
    observed, follow_ups = spec.observed(cohort)
    later = observed[:, :, 1:]
    is_graded = ((later >= 0) & (later < np.array(spec.num_grades)[:, None])).any(axis=1)
    if not is_graded.any() and any(spec.final_states.values()):
        return (follow_ups[0].years[:, None] >= spec.horizons).sum(axis=0)
    return is_graded.sum(axis=0)


def _learned_rows(cohort: Cohort, targets: Sequence[str]) -> np.ndarray:
    """The rows that a training with the default split would learn from. All, in a table that it could not split."""
    with suppress(UserError):
        if cohort.visits["subject"].nunique() >= LEAST_PEOPLE_TO_SPLIT:
            return assign_splits(cohort, targets or None, seed=0) != "test"
    return np.ones(len(cohort), bool)


def _counts(counts: Mapping[str, int]) -> str:
    return "; ".join(f"{name}: {count:,}" for name, count in counts.items())


def _training(bundle: str, table: str, settings: Mapping[str, str]) -> list[str]:
    """The commands that train a bundle, beginning with one that fetches it if this folder has no copy."""
    folder = Path("bundles", bundle)
    options = "".join(f" --{name} {value}" for name, value in settings.items())
    train = (
        f"python -m monai.bundle run training --config_file {(folder / 'configs/train.yaml').as_posix()} "
        f"--cohort {shlex.quote(table)} --output_dir run{options}"
    )
    return [train] if folder.is_dir() else [f"monai-climat new {bundle} {folder.as_posix()}", train]
