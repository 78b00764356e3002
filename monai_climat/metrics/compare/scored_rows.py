"""A run's labelled rows in one form for both tasks, so that one comparison serves forecasts and reports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from monai_climat.data.reports.findings import label_reports
from monai_climat.errors import UserError
from monai_climat.metrics.compare.run_results import RunResult
from monai_climat.metrics.forecast.labelled_rows import (
    Forecasts,
    Scores,
    averaged_horizons,
    labelled_parts,
    mean_scores,
)
from monai_climat.metrics.report.clinical_efficacy import clinical_efficacy
from monai_climat.metrics.report.text_overlap import bleu, bleu_statistics, cider, rouge_l, scoring_words
from monai_climat.metrics.resampling import Resamples
from monai_climat.metrics.wording import MODE_NAMES

FORECAST_SCORES = ("log_loss", "balanced_accuracy", "auc", "ece", "weighted_kappa", "progression_auc")
REPORT_SCORES = ("bleu_1", "bleu_4", "rouge_l", "cider", "clinical_f1_micro", "clinical_f1_macro")


@dataclass(frozen=True)
class Part:
    """Rows of one run that are scored together.

    `rows` has a unique index that other runs share, and the columns subject, side and truth.
    """

    run: str
    rows: pd.DataFrame
    scorer: Callable[[pd.DataFrame, Resamples], Scores]
    classes: Sequence[str] = ()

    def score(self, resamples: Resamples) -> Scores:
        return self.scorer(self.rows, resamples)

    def select(self, rows: np.ndarray) -> "Part":
        return replace(self, rows=self.rows.iloc[rows])


def parts_of(run: RunResult, *, horizons: Sequence[float] | None = None, first_visits: bool = False) -> dict[str, Part]:
    """By title: each target and mode of a forecasting run, or all of a report run."""
    if run.task == "report":
        if horizons or first_visits:
            raise UserError("--horizons and --first_visits are for forecasts. Leave them out for report runs.")
        return {"Reports": _report_part(run)} if (run.predictions["reference"] != "").any() else {}
    table = run.predictions
    if first_visits:
        table = table[table["time"] == table.groupby(["subject", "side"])["time"].transform("min")]
    available = sorted(table["horizon"].unique())
    if absent := set(horizons or ()) - set(available):
        listed = ", ".join(f"{horizon:g}" for horizon in available)
        raise UserError(f"{run.name} has no horizon {min(absent):g}. Choose from: {listed}.")
    table = table[table["horizon"].isin(horizons or averaged_horizons(available))]
    parts = {}
    for (target, mode), rows in labelled_parts(table).items():
        rows = _indexed(rows.assign(truth=rows["observed"]), ["subject", "side", "time", "horizon"])
        classes = run.classes[target]
        parts[f"{target}, {MODE_NAMES[mode].lower()}"] = Part(run.name, rows, partial(_forecasts, classes), classes)
    return parts


def on_common_rows(parts: Sequence[Part]) -> list[Part]:
    """Cut each part to the rows that all have. Rows with one key but two truths are not the same rows."""
    first = parts[0]
    common = first.rows.index
    for part in parts[1:]:
        if part.classes != first.classes:
            raise UserError(
                f"{first.run} has the grades {', '.join(first.classes)} but {part.run} has {', '.join(part.classes)}. "
                "Compare runs that grade alike."
            )
        common = common.intersection(part.rows.index)
    cut = [part.select(part.rows.index.get_indexer(common)) for part in parts]
    for part in cut[1:]:
        if differing := (part.rows["truth"].to_numpy() != cut[0].rows["truth"].to_numpy()).sum():
            raise UserError(
                f"{first.run} and {part.run} disagree on the truth in {differing} of their {len(common)} common rows. "
                "Compare runs on the same cohort, with the same tolerance."
            )
    return cut


def _indexed(rows: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    repeat = rows.groupby(key, sort=False, dropna=False).cumcount()
    return rows.set_axis(pd.MultiIndex.from_arrays([*(rows[name] for name in key), repeat], names=range(len(key) + 1)))


def _forecasts(classes: list[str], rows: pd.DataFrame, resamples: Resamples) -> Scores:
    forecasts = Forecasts.from_table(rows, classes, resamples.index(rows["subject"]))
    mean = mean_scores([cell.score(resamples) for cell in forecasts.by_horizon().values()])
    return {name: mean[name] for name in FORECAST_SCORES}


def _report_part(run: RunResult) -> Part:
    rows = run.predictions[run.predictions["reference"] != ""]
    rows = rows.assign(subject=rows.get("subject", rows["study"]), side="", truth=rows["reference"])
    # No Finding, the last of the findings, is left out of clinical F1.
    findings = np.stack([label_reports(rows[name].tolist())[:, :-1] for name in ("generated", "reference")])
    return Part(run.name, _indexed(rows.assign(position=range(len(rows))), ["study"]), partial(_reports, findings))


def _reports(findings: np.ndarray, rows: pd.DataFrame, resamples: Resamples) -> Scores:
    generated, references = ([scoring_words(text) for text in rows[name]] for name in ("generated", "reference"))
    stated, truth = findings[:, rows["position"]]
    person, statistics = resamples.index(rows["subject"]), bleu_statistics(generated, references)
    blocks = []
    for weights in resamples.weights(person, len(person)):
        bleus = np.where(weights.any(axis=0), bleu(weights.T @ statistics).T, np.nan)
        blocks.append({"bleu_1": bleus[0], "bleu_4": bleus[3], **clinical_efficacy(stated, truth, weights.T)})
    scores = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    scores |= {score.__name__: resamples.mean(person, score(generated, references)) for score in (rouge_l, cider)}
    return {name: scores[name] for name in REPORT_SCORES}
