"""A run's labelled rows in one form for both tasks, so that one comparison serves forecasts and reports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from monai_climat.data.reports.findings import label_reports
from monai_climat.errors import UserError
from monai_climat.metrics.compare.run_results import RunResult
from monai_climat.metrics.forecast.entries import HorizonScores
from monai_climat.metrics.forecast.labelled_rows import (
    averaged_horizons,
    table_parts,
)
from monai_climat.metrics.forecast.outcomes import Outcomes
from monai_climat.metrics.report.clinical_efficacy import clinical_efficacy
from monai_climat.metrics.report.text_overlap import bleu, bleu_statistics, cider, rouge_l, scoring_words
from monai_climat.metrics.resampling import Resamples, Scores, score_in_blocks
from monai_climat.metrics.wording import MODE_NAMES

VISIT = ["subject", "side", "time"]
FORECAST_SCORES = ("log_loss", "balanced_accuracy", "auc", "ece", "weighted_kappa", "progression_auc")
REPORT_SCORES = ("bleu_1", "bleu_4", "rouge_l", "cider", "clinical_f1_micro", "clinical_f1_macro")


@dataclass(frozen=True)
class Section:
    """Rows of one run that are scored together.

    `rows` has a unique index that other runs share, and the columns subject, side and truth.
    """

    run: str
    rows: pd.DataFrame
    scorer: Callable[[pd.DataFrame, Resamples], Scores]
    classes: Sequence[str] = ()

    def score(self, resamples: Resamples) -> Scores:
        return self.scorer(self.rows, resamples)

    def select(self, rows: np.ndarray) -> "Section":
        return replace(self, rows=self.rows.iloc[rows])


def sections_of(
    run: RunResult, *, horizons: Sequence[float] | None, first_visits: bool, visits: pd.MultiIndex | None
) -> dict[str, Section]:
    """By title: each target and mode of a forecasting run, or all of a report run. `visits` limits the forecasts."""
    if run.task == "report":
        if horizons or first_visits:
            raise UserError("--horizons and --first_visits are for forecasts. Leave them out for report runs.")
        if "reference" not in run.predictions or (run.predictions["reference"] == "").all():
            raise UserError(f"{run.name} has no reference report to score against. Evaluate it on a table of reports.")
        return {"Reports": _report_section(run)}
    table = run.predictions
    available = sorted(table["horizon"].unique())
    if absent := set(horizons or ()) - set(available):
        listed = ", ".join(f"{horizon:g}" for horizon in available)
        raise UserError(f"{run.name} has no horizon {min(absent):g}. Choose from: {listed}.")
    if first_visits:
        table = table[table["time"] == table.groupby(["subject", "side"])["time"].transform("min")]
    if visits is not None:
        table = table[pd.MultiIndex.from_frame(table[VISIT]).isin(visits)]
    table = table[table["horizon"].isin(horizons or averaged_horizons(available))]
    sections = {}
    for (target, mode), rows in table_parts(table).items():
        outcomes = Outcomes.of(rows, run.classes[target], run.final_states.get(target, []))
        rows = rows.assign(truth=outcomes.observed(rows), censoring_weight=outcomes.weights(rows))
        rows = _indexed(rows[rows["censoring_weight"] > 0], [*VISIT, "horizon"])
        if len(rows):
            title = f"{target}, {MODE_NAMES[mode].lower()}"
            sections[title] = Section(run.name, rows, partial(_score_forecasts, outcomes), outcomes.classes)
    return sections


def visits_with_image(runs: Sequence[RunResult]) -> pd.MultiIndex:
    """The visits for which any of the runs had an image, so that a run on the table alone can be limited to them."""
    tables = [run.predictions for run in runs if "has_image" in run.predictions]
    visits = [table.loc[table["has_image"], VISIT] for table in tables if table["has_image"].any()]
    if not visits:
        raise UserError(
            "No row of these runs' predictions.csv has `has_image` true. Leave out --with_image, or evaluate a model "
            "that uses images again."
        )
    return pd.MultiIndex.from_frame(pd.concat(visits).drop_duplicates())


def on_common_rows(sections: Sequence[Section]) -> list[Section]:
    """Cut each section to the rows that all have. Rows with one key but two truths are not the same rows."""
    first = sections[0]
    common = first.rows.index
    for other in sections[1:]:
        if other.classes != first.classes:
            raise UserError(
                f"{first.run} has the grades {', '.join(first.classes)} but {other.run} has "
                f"{', '.join(other.classes)}. Compare runs that grade alike."
            )
        common = common.intersection(other.rows.index)
    cut = [section.select(section.rows.index.get_indexer(common)) for section in sections]
    for other in cut[1:]:
        if differing := (other.rows["truth"].to_numpy() != cut[0].rows["truth"].to_numpy()).sum():
            raise UserError(
                f"{first.run} and {other.run} disagree on the truth in {differing} of their {len(common)} common rows. "
                "Compare runs on the same cohort, with the same tolerance."
            )
    if "censoring_weight" not in first.rows:
        return cut
    # The runs may have had other rows besides, but a paired difference needs equal weights.
    weights = cut[0].rows["censoring_weight"].to_numpy()
    return [replace(section, rows=section.rows.assign(censoring_weight=weights)) for section in cut]


def _indexed(rows: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    repeat = rows.groupby(key, sort=False, dropna=False).cumcount()
    return rows.set_axis(pd.MultiIndex.from_arrays([*(rows[name] for name in key), repeat], names=range(len(key) + 1)))


def _score_forecasts(outcomes: Outcomes, rows: pd.DataFrame, resamples: Resamples) -> Scores:
    person = resamples.index(rows["subject"])
    forecasts = outcomes.forecasts(rows, person, rows["censoring_weight"].to_numpy())
    mean = HorizonScores.of(forecasts, resamples, with_today=True).mean()
    return {name: mean[name] for name in FORECAST_SCORES}


def _report_section(run: RunResult) -> Section:
    rows = run.predictions[run.predictions["reference"] != ""]
    rows = rows.assign(subject=rows.get("subject", rows["study"]), side="", truth=rows["reference"])
    # No Finding, the last of the findings, is left out of clinical F1.
    findings = np.stack([label_reports(rows[name].tolist())[:, :-1] for name in ("generated", "reference")])
    return Section(
        run.name, _indexed(rows.assign(position=range(len(rows))), ["study"]), partial(_score_reports, findings)
    )


def _score_reports(findings: np.ndarray, rows: pd.DataFrame, resamples: Resamples) -> Scores:
    generated, references = ([scoring_words(text) for text in rows[name]] for name in ("generated", "reference"))
    stated, truth = findings[:, rows["position"]]
    person = resamples.index(rows["subject"])
    statistics = bleu_statistics(generated, references)

    def score_block(weights: np.ndarray) -> Scores:
        bleus = np.where(weights.any(axis=0), bleu(weights.T @ statistics).T, np.nan)
        return {"bleu_1": bleus[0], "bleu_4": bleus[3], **clinical_efficacy(stated, truth, weights.T)}

    scores = score_in_blocks([score_block], resamples.weights(person, len(person)))
    scores |= {score.__name__: resamples.mean(person, score(generated, references)) for score in (rouge_l, cider)}
    return {name: scores[name] for name in REPORT_SCORES}
