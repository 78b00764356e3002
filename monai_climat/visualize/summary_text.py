"""The plain sentences with which a forecast summary opens, and its methods paragraph."""

from collections.abc import Sequence

import numpy as np

from monai_climat import __version__
from monai_climat.metrics.forecast.curves import confusion_matrix
from monai_climat.metrics.forecast.labelled_rows import Forecasts, averaged_horizons
from monai_climat.metrics.forecast.scores import ForecastScores
from monai_climat.metrics.resampling import FEWEST_EVENTS, Estimate, ratio
from monai_climat.metrics.wording import BASELINE_NAMES, horizon_name, listed, percent
from monai_climat.visualize.panels import Event, Panel

NO_LAST_CONTACT = (
    "In this table, follow-up ends at the last graded visit unless a final state was reached. If people were watched "
    "for longer than that, the observed risks are too high, as are those of a model trained on such a table. Add a row "
    "for each person's last contact."
)
FLAGGED_SHARE = 0.2
NOTABLE_GAP = 0.05  # a smaller gap between stated confidence and accuracy is not called an error


def opening_sentences(panel: Panel) -> dict[str, list[str]]:
    """Under two questions, how well one target's probabilities are calibrated and what they miss."""
    horizon = max(averaged_horizons(list(panel.cells)), key=lambda years: len(panel.cells[years].person))
    cell = panel.cells[horizon]
    calibration = [_confidence_sentence(cell, horizon), *(_calibration_sentence(event) for event in panel.events)]
    if panel.lacks_last_contact:
        calibration.append(NO_LAST_CONTACT)
    missed = [_missed_grade_sentence(cell, panel.classes, horizon)]
    missed += [_missed_event_sentence(event) for event in panel.events if event.has_enough(event.main_horizon)]
    return {"Are its probabilities right?": calibration, "What does it miss?": missed}


def methods_paragraph(metrics: ForecastScores, panels: Sequence[Panel], model: Sequence[str]) -> str:
    """How the model was made, in the sentences `model`, and how it was scored."""
    horizons = sorted({horizon for panel in panels for horizon in panel.cells if horizon > 0})
    baselines = dict.fromkeys(name for panel in panels for name in panel.scores["baselines"])
    states = list(dict.fromkeys(state for names in metrics["final_states"].values() for state in names))
    when = f" at {listed([f'{horizon:.3g}' for horizon in horizons])} years" if horizons else ""
    sentences = [
        *model,
        f"Predictions of {listed(list(metrics['classes']))}{when} were scored in {metrics['people']:,} people.",
    ]
    if horizons and states:
        sentences.append(
            f"Final states ({listed(states)}) counted from the time at which they happened"
            f"{', as competing risks' if len(states) > 1 else ''}. Censoring was allowed for by inverse probability "
            "weights, from Kaplan-Meier estimates by the latest recorded grade. People with a grade near a horizon "
            "stood for all who were free of a final state then and had the same grade at the start."
        )
    elif horizons:
        sentences.append("A visit was scored at a horizon only if a grade was recorded near that horizon.")
    if baselines:
        names = [BASELINE_NAMES.get(name, name) for name in baselines]
        sentences.append(
            f"The main measure was log loss, compared on the same visits with these baselines: {'; '.join(names)}."
        )
    if any(panel.events for panel in panels):
        sentences.append(
            f"Progression was a higher grade at the horizon than at the visit{', or a final state' if states else ''}. "
            "Risks were assessed by calibration curves, the calibration slope, the ratio of observed to expected risk, "
            "the Brier score, the area under the ROC curve and decision curves."
        )
    sentences.append(
        f"Intervals of scores are 95% percentile intervals from {metrics['resamples']:,} bootstrap resamples of people"
        f"{', with the censoring weights held fixed' if states else ''}. Scores that rest on fewer than "
        f"{FEWEST_EVENTS} events were marked and left out of means. The analysis used monai-climat {__version__}."
    )
    return " ".join(sentences)


def _when(horizon: float) -> str:
    return f" {horizon_name(horizon)} ahead" if horizon else ""


def _outcome(event: Event) -> str:
    """The event in words that follow "the risk of"."""
    years = horizon_name(event.main_horizon)
    return f"being worse {years} later" if event.state is None else f"reaching “{event.state}” within {years}"


