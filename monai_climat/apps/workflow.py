"""The commands of every bundle: train, evaluate and infer. A `Task` supplies the steps in which bundles differ."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from monai_climat import distributed
from monai_climat.apps.bundle_io import write_bundle
from monai_climat.apps.config import RawConfig
from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.predictor import Predictor
from monai_climat.apps.run_folder import RunFolder, open_run, say
from monai_climat.apps.task import Evaluation, Plan, Task, Verdict
from monai_climat.apps.tracking import with_tracking
from monai_climat.data.cohort.people import TrainingPeople
from monai_climat.data.cohort.splits import check_splits
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.problems import Problem, raise_problems
from monai_climat.data.tables.table import write_table
from monai_climat.errors import UserError

UNCHECKED_PEOPLE = (
    "It could not be checked whether {model} was trained on any of these people, because its run folder is not beside "
    "its bundle. If it was, the scores are too good."
)
OPTIONAL_RESULTS = ("failed.csv", "pages", "overlays", "tables", "figures")


def train(task: Task[Any], raw: RawConfig, folder: Path) -> None:
    """Train, write the trained bundle, and score the test split once with that bundle."""
    given = GivenConfig(with_tracking(raw), folder, task.training_settings)
    with open_run(given) as run:
        plan = task.plan(given, run)
        people = _training_people(plan)
        if run.claim(plan.dataset, [source.digest for source in plan.sources]):
            say(f"This run has already finished. Open {run.path / 'summary.html'}")
            return
        with run.writing() as staging:
            run.write_config(plan.config, staging)
            write_table(plan.splits, staging / "split.csv")
            people.write(staging)

        trained = task.fit(plan, run)
        run.write_history()
        with run.writing() as staging:
            write_bundle(staging / "bundle", trained, given, plan.config, task.name, task.default_bundle)
        distributed.barrier()

        predictor = task.predictor.load(run.path, device=plan.config["device"], precision=given.settings.precision)
        evaluation = Evaluation([], given.settings, plan.flow, plan.notes, run.path, plan, run.history_table())
        refused = []
        for member, table in task.test_tables(plan, predictor):
            dataset, problems = member.prepare(table, run.cache, labelled=True)
            # A fault of the whole test split was reported before training, and must not cost the trained model.
            evaluation.notes += [str(problem) for problem in problems if problem.fatal and problem.row is None]
            refused += [problem for problem in problems if problem.fatal and problem.row is not None]
            evaluation.parts.append((member, dataset))
        verdict = _score(task, evaluation, refused, run)
        run.finish(trained_model=predictor.digest)
        if verdict.is_usable:
            config = shlex.quote(str(run.path / "bundle/configs/inference.json"))
            say(f"Next: python -m monai.bundle run inference --config_file {config} --cohort NEW.csv --output_dir OUT")


def evaluate(task: Task[Any], raw: RawConfig, folder: Path) -> None:
    """Score a trained bundle on people it has not seen: a table's test split if it marks one, or else all of it."""
    given = GivenConfig(raw, folder, task.evaluation_settings)
    with open_run(given) as run:
        predictor = task.predictor(given.config)
        table = predictor.read(run.cohort, labelled=True)
        rows = predictor.rows_of(table)
        raise_problems(check_splits(rows))
        flow = predictor.table_flow(table)
        is_test = (rows.visits["split"] == "test").to_numpy()
        if is_test.any() and not is_test.all():
            say(f"Scoring the {is_test.sum():,} {predictor.cases} marked test, of {len(rows):,}.")
            flow["Left out: not marked test"] = int((~is_test).sum())
            table = table.select(is_test)
        dataset, refused = _answerable(predictor, table, run, labelled=True)

        training_run = predictor.find_training_run(given.settings.training_run)
        evaluation = Evaluation([(predictor, dataset)], given.settings, flow, [], training_run)
        if (people := TrainingPeople.read(training_run) if training_run else None) is None:
            evaluation.notes.append(UNCHECKED_PEOPLE.format(model="the model") + " Give it with --training_run.")
        else:
            _refuse_training_people(people, dataset)
        run.claim(dataset, [predictor.digest])
        _score(task, evaluation, refused, run)
        _finish(run, dataset, refused)


