"""Scoring drafts against the baselines, and writing summary.html."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.apps.demos import is_made_up
from monai_climat.apps.reporting.baselines import ReportLibrary, answers_from_each_other
from monai_climat.apps.reporting.packaging import describe_model
from monai_climat.apps.reporting.predictor import predictions_table, without_arrays
from monai_climat.apps.run_folder import say
from monai_climat.apps.task import Evaluation, Verdict
from monai_climat.data.images.radiograph import read_radiograph
from monai_climat.data.reports.drafts import CheckedDraft, sentence_table
from monai_climat.data.tables.table import write_table
from monai_climat.files import write_json
from monai_climat.metrics.report.scores import score_reports
from monai_climat.metrics.wording import number
from monai_climat.visualize.report_summary import ReportExample, write_report_summary

EXAMPLES = 8
SHUFFLED_SCORES = ("bleu_4", "clinical_f1_micro")


def write_evaluation(evaluation: Evaluation, folder: Path) -> Verdict:
    """Write predictions.csv, sentences.csv, baselines.csv, metrics.json and summary.html."""
    ((reporter, dataset),) = evaluation.parts
    studies = dataset.rows
    has_reports = bool((studies["report"] != "").any())
    drafts = []
    descriptors = []
    for draft in reporter.draft(dataset):
        drafts.append(without_arrays(draft))
        descriptors.append(draft.descriptor)
    predictions = predictions_table(studies["study"], drafts)
    if has_reports:
        predictions.insert(1, "reference", studies["report"])

    baselines = {}
    source = "the training split"
    if library := ReportLibrary.find(evaluation.training_run):
        baselines = library.answers(np.stack(descriptors))
    elif has_reports:
        baselines = answers_from_each_other(studies, np.stack(descriptors))
        source = "the other half of the people in the evaluated table"
        say(f"The training run's reports are not at hand (see --training_run), so the baselines draw on {source}.")

    truth = dataset.arrays["findings"]
    score = partial(
        score_reports,
        labeller=reporter.labeller,
        truth=truth,
        findings=reporter.findings,
        known=dataset.arrays["known"],
    )
    pairs = predictions.assign(subject=studies["subject"])
    metrics = score(pairs, baselines=baselines, notes=evaluation.notes)
    metrics["baseline_source"] = source
    chance = score(with_shuffled_images(pairs), meteor=False, resamples=0)
    metrics["shuffled_images"] = {name: chance.get(name) for name in SHUFFLED_SCORES}
    if "unchecked" in metrics:
        metrics["unchecked"]["shuffled_images"] = {name: chance["unchecked"].get(name) for name in SHUFFLED_SCORES}
    write_table(predictions, folder / "predictions.csv")
    write_table(sentence_table(studies["study"], drafts), folder / "sentences.csv")
    write_table(predictions[["study"]].assign(**baselines), folder / "baselines.csv")
    write_json(folder / "metrics.json", metrics)

    facts = describe_model(reporter.network, reporter.config["inferer"])
    facts["With the images shuffled"] = f"clinical F1 {number(chance['clinical_f1_micro'], 3)}"
    write_report_summary(
        folder / "summary.html",
        metrics=metrics,
        flow=evaluation.flow | {"studies scored": len(dataset)},
        history=evaluation.history,
        examples=[_example(studies.iloc[row], drafts[row]) for row in _example_rows(truth)],
        made_up=reporter.made_up or is_made_up(studies["subject"]),
        inputs=facts,
        baseline_source=source,
        calibration=reporter.calibration,
    )
    verdict = metrics["verdict"]
    lines = [*verdict["notes"], f"{verdict['headline']}.", *verdict["summary"]]
    ignores_image = metrics["distinct_probabilities"] == 1 and len(dataset) > 1
    return Verdict("\n".join(lines), is_usable=not ignores_image)


def with_shuffled_images(pairs: pd.DataFrame) -> pd.DataFrame:
    """A report depends on nothing but its image, so moving the reports among the studies shuffles the images."""
    order = np.random.default_rng(0).permutation(len(pairs))
    return pairs.assign(**{name: pairs[name].to_numpy()[order] for name in ("generated", "unchecked") if name in pairs})


def _example(study: pd.Series, draft: CheckedDraft) -> ReportExample:
    return ReportExample(
        f"Study {study['study']}", draft, study["report"] or None, read_radiograph(study["image"]).pixels
    )


def _example_rows(truth: np.ndarray) -> list[int]:
    """A study of each of the commonest sets of findings, chosen without a look at the drafts."""
    _, first, counts = np.unique(truth, axis=0, return_index=True, return_counts=True)
    return first[np.argsort(-counts, kind="stable")[:EXAMPLES]].tolist()
