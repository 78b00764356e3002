"""Every score of a set of generated reports, with intervals, beside baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from monai_climat.data.reports.denials import denied_findings
from monai_climat.data.reports.findings import (
    FINDINGS,
    UNCERTAIN_RULE,
    Labeller,
    abnormal,
    finding_columns,
    label_reports,
)
from monai_climat.data.reports.regions import stated_sides
from monai_climat.errors import UserError
from monai_climat.metrics.plugin_scores import plugin_scores
from monai_climat.metrics.report.classifier import calibration_table, probability_scores
from monai_climat.metrics.report.clinical_efficacy import clinical_efficacy, scores_by_finding
from monai_climat.metrics.report.harm import harm_counts
from monai_climat.metrics.report.text_overlap import detokenise, scoring_words
from monai_climat.metrics.report.verdict import DRAFT_CRITERIA, TEXT_CRITERIA, ReportScores, give_verdict, plain_summary
from monai_climat.metrics.report.wording_scores import Scorer, Scores, wording_scorers
from monai_climat.metrics.resampling import FEWEST_EVENTS, Resamples, defined_mean, estimate, ratio


def score_reports(
    predictions: pd.DataFrame,
    *,
    labeller: str | Labeller = "rules",
    truth: np.ndarray | None = None,
    findings: Sequence[str] = FINDINGS,
    known: np.ndarray | None = None,
    baselines: Mapping[str, Sequence[str]] | None = None,
    notes: Sequence[str] = (),
    meteor: bool = True,
    resamples: int = 1000,
    seed: int = 0,
) -> ReportScores:
    """Score every row of a predictions table, empty reports included. The result is strict JSON.

    Args:
        predictions: the column `generated`, raw or cleaned, and optionally `reference` (without it, wording is not
            scored), `unchecked` (a generator's own text, which is scored apart), `p_<finding>`, and `subject` (so
            that intervals resample people instead of studies).
        labeller: what reads the findings out of the reports.
        truth: the true findings [studies, findings]; by default, what the labeller reads in the references.
        findings: the names of the findings to score.
        known: [studies, findings]: where the truth is known. By default it is everywhere.
        baselines: by name, another system's report for each study. Each is scored on the same resamples.
        notes: warnings to show with the verdict.
        meteor: whether to run the Java program, if it is installed. It takes some seconds to start.
        resamples: how many are drawn for the intervals.
        seed: that of the resamples.

    Example:
        >>> pairs = pd.DataFrame({"reference": ["The heart is enlarged."], "generated": ["The heart is normal."]})
        >>> scores = score_reports(pairs, meteor=False)
        >>> scores["clinical_f1_micro"], scores["findings_denied"]
        (0.0, 1.0)
    """
    if predictions.empty:
        raise UserError("There are no reports to score.")
    references = _texts(predictions, "reference")
    if truth is None and references is None:
        raise UserError("There is nothing to score against. Give the column 'reference', or the true findings.")
    drafts = _texts(predictions, "generated") or [""] * len(predictions)
    unchecked = _texts(predictions, "unchecked")
    rivals = {name: [detokenise(report) for report in reports] for name, reports in (baselines or {}).items()}

    # Everything is read in one call, so that a labeller's weights and the METEOR program are loaded once.
    systems = [drafts, *rivals.values(), *([unchecked] if unchecked else [])]
    texts = [report for reports in (references or drafts, *systems) for report in reports]
    in_references, *stated = np.split(label_reports(texts, labeller, findings), len(systems) + 1)
    wordings, meteor_note = wording_scorers(systems, references, meteor)

    present = in_references if truth is None else np.asarray(truth, dtype=bool)
    is_known = np.ones(present.shape, dtype=bool) if known is None else np.asarray(known, dtype=bool)
    units = predictions.get("subject", predictions.get("study", predictions.index)).astype(str)
    drawn = Resamples(units, count=resamples, seed=seed)
    true_sides = _sides(references or [""] * len(drafts), present, findings)
    judge = _Judge(tuple(findings), present & is_known, is_known, true_sides, drawn, drawn.index(units))
    model, *others = (judge.system(*parts) for parts in zip(systems, stated, wordings, strict=True))
    scored_rivals = dict(zip(rivals, others, strict=False))

    result = judge.summary(model, scored_rivals)
    result |= _finding_scores(judge, model, _probabilities(predictions, findings, is_known), result)
    if unchecked:
        result["unchecked"] = judge.summary(others[-1], scored_rivals)
        result["unchecked"]["verdict"] = give_verdict(result["unchecked"], TEXT_CRITERIA)
    with_no_finding = clinical_efficacy(model.stated, judge.present, np.ones((1, len(drafts))))
    result |= {
        "distinct_references": _distinct(references) if references else None,
        "with_no_finding": {name: estimate(score)["value"] for name, score in with_no_finding.items()},
        "conventions": {
            "labeller": labeller if isinstance(labeller, str) else getattr(labeller, "name", type(labeller).__name__),
            "truth": "the labeller's reading of the references"
            if references and np.array_equal(present, in_references)
            else "the table's finding columns, where it has them",
            "uncertain": UNCERTAIN_RULE,
            "denials": "read by rules; a sweeping sentence, such as 'the lungs are clear', denies all that it covers",
            "averaging": f"over the {abnormal(findings).sum()} findings other than No Finding: micro pools all counts; "
            "macro averages over findings, and example over studies, for which either report states something",
            "text": "the findings section, or else the impression, cleaned the R2Gen way for scoring only",
            "intervals": f"95%, from {resamples:,} resamples of {'people' if 'subject' in predictions else 'studies'}",
            "meteor": meteor_note,
        },
        "plugins": plugin_scores(predictions),
    }
    is_checked = "unchecked" in predictions or references is None
    verdict = give_verdict(result, DRAFT_CRITERIA if is_checked else TEXT_CRITERIA)
    return result | {"verdict": verdict | {"summary": plain_summary(result), "notes": [*notes, *_notes(result)]}}


@dataclass
class _System:
    """One system's reports, what they say, and their scores."""

    reports: list[str]
    stated: np.ndarray
    harm: dict[str, tuple[np.ndarray, np.ndarray]]
    scores: Scores