def _confidence_sentence(cell: Forecasts, horizon: float) -> str:
    right = np.average(cell.probabilities.argmax(axis=1) == cell.observed, weights=cell.row_weights)
    stated = np.average(cell.probabilities.max(axis=1), weights=cell.row_weights)
    people = len(np.unique(cell.person))
    # The gap is called an error only if it is beyond chance even with each person counted once.
    margin = max(NOTABLE_GAP, 2 * np.sqrt(stated * (1 - stated) / people))
    judgement = ""
    if people >= FEWEST_EVENTS and abs(right - stated) > margin:
        judgement = ", so it is too sure" if right < stated else ", so it is too cautious"
    return (
        f"The likeliest grade{_when(horizon)} was right in {percent(right)} of visits. "
        f"The model expected to be right in {percent(stated)}{judgement}."
    )


def _calibration_sentence(event: Event) -> str:
    horizon = event.main_horizon
    entry = event.entries[f"{horizon:g}"]
    if not event.has_enough(horizon):
        fewest = min(entry["events"], entry["non_events"])
        course = "happened to" if fewest == entry["events"] else "is known not to have happened to"
        return (
            f"The risk of {_outcome(event)} cannot be judged, because that {course} {fewest} of the people, and "
            f"{FEWEST_EVENTS} are needed."
        )
    level = {
        -1: "so the risks are too high",
        0: "and the difference could be chance",
        1: "so the risks are too low",
    }[_side_of_one(entry["observed_over_expected"])]
    spread = {
        -1: " The highest and lowest risks are further apart than they should be.",
        0: "",
        1: " The highest and lowest risks are closer together than they should be.",
    }[_side_of_one(entry["calibration_slope"])]
    return (
        f"It put the risk of {_outcome(event)} at {percent(entry['expected']['value'], 1)} on average. The "
        f"observed risk was {percent(entry['observed']['value'], 1)}, {level}.{spread}{_other_horizons(event)}"
    )


def _other_horizons(event: Event) -> str:
    """The horizons besides the main one at which the risks are clearly too high or too low."""
    sentences = ""
    for side, judgement in ((-1, "too high"), (1, "too low")):
        horizons = [
            horizon_name(horizon)
            for horizon in event.risks
            if horizon != event.main_horizon
            and _side_of_one(event.entries[f"{horizon:g}"]["observed_over_expected"]) == side
        ]
        if horizons:
            sentences += f" At {listed(horizons)} the risks are {judgement}."
    return sentences


def _side_of_one(score: Estimate) -> int:
    """-1 if the whole interval lies below 1, 1 if it lies above, and otherwise 0."""
    if score["low"] is None or score["high"] is None:
        return 0
    return int(score["low"] > 1) - int(score["high"] < 1)


def _missed_grade_sentence(cell: Forecasts, classes: list[str], horizon: float) -> str:
    """For forecasts, how often the likeliest grade misses a worsening; otherwise the grade that is missed most."""
    worse = cell.select(cell.can_progress & (cell.observed > cell.current))
    if len(np.unique(worse.person)) >= FEWEST_EVENTS:
        missed = np.average(worse.probabilities.argmax(axis=1) <= worse.current, weights=worse.row_weights)
        return (
            f"Where people were worse {horizon_name(horizon)} later, the likeliest grade had shown no worsening in "
            f"{percent(missed)} of visits. Read the risks, and not the likeliest grade alone."
        )
    confusion = confusion_matrix(cell, weighted=True)
    recall = ratio(confusion.diagonal(), confusion.sum(axis=1))
    common = [grade for grade in range(len(classes)) if len(set(cell.person[cell.observed == grade])) >= FEWEST_EVENTS]
    if not common:
        return f"No grade was observed in {FEWEST_EVENTS} people, which is too few to say."
    worst = min(common, key=lambda grade: recall[grade])
    return (
        f"Of the grades observed in at least {FEWEST_EVENTS} people{_when(horizon)}, “{classes[worst]}” is missed "
        f"most: another grade was the likeliest in {percent(1 - recall[worst])} of its visits."
    )


def _missed_event_sentence(event: Event) -> str:
    """At least as many visits are picked as had the event, so that a perfect model would miss none."""
    risks = event.risks[event.main_horizon]
    share = max(FLAGGED_SHARE, np.average(risks.happened, weights=risks.weight))
    flagged = risks.risk >= np.quantile(risks.risk, 1 - share)
    missed = np.average(~flagged[risks.happened], weights=risks.weight[risks.happened])
    return (
        f"Picking the {percent(flagged.mean())} of visits with the highest risk of {_outcome(event)} would miss "
        f"{percent(missed)} of those where it happened."
    )
