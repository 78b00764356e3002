"""`run evaluating` for the chest_report bundle, and the scoring that ends a training run."""

from dataclasses import replace

import numpy as np
import pandas as pd

from monai_climat import distributed
from monai_climat.apps.demos import is_made_up
from monai_climat.apps.reporting.baselines import FILE, ReportLibrary, answers_from_each_other
from monai_climat.apps.reporting.model_card import describe_model
from monai_climat.apps.reporting.predictor import Reporter
from monai_climat.apps.reporting.samples import StudySamples
from monai_climat.apps.reporting.settings import EvaluationSettings
from monai_climat.apps.run_folder import RunFolder, bundle_command, say
from monai_climat.data.problems import raise_problems
from monai_climat.data.reports.studies import label_studies, read_studies
from monai_climat.data.tables.table import write_table
from monai_climat.errors import UserError
from monai_climat.files import write_json
from monai_climat.metrics.report.scores import score_reports
from monai_climat.metrics.wording import number
from monai_climat.visualize.report_summary import ReportExample, write_report_summary

EXAMPLES = 8


def evaluate() -> None:
    """Score a trained bundle on people it has not seen: a table's test split if it marks one, or else all of it."""
    with bundle_command(EvaluationSettings) as (config, settings, run):
        reporter, studies = Reporter(config), read_studies(settings.cohort)
        library = ReportLibrary.find(settings.training_run or reporter.bundle.parent, reporter.digest)
        if settings.training_run and library is None:
            raise UserError(f"{settings.training_run} has no {FILE} of this model. Give the run that trained it.")
        flow = studies.flow
        if (tested := (studies.frame["split"] == "test").to_numpy()).any() and not tested.all():
            say(f"Scoring the {tested.sum():,} studies marked test, of {len(studies):,}.")
            flow["studies left out: not marked test"] = int((~tested).sum())
            studies = replace(studies, frame=studies.frame[tested], given_findings=studies.given_findings[tested])
        samples, problems = reporter.prepare(studies, run.cache, label_studies(studies, settings.labeller))
        raise_problems(problems)
        reporter.refuse_known_people(samples.cohort, samples.images)
        run.claim(samples.digest(reporter.digest))
        write_evaluation(run, reporter, samples, library, flow)


def write_evaluation(
    run: RunFolder, reporter: Reporter, samples: StudySamples, library: ReportLibrary | None, flow: dict[str, int]
) -> None:
    """Write predictions.csv, baselines.csv, metrics.json and summary.html."""
    tables, parts = zip(*((part.table, part.descriptors) for part in reporter.draft(samples)), strict=True)
    shown = _example_rows(samples)
    explained = reporter.explained(samples.select(shown))
    if not distributed.is_writer():
        return
    predictions, descriptors = pd.concat(tables, ignore_index=True), np.concatenate(parts)
    predictions.insert(1, "reference", samples.frame["report"])
    baselines = library.answers(descriptors) if library else answers_from_each_other(samples, descriptors)
    source = "the training split" if library else "the other half of the people in the evaluated table"
    if library is None:
        say(f"The training run is not beside the bundle (see --training_run), so the baselines draw on {source}.")

    pairs = predictions.assign(subject=samples.frame["subject"])
    labeller, truth = run.settings["labeller"], samples.findings
    metrics = score_reports(pairs, labeller=labeller, truth=truth, baselines=baselines)
    # A report depends on nothing but its image, so moving the reports among the studies shuffles the images.
    moved = pairs.assign(generated=np.random.default_rng(0).permutation(pairs["generated"].to_numpy(object)))
    chance = score_reports(moved, labeller=labeller, truth=truth, meteor=False, resamples=0)
    shuffled = {name: chance[name] for name in ("bleu_4", "clinical_f1_micro")}
    metrics |= {"shuffled_images": shuffled, "baseline_source": source}
    write_table(predictions, run.path / "predictions.csv")
    write_table(predictions[["study"]].assign(**baselines), run.path / "baselines.csv")
    write_json(run.path / "metrics.json", metrics)

    by_chance = f"BLEU-4 {number(shuffled['bleu_4'], 3)}, clinical F1 {number(shuffled['clinical_f1_micro'], 3)}"
    write_report_summary(
        run.path / "summary.html",
        metrics=metrics,
        flow=flow | {"studies scored": len(samples)},
        history=run.history_table() if run.history else None,
        examples=[
            ReportExample(
                f"Study {row.study}", row.generated, row.reference, draft.image, draft.mask, draft.probabilities
            )
            for row, draft in zip(predictions.iloc[shown].itertuples(), explained, strict=True)
        ],
        made_up=reporter.made_up or is_made_up(samples.frame["subject"]),
        inputs=describe_model(reporter.network, reporter.config["inferer"]) | {"With the images shuffled": by_chance},
        baseline_source=source,
    )
    run.finish()
    say(f"{metrics['verdict']['headline']} {metrics['verdict']['text']}\nOpen {run.path / 'summary.html'}")


def _example_rows(samples: StudySamples) -> list[int]:
    """A study of each of the commonest sets of findings, chosen without a look at the drafts."""
    _, first, counts = np.unique(samples.findings, axis=0, return_index=True, return_counts=True)
    return first[np.argsort(-counts, kind="stable")[:EXAMPLES]].tolist()
