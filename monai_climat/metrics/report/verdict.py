"""What the scores of generated reports mean, in plain words."""

from collections.abc import Mapping
from typing import Any

from monai_climat.metrics.forecast.verdict import FEWEST_PEOPLE
from monai_climat.metrics.report import harm
from monai_climat.metrics.wording import number, percent

ReportScores = dict[str, Any]  # what metrics.json holds; docs/report_scoring.md lists its keys

# The two scores on which a system must beat the baselines, and what each stands for.
TEXT_CRITERIA = {"bleu_4": "wording", "clinical_f1_micro": "findings"}
DRAFT_CRITERIA = {"clinical_f1_micro": "naming findings", "findings_denied": "not denying them"}
LOWER_IS_BETTER = ("findings_denied", "statements_false")
WORDING_NAMES = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "meteor": "METEOR",
}
CLINICAL_NAMES = {
    f"clinical_{score}_{average}": f"Clinical {name} ({average})"
    for average in ("micro", "macro", "example")
    for score, name in (("precision", "precision"), ("recall", "recall"), ("f1", "F1"))
}
SCORE_NAMES = WORDING_NAMES | CLINICAL_NAMES | harm.NAMES
_LOSSES = {
    "findings_denied": "they deny more true findings",
    "statements_false": "a larger share of their statements is false",
    "negatives_ruled_out": "they rule out less",
}
_BASELINE_NAMES = {"fixed_report": "one fixed report", "nearest_image": "the nearest image's report"}


def baseline_name(key: str) -> str:
    return _BASELINE_NAMES.get(key, key.replace("_", " "))


def give_verdict(scores: ReportScores, criteria: Mapping[str, str]) -> dict[str, str | bool]:
    """Set each of the two `criteria` against the baseline that does best on it.

    `better` is true only when the 95% intervals of both paired differences, against every baseline, show a gain.
    Without baselines, a classifier is set against chance.
    """
    baselines = scores["baselines"]
    if not baselines:
        return _against_chance(scores)
    standings = {}
    sentences = []
    for key, aspect in criteria.items():
        standings[aspect], sentence = _standing(scores, key)
        sentences.append(sentence)

    them = {1: "the baseline", 2: "both baselines"}.get(len(baselines), "every baseline")
    clear = [aspect for aspect, standing in standings.items() if standing == "clearly ahead"]
    unsure = [aspect for aspect, standing in standings.items() if standing == "ahead"]
    lost = [aspect for aspect, standing in standings.items() if standing == "clearly behind"]
    if len(clear) == len(criteria):
        outcome = "better"
        headline = f"Better than {them}, in {' and in '.join(clear)}"
    elif len(clear + unsure) == len(criteria):
        outcome = "ahead"
        headline = f"Ahead of {them}, but the lead in {' and in '.join(unsure)} could be chance"
    elif clear:
        (other,) = set(standings).difference(clear)
        outcome = "mixed"
        headline = f"Ahead of {them} in {clear[0]}, but {'worse' if lost else 'not'} in {other}"
    elif lost:
        outcome = "worse"
        headline = f"Worse than the best baseline in {' and in '.join(lost)}"
    else:
        outcome = "no better"
        headline = f"No clear gain over the best baseline, in {' or in '.join(standings)}"
    return {"outcome": outcome, "better": outcome == "better", "headline": headline, "text": " ".join(sentences)}


def plain_summary(scores: ReportScores) -> list[str]:
    """Sentences on what the reports name, miss and get wrong, and on whether the probabilities can be trusted."""
    sentences = []
    denied = scores["counts"]["findings_denied"]
    if denied["of"]:
        named = round(scores["clinical_recall_micro"] * denied["of"])
        sentences.append(
            f"Of {denied['of']:,} true findings, the drafts name {named:,} ({percent(named / denied['of'])}), wrongly "
            f"deny {denied['count']:,} ({percent(scores['findings_denied'])}), and leave "
            f"{denied['of'] - named - denied['count']:,} open."
        )
    else:
        sentences.append("No study has a finding, so this evaluation cannot show what the drafts miss.")
    if scores["clinical_precision_micro"] is not None:
        sentences.append(
            f"A finding that they name is there {percent(scores['clinical_precision_micro'])} of the time."
        )
    if scores["negatives_ruled_out"] is not None:
        sentences.append(
            f"Where a finding is not there, they say so {percent(scores['negatives_ruled_out'])} of the time."
        )
    sides = scores["counts"]["sides_right"]
    if sides["of"]:
        sentences.append(
            f"Of the {sides['of']:,} sides that they give and that can be checked, {sides['count']:,} are right."
        )
    losses = [
        loss for key, loss in _LOSSES.items() if scores["baselines"] and _standing(scores, key)[0] == "clearly behind"
    ]
    if losses:
        sentences.append(f"They do worse than a baseline in that {', and '.join(losses)}.")
    calibration = scores["intervals"]["observed_over_expected"]
    if calibration["low"] is not None and denied["of"]:
        judgement = "too high" if calibration["high"] < 1 else "too low" if calibration["low"] > 1 else "about right"
        if abs(calibration["value"] - 1) < 0.05:  # a near-perfect classifier has an interval of almost no width
            judgement = "about right"
        sentences.append(
            f"Taken together, the probabilities are {judgement}: for every 100 findings that they lead one to expect, "
            f"{calibration['value'] * 100:.0f} were there."
        )
    return sentences


def _standing(scores: ReportScores, key: str) -> tuple[str, str]:
    """How one score stands against the baselines, and a sentence that gives the figures."""
    baselines = scores["baselines"]
    differences = [baseline["difference"].get(key, {"value": None}) for baseline in baselines.values()]
    if any(difference["value"] is None for difference in differences):
        return "unknown", f"{SCORE_NAMES[key]} cannot be compared: no study has a finding."
    sign = -1 if key in LOWER_IS_BETTER else 1
    closest = min(differences, key=lambda difference: sign * difference["value"])
    has_intervals = scores["people"] >= FEWEST_PEOPLE and all(found["low"] is not None for found in differences)
    gains = [sorted([sign * found["low"], sign * found["high"]]) for found in differences] if has_intervals else []
    if gains and all(least > 0 for least, _ in gains):
        standing = "clearly ahead"
    elif any(most < 0 for _, most in gains):
        standing = "clearly behind"
    else:
        standing = "ahead" if sign * closest["value"] > 0 else "level"

    interval = "too few cases for an interval"
    if has_intervals:
        interval = f"95% interval {number(closest['low'], sign='+')} to {number(closest['high'], sign='+')}"
    subject = "The share of true findings denied" if key == "findings_denied" else SCORE_NAMES[key]
    rivals = " and ".join(f"{number(own[key])} for {baseline_name(name)}" for name, own in baselines.items())
    difference = f"The difference from the best of them is {number(closest['value'], sign='+')} ({interval})."
    return standing, f"{subject} is {number(scores[key])}, against {rivals}. {difference}"


def _against_chance(scores: ReportScores) -> dict[str, str | bool]:
    auroc = scores["intervals"].get("auroc_mean_common", {"low": None})
    if auroc["low"] is None:
        return {"outcome": "undefined", "better": False, "headline": "No verdict", "text": "No baseline was scored."}
    is_better = auroc["low"] > 0.5
    return {
        "outcome": "better" if is_better else "no better",
        "better": is_better,
        "headline": f"The classifier ranks the findings {'better' if is_better else 'no better'} than chance",
        "text": f"Its mean AUROC over the findings with at least 10 cases is {number(auroc['value'])} "
        f"(95% interval {number(auroc['low'])} to {number(auroc['high'])}), where chance gives 0.500.",
    }
