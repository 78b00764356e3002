"""Every score of a set of generated reports, with intervals, beside baselines."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from monai_climat.data.reports.findings import FINDINGS, UNCERTAIN_RULE, Labeller, finding_columns, label_reports
from monai_climat.errors import UserError
from monai_climat.metrics.auc import binary_auc
from monai_climat.metrics.plugin_scores import plugin_scores
from monai_climat.metrics.report import text_overlap
from monai_climat.metrics.report.clinical_efficacy import SCORES, clinical_efficacy, scores_by_finding
from monai_climat.metrics.report.meteor import MeteorUnavailable, meteor_statistics
from monai_climat.metrics.report.meteor import meteor as meteor_score
from monai_climat.metrics.report.text_overlap import Words, detokenise, scoring_words
from monai_climat.metrics.report.verdict import give_verdict
from monai_climat.metrics.resampling import Resamples, Sample, defined_mean, estimate

Scores = dict[str, np.ndarray]
Scorer = Callable[[np.ndarray], Scores]
AVERAGING = (
    "over the 13 findings other than No Finding: micro pools all counts; macro averages over findings, and example "
    "over studies, for which either report states something"
)


def score_reports(
    predictions: pd.DataFrame,
    *,
    labeller: str | Labeller = "rules",
    truth: np.ndarray | None = None,
    baselines: Mapping[str, Sequence[str]] | None = None,
    meteor: bool = True,
    resamples: int = 1000,
    seed: int = 0,
) -> dict[str, Any]:
    """Score every row of a predictions table, empty reports included. The result is strict JSON.

    Args:
        predictions: the columns `reference` and `generated`, raw or cleaned; optionally `p_<finding>` for AUROC, and
            `subject`, so that intervals resample people instead of studies.
        labeller: what reads the findings out of the reports.
        truth: the true findings, studies x 14; by default, what the labeller reads in the references.
        baselines: by name, another system's report for each study. Each is scored on the same resamples.
        meteor: whether to run the Java program, if it is installed. It takes some seconds to start.

    Example:
        >>> pairs = pd.DataFrame({"reference": ["The heart is enlarged."], "generated": ["the heart is enlarged ."]})
        >>> scores = score_reports(pairs, meteor=False)
        >>> scores["bleu_4"], scores["clinical_f1_micro"]
        (1.0, 1.0)
    """
    if predictions.empty:
        raise UserError("There are no reports to score.")
    references = predictions["reference"].fillna("").tolist()
    systems = [predictions["generated"].fillna("").tolist(), *map(list, (baselines or {}).values())]
    read = label_reports([detokenise(report) for reports in (references, *systems) for report in reports], labeller)
    in_references, *stated = np.split(read, len(systems) + 1)
    truth = in_references if truth is None else np.asarray(truth, dtype=bool)
    reference_words = [scoring_words(report) for report in references]
    words = [[scoring_words(report) for report in reports] for reports in systems]
    alignments, meteor_note = _align(words, reference_words) if meteor else ([None] * len(words), "Not asked for.")

    units = predictions.get("subject", predictions.get("study", predictions.index)).astype(str)
    drawn = Resamples(units, count=resamples, seed=seed)
    person = drawn.index(units)

    def resampled(scorer: Scorer) -> Scores:
        blocks = [scorer(weights.T) for weights in drawn.weights(person, len(person))]
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    model, *others = (
        resampled(_overlap(generated, reference_words, counts))
        | resampled(partial(clinical_efficacy, findings[:, :-1], truth[:, :-1]))
        for generated, counts, findings in zip(words, alignments, stated, strict=True)
    )
    by_finding = resampled(partial(scores_by_finding, stated[0], truth))
    by_finding |= resampled(_aurocs(predictions, truth))
    model["auroc_mean"] = defined_mean(by_finding["auroc"].T[:-1])

    people = len(drawn.people)
    compared = {
        name: _summary(scores, generated, people)
        | {"difference": {key: estimate(model[key] - scores[key], people=people) for key in scores}}
        for name, scores, generated in zip(baselines or {}, others, words[1:], strict=True)
    }
    with_no_finding = clinical_efficacy(stated[0], truth, np.ones((1, len(truth))))
    result = {"studies": len(truth), "people": people} | _summary(model, words[0], people)
    result |= {
        "distinct_references": len(set(map(tuple, reference_words))),
        "with_no_finding": {name: estimate(score)["value"] for name, score in with_no_finding.items()},
        "findings": {
            finding: {"cases": int(truth[:, index].sum()), "stated": int(stated[0][:, index].sum())}
            | {name: estimate(by_finding[name][:, index], people=people) for name in (*SCORES, "auroc")}
            for index, finding in enumerate(FINDINGS)
        },
        "baselines": compared,
        "conventions": {
            "labeller": labeller if isinstance(labeller, str) else getattr(labeller, "name", type(labeller).__name__),
            "truth": "the labeller's reading of the references"
            if np.array_equal(truth, in_references)
            else "the table's finding columns, where it has them",
            "uncertain": UNCERTAIN_RULE,
            "averaging": AVERAGING,
            "text": "cleaned the R2Gen way, for scoring only",
            "intervals": f"95%, from {resamples:,} resamples of {'people' if 'subject' in predictions else 'studies'}",
            "meteor": meteor_note,
        },
        "plugins": plugin_scores(predictions),
    }
    return result | {"verdict": give_verdict(result)}


def _align(systems: list[list[Words]], references: list[Words]) -> tuple[Sequence[np.ndarray | None], str]:
    """METEOR's counts for each system, and which program gave them or how to get it."""
    try:
        counts = meteor_statistics([words for system in systems for words in system], references * len(systems))
    except MeteorUnavailable as error:
        return [None] * len(systems), str(error)
    return np.split(counts, len(systems)), "METEOR 1.5 (Java), English, normalised"


def _overlap(generated: list[Words], references: list[Words], alignments: np.ndarray | None) -> Scorer:
    counts = text_overlap.bleu_statistics(generated, references)
    rouge, cider = text_overlap.rouge_l(generated, references), text_overlap.cider(generated, references)

    def score(weights: np.ndarray) -> Scores:
        bleu, total = text_overlap.bleu(weights @ counts), weights.sum(axis=1)
        return {f"bleu_{order}": bleu[:, order - 1] for order in text_overlap.ORDERS} | {
            "rouge_l": weights @ rouge / total,
            "cider": weights @ cider / total,
            "meteor": np.full(len(weights), np.nan) if alignments is None else meteor_score(weights @ alignments),
        }

    return score


def _aurocs(predictions: pd.DataFrame, truth: np.ndarray) -> Scorer:
    """Resamples x findings; NaN without a column of probabilities, or without cases of both kinds."""
    columns = finding_columns(predictions.columns, prefix="p_")
    rankings = []
    for finding, cases in zip(FINDINGS, truth.T, strict=True):
        probability = predictions[columns[finding]] if finding in columns else np.full(len(cases), np.nan)
        rankings.append(binary_auc(Sample.of(np.arange(len(cases))), cases, np.asarray(probability, dtype=np.float64)))

    def score(weights: np.ndarray) -> Scores:
        return {"auroc": np.stack([ranking(weights.T)["auc"] for ranking in rankings], axis=1)}

    return score


def _summary(scores: Scores, generated: list[Words], people: int) -> dict[str, Any]:
    estimates = {name: estimate(score, people=people) for name, score in scores.items()}
    return {name: found["value"] for name, found in estimates.items()} | {
        "distinct_reports": len(set(map(tuple, generated))),
        "empty_reports": sum(not words for words in generated),
        "intervals": estimates,
    }
