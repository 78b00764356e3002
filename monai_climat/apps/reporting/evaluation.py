"""Scoring drafts against the baselines, and writing summary.html."""

from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.apps.demos import is_made_up
from monai_climat.apps.reporting.baselines import ReportLibrary, answers_from_each_other
from monai_climat.apps.reporting.packaging import describe_model
from monai_climat.apps.run_folder import say
from monai_climat.apps.task import Evaluation, Verdict
from monai_climat.data.tables.table import write_table
from monai_climat.files import write_json
from monai_climat.metrics.report.scores import score_reports
from monai_climat.metrics.wording import number
from monai_climat.visualize.report_summary import ReportExample, write_report_summary

EXAMPLES = 8
SAME_ANSWER = 1e-3  # a range of probability
IGNORES_IMAGE = (
    "This model ignores the image: it gives every study the same probabilities. Try more labelled images, a pretrained "
    "--classifier, a lower --classifier_learning_rate or more --classifier_epochs."
)


def write_evaluation(evaluation: Evaluation, folder: Path) -> Verdict:
    """Write predictions.csv, baselines.csv, metrics.json and summary.html."""
    ((reporter, dataset),) = evaluation.parts
    studies = dataset.rows
    truth = dataset.arrays["findings"]
    shown = _example_rows(truth)
    rows = []
    descriptors = []
    examples = {}
    for position, draft in enumerate(reporter.draft(dataset)):
        rows.append(draft.as_row())
        descriptors.append(draft.descriptor)
        if position in shown:
            title = f"Study {studies['study'][position]}"
            reference = studies["report"][position]
            examples[position] = ReportExample(
                title, draft.report, reference, draft.image, draft.mask, draft.probabilities
            )
    predictions = studies[["study"]].assign(reference=studies["report"]).join(pd.DataFrame(rows))

    if library := ReportLibrary.find(evaluation.training_run):
        baselines = library.answers(np.stack(descriptors))
        source = "the training split"
    else:
        baselines = answers_from_each_other(studies, np.stack(descriptors))
        source = "the other half of the people in the evaluated table"
        say(f"The training run is not beside the bundle (see --training_run), so the baselines draw on {source}.")

    pairs = predictions.assign(subject=studies["subject"])
    metrics = score_reports(pairs, labeller=reporter.labeller, truth=truth, baselines=baselines)
    # A report depends on nothing but its image, so moving the reports among the studies shuffles the images.
    moved = pairs.assign(generated=np.random.default_rng(0).permutation(pairs["generated"].to_numpy(object)))
    chance = score_reports(moved, labeller=reporter.labeller, truth=truth, meteor=False, resamples=0)
    shuffled = {name: chance[name] for name in ("bleu_4", "clinical_f1_micro")}
    metrics |= {"shuffled_images": shuffled, "baseline_source": source}
    ignores_image = len(rows) > 1 and np.ptp(predictions.filter(regex="^p_").to_numpy(), axis=0).max() < SAME_ANSWER
    notes = [IGNORES_IMAGE, *evaluation.notes] if ignores_image else evaluation.notes
    verdict = metrics["verdict"]
    verdict["text"] = " ".join([verdict["text"], *notes])
    write_table(predictions, folder / "predictions.csv")
    write_table(predictions[["study"]].assign(**baselines), folder / "baselines.csv")
    write_json(folder / "metrics.json", metrics)

    by_chance = f"BLEU-4 {number(shuffled['bleu_4'], 3)}, clinical F1 {number(shuffled['clinical_f1_micro'], 3)}"
    write_report_summary(
        folder / "summary.html",
        metrics=metrics,
        flow=evaluation.flow | {"studies scored": len(dataset)},
        history=evaluation.history,
        examples=[examples[position] for position in shown],
        made_up=reporter.made_up or is_made_up(studies["subject"]),
        inputs=describe_model(reporter.network, reporter.config["inferer"]) | {"With the images shuffled": by_chance},
        baseline_source=source,
    )
    return Verdict(f"{verdict['headline']} {verdict['text']}", is_usable=not ignores_image)


def _example_rows(truth: np.ndarray) -> list[int]:
    """A study of each of the commonest sets of findings, chosen without a look at the drafts."""
    _, first, counts = np.unique(truth, axis=0, return_index=True, return_counts=True)
    return first[np.argsort(-counts, kind="stable")[:EXAMPLES]].tolist()