def infer(task: Task[Any], raw: RawConfig, folder: Path) -> None:
    """Answer every case of a table. Those that cannot be answered go to failed.csv, and the exit status is then 1."""
    given = GivenConfig(raw, folder, task.inference_settings)
    with open_run(given) as run:
        predictor = task.predictor(given.config)
        dataset, refused = _answerable(predictor, predictor.read(run.cohort), run)
        run.claim(dataset, [predictor.digest])
        with run.writing(replacing=OPTIONAL_RESULTS) as staging:
            task.write_predictions(predictor, dataset, given.settings, staging)
            write_refused(refused, staging)
        say(f"Wrote the answers for {len(dataset):,} {predictor.cases} to {run.path / 'predictions.csv'}")
        _finish(run, dataset, refused)


def write_refused(refused: Sequence[Problem], folder: Path, images: Mapping[int, str] | None = None) -> None:
    """Write failed.csv, if any row was refused. `images` adds a column with the image of each row number."""
    if refused:
        reasons = [(p.row, p.column, p.value, f"{p.message} {p.remedy}".strip()) for p in refused]
        table = pd.DataFrame(reasons, columns=["row", "column", "value", "reason"])
        if images and any(images.values()):
            table.insert(0, "image", table["row"].map(images))
        write_table(table.sort_values("row", kind="stable"), folder / "failed.csv")


def _answerable(
    predictor: Predictor, table: Any, run: RunFolder, *, labelled: bool = False
) -> tuple[CaseDataset, list[Problem]]:
    """The cases that can be answered, and why the others cannot. Stops if there are none, or the whole table is bad."""
    dataset, problems = predictor.prepare(table, run.cache, labelled=labelled)
    raise_problems(problem for problem in problems if not problem.fatal or problem.row is None or not len(dataset))
    return dataset, [problem for problem in problems if problem.fatal]


def _score(task: Task[Any], evaluation: Evaluation, refused: Sequence[Problem], run: RunFolder) -> Verdict:
    if not any(len(dataset) for _, dataset in evaluation.parts):
        raise_problems(refused)
    if count := len({problem.row for problem in refused}):
        note = f"The model refused {count:,} row(s), as it would in use, so they are not scored. failed.csv lists them."
        flow = evaluation.flow | {"Left out: refused by the model": count}
        evaluation = replace(evaluation, flow=flow, notes=[*evaluation.notes, note])
    with run.writing(replacing=OPTIONAL_RESULTS) as staging:
        verdict = task.write_evaluation(evaluation, staging)
        write_refused(refused, staging)
    say(f"{verdict.text}\nOpen {run.path / 'summary.html'}")
    return verdict


def _finish(run: RunFolder, dataset: CaseDataset, refused: Sequence[Problem]) -> None:
    if not refused:
        run.finish()
        return
    run.await_corrections(dataset)
    count = len({problem.row for problem in refused})
    raise UserError(
        f"{count:,} row(s) were not answered; {run.path / 'failed.csv'} lists them. Correct them in the table and run "
        f"the same command again. {refused[0]}"
    )


def _training_people(plan: Plan) -> TrainingPeople:
    """Those whom the new model will have seen. The test split may hold none whom a model that it starts from saw."""
    is_test = (plan.dataset.rows["split"] == "test").to_numpy()
    learned = plan.dataset.select(~is_test)
    people = TrainingPeople.of(learned.cohort, plan.identifying_columns, learned.images.digests)
    for source in plan.sources:
        if (earlier := source.training_people()) is None:
            plan.notes.append(UNCHECKED_PEOPLE.format(model="the starting model"))
        else:
            _refuse_training_people(earlier, plan.dataset.select(is_test) if is_test.any() else plan.dataset)
            people = earlier + people
    return people


def _refuse_training_people(people: TrainingPeople, dataset: CaseDataset) -> None:
    if known := people.overlap(dataset.cohort, dataset.images.digests):
        raise UserError(
            f"{dataset.name} holds at least {len(known)} of the people whom this model was trained or calibrated on, "
            f"such as '{known[0]}', so its scores would be too good. Remove those in the run's split.csv."
        )
