"""Whether generated reports beat the baselines in both wording and findings, in plain words."""

from collections.abc import Mapping
from typing import Any

from monai_climat.metrics.forecast.verdict import FEWEST_PEOPLE
from monai_climat.metrics.wording import number

CRITERIA = {"bleu_4": "wording", "clinical_f1_micro": "findings"}
SCORE_NAMES = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "meteor": "METEOR",
    **{
        f"clinical_{score}_{average}": f"Clinical {name} ({average})"
        for average in ("micro", "macro", "example")
        for score, name in (("precision", "precision"), ("recall", "recall"), ("f1", "F1"))
    },
}
_BASELINE_NAMES = {"fixed_report": "one fixed report", "nearest_image": "the nearest image's report"}


def baseline_name(key: str) -> str:
    return _BASELINE_NAMES.get(key, key.replace("_", " "))


def give_verdict(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Set BLEU-4 and clinical micro F1 each against the baseline that does best on it.

    `better` is true only when the 95% intervals of both paired differences, against every baseline, lie above zero.
    """
    baselines = scores["baselines"]
    if not baselines:
        return {"outcome": "undefined", "better": False, "headline": "No verdict", "text": "No baseline was scored."}
    ahead, clear, sentences = [], [], []
    for key, aspect in CRITERIA.items():
        differences = [baseline["difference"][key] for baseline in baselines.values()]
        if any(difference["value"] is None for difference in differences):
            sentences.append(f"{SCORE_NAMES[key]} cannot be compared: no reference states a finding.")
            continue
        closest = min(differences, key=lambda difference: difference["value"])
        lead = "The model's lead" if closest["value"] > 0 else "The difference"
        interval = (
            f"95% interval {number(closest['low'], sign='+')} to {number(closest['high'], sign='+')}"
            if closest["low"] is not None and scores["people"] >= FEWEST_PEOPLE
            else "too few cases for an interval"
        )
        rivals = " and ".join(f"{number(own[key])} for {baseline_name(name)}" for name, own in baselines.items())
        sentences.append(
            f"{SCORE_NAMES[key]} is {number(scores[key])}, against {rivals}. "
            f"{lead} is {number(closest['value'], sign='+')} ({interval})."
        )
        if closest["value"] > 0:
            ahead.append(aspect)
            clear.append(scores["people"] >= FEWEST_PEOPLE and all((own["low"] or 0) > 0 for own in differences))

    them = {1: "the baseline", 2: "both baselines"}.get(len(baselines), "every baseline")
    if len(ahead) == len(CRITERIA) and all(clear):
        outcome, headline = "better", f"Better than {them}, in wording and in findings"
    elif len(ahead) == len(CRITERIA):
        unsure = " and ".join(aspect for aspect, sure in zip(ahead, clear, strict=True) if not sure)
        outcome, headline = "ahead", f"Ahead of {them}, but the lead in {unsure} could be chance"
    elif any(clear):
        (behind,) = set(CRITERIA.values()).difference(ahead)
        outcome, headline = "mixed", f"Ahead of {them} in {ahead[0]}, but not in {behind}"
    else:
        outcome, headline = "no better", "No clear gain over the best baseline, in wording or in findings"
    return {"outcome": outcome, "better": outcome == "better", "headline": headline, "text": " ".join(sentences)}