@dataclass
class _Judge:
    """The truth, and the resamples on which every system is scored against it."""

    findings: tuple[str, ...]
    present: np.ndarray
    known: np.ndarray
    true_sides: np.ndarray
    resamples: Resamples
    person: np.ndarray

    def resampled(self, scorer: Scorer) -> Scores:
        blocks = [scorer(weights.T) for weights in self.resamples.weights(self.person, len(self.person))]
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def shares(self, counts: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Scores:
        """For each name, the weighted sum over studies of the first array, divided by that of the second."""
        return self.resampled(
            lambda weights: {name: ratio(weights @ part, weights @ whole) for name, (part, whole) in counts.items()}
        )

    def system(self, reports: list[str], stated: np.ndarray, wording: Scorer) -> _System:
        stated = stated & self.known
        counted = abnormal(self.findings)
        harm = harm_counts(
            stated=stated,
            denied=denied_findings(reports, self.findings),
            sides=_sides(reports, stated & self.present, self.findings),
            present=self.present & counted,
            absent=~self.present & self.known & counted,
            true_sides=self.true_sides,
        )
        scores = self.resampled(wording)
        scores |= self.resampled(partial(clinical_efficacy, stated[:, counted], self.present[:, counted]))
        scores |= self.shares({name: (part.sum(axis=1), whole.sum(axis=1)) for name, (part, whole) in harm.items()})
        return _System(reports, stated, harm, scores)

    def summary(self, system: _System, rivals: Mapping[str, _System]) -> ReportScores:
        """A system's scores as JSON, with each rival's and the differences from them."""
        people = len(self.resamples.people)
        counts = {
            name: {"count": int(part.sum()), "of": int(whole.sum())} for name, (part, whole) in system.harm.items()
        }
        intervals = {
            name: estimate(score, people=people, events=counts[name]["of"] if name in counts else None)
            for name, score in system.scores.items()
        }
        baselines = {}
        for name, rival in rivals.items():
            differences = {
                key: estimate(score - rival.scores[key], people=people) for key, score in system.scores.items()
            }
            baselines[name] = self.summary(rival, {}) | {"difference": differences}
        return {
            "studies": len(self.person),
            "people": people,
            **{name: found["value"] for name, found in intervals.items()},
            "distinct_reports": _distinct(system.reports),
            "empty_reports": sum(not report for report in system.reports),
            "counts": counts,
            "intervals": intervals,
            "baselines": baselines,
        }


def _finding_scores(judge: _Judge, model: _System, probabilities: np.ndarray, summary: ReportScores) -> ReportScores:
    """Each finding's scores, and the classifier's over all findings."""
    by_finding = judge.resampled(partial(scores_by_finding, model.stated, judge.present))
    by_finding |= judge.resampled(partial(probability_scores, probabilities, judge.present))
    by_finding |= judge.shares({name: model.harm[name] for name in ("findings_denied", "negatives_ruled_out")})
    cases = judge.present.sum(axis=0)
    findings: dict[str, ReportScores] = {}
    for index, finding in enumerate(judge.findings):
        findings[finding] = {"cases": int(cases[index]), "stated": int(model.stated[:, index].sum())}
        findings[finding]["known"] = int(judge.known[:, index].sum())
        for name, score in by_finding.items():
            events = None if name in ("negatives_ruled_out", "brier") else int(cases[index])
            findings[finding][name] = estimate(score[:, index], people=summary["people"], events=events)

    counted = abnormal(judge.findings)
    aurocs = by_finding["auroc"].T
    predicted = probabilities[:, counted]
    scored = np.isfinite(predicted)
    pooled = {
        "observed_over_expected": ((judge.present[:, counted] & scored).sum(axis=1), np.nansum(predicted, axis=1))
    }
    calibration = calibration_table(predicted, judge.present[:, counted])
    overall = {
        "auroc_mean": defined_mean(aurocs[counted]),
        "auroc_mean_common": defined_mean(aurocs[counted & (cases >= FEWEST_EVENTS)]),
        **(judge.shares(pooled) if calibration else {"observed_over_expected": np.array([np.nan])}),
    }
    intervals = {name: estimate(score, people=summary["people"]) for name, score in overall.items()}
    return {name: found["value"] for name, found in intervals.items()} | {
        "intervals": summary["intervals"] | intervals,
        "findings": findings,
        "calibration": calibration,
        "distinct_probabilities": len(np.unique(np.nan_to_num(predicted).round(4), axis=0)) if scored.any() else None,
    }


def _notes(scores: ReportScores) -> list[str]:
    if scores["distinct_probabilities"] != 1 or scores["studies"] == 1:
        return []
    return [
        "The model ignores the image: it gives every study the same probabilities. Check that the images are not "
        "blank or all alike, then train for longer, on more studies, or from a pretrained encoder."
    ]


def _texts(predictions: pd.DataFrame, column: str) -> list[str] | None:
    """A column of reports; None if the table lacks it, or if it is blank throughout."""
    texts = [detokenise(report) if isinstance(report, str) else "" for report in predictions.get(column, [])]
    return texts if any(texts) else None


def _distinct(reports: Sequence[str]) -> int:
    return len({tuple(scoring_words(report)) for report in set(reports)})


def _sides(reports: Sequence[str], needed: np.ndarray, findings: Sequence[str]) -> np.ndarray:
    """[studies, findings]: the sides that the reports give, read only in the studies where one is `needed`."""
    sides = np.full(needed.shape, "", dtype=object)
    for row in np.flatnonzero(needed[:, abnormal(findings)].any(axis=1)).tolist():
        sides[row] = stated_sides(reports[row], findings)
    return sides


def _probabilities(predictions: pd.DataFrame, findings: Sequence[str], known: np.ndarray) -> np.ndarray:
    columns = finding_columns(predictions.columns, prefix="p_", findings=findings)
    table = predictions.reindex(columns=[columns.get(finding, f"p_{finding}") for finding in findings])
    return np.where(known, table.to_numpy(np.float64, na_value=np.nan), np.nan)
