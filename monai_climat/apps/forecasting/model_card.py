"""A trained forecaster in words."""

from collections.abc import Sequence

from monai_climat.apps.forecasting.spec import ForecastSpec
from monai_climat.apps.forecasting.target_model import LATER, NETWORK, RISKS, TODAY, TargetModel
from monai_climat.metrics.wording import BASELINE_NAMES
from monai_climat.networks import ForecastModel

PART_NAMES = {
    LATER[1]: "later grades",
    RISKS[1]: "risks of final states",
    TODAY: "today's grade",
    LATER[0]: "later grades with today's hidden",
    RISKS[0]: "risks with today's grade hidden",
}
BIASED_LABELS = (
    "This model learned {states} as one more grade, as in the CLIMAT paper. Such labels misstate its risk: those who "
    "reach it stay labelled, while the others count only if they attend, and an event between visits may be missed. "
    "For risks that allow for dropout, train a new model with the default preset."
)


def label_warnings(spec: ForecastSpec) -> list[str]:
    """What must be said of a model whose network forecasts the final states itself."""
    states = dict.fromkeys(name for names in spec.final_states.values() for name in names)
    return [BIASED_LABELS.format(states=" and ".join(states))] if states and spec.final_as_grade else []


def describe_blend(spec: ForecastSpec, models: Sequence[TargetModel]) -> dict[str, str]:
    """For each part of the forecasts that is not the network's alone, the models in it and their weights."""
    names = {NETWORK: "network", **{key: name[0].lower() + name[1:] for key, name in BASELINE_NAMES.items()}}
    names["markov_model"] = "Markov model"
    described = {}
    for target, model in zip(spec.schema.targets, models, strict=True):
        for part, title in PART_NAMES.items():
            weights = model.weights.get(part, {NETWORK: 1.0})
            if list(weights) != [NETWORK]:
                shares = [
                    f"{weights[name]:.0%} {names[name]}" for name in sorted(weights, key=lambda name: -weights[name])
                ]
                described[f"Blend for {title}" + (f" ({target})" if len(models) > 1 else "")] = ", ".join(shares)
    return described


def describe_methods(spec: ForecastSpec, members: Sequence[ForecastModel], models: Sequence[TargetModel]) -> list[str]:
    """Sentences on how the model was made, for a paper."""
    facts = describe_inputs(spec, members)
    inputs = [variable.name for variable in spec.schema.variables]
    if spec.uses_images:
        inputs.insert(0, "the image")
    if spec.use_grades:
        inputs.append("today's grade and a summary of the earlier visits")
    sentences = [f"A neural network ({facts['Network']}) predicted the grade from {', '.join(inputs)}."]
    if spec.horizons:
        sentences.append(
            f"The grade at each horizon was that of the nearest later visit within {spec.tolerance:g} years of it."
        )
    if any(model.plain.hazards and model.weights for model in models):
        sentences.append(
            "Grades were modelled among the people still free of a final state. Each final state had a cause-specific "
            "hazard, fitted from every visit with censoring at the person's last record, and its risk was the "
            "cumulative incidence."
        )
    if blend := describe_blend(spec, models):
        parts = "; ".join(f"{title.removeprefix('Blend ')}, {shares}" for title, shares in blend.items())
        sentences.append(
            "The forecasts were weighted means of several models, with weights chosen by likelihood on people whom "
            f"those models were not fitted to, outside the test split: {parts}."
        )
    if spec.schema.variables and any(model.plain.markov for model in models):
        sentences.append(
            "The variables' effects are mutually adjusted hazard ratios from a continuous-time multi-state Markov "
            "model of the training and validation people, with weak priors and standard errors clustered by person."
        )
    return sentences + label_warnings(spec)


def describe_inputs(spec: ForecastSpec, members: Sequence[ForecastModel]) -> dict[str, str]:
    """What the network is, and what it is given."""
    model = members[0]
    schema = spec.schema
    grades = {
        target: schema.classes[target][:count] for target, count in zip(schema.targets, spec.num_grades, strict=True)
    }
    channels, *sides = model.image_shape
    image = f"{' x '.join(map(str, sides))}, {'colour' if channels == 3 else 'grey'}"
    if model.network.tokeniser.frozen:
        image += ", frozen backbone"
    horizons = "today"
    if spec.horizons:
        horizons += f", {', '.join(f'{horizon:g}' for horizon in spec.horizons)} years"
    network = f"{type(model.network).__name__}, {sum(weights.numel() for weights in model.parameters()):,} parameters"
    if model.transition_model is not None:
        network += ", correcting a transition model"
    if len(members) > 1:
        network += f"; the mean of {len(members)} folds"
    return {
        "Targets": "; ".join(f"{target}: {' < '.join(names)}" for target, names in grades.items()),
        "Final states": "; ".join(", ".join(names) for names in spec.final_states.values() if names) or "none",
        "Horizons": horizons,
        "Image": image if spec.uses_images else "none",
        "Variables": ", ".join(variable.name for variable in schema.variables) or "none",
        "Today's grade and earlier visits": "where grade_known is true" if spec.use_grades else "never shown",
        "Network": network,
    }


def model_card(
    spec: ForecastSpec, members: Sequence[ForecastModel], models: Sequence[TargetModel], *, people: int, visits: int
) -> str:
    """The bundle's docs/README.md."""
    described = describe_inputs(spec, members) | describe_blend(spec, models)
    if warnings := label_warnings(spec):
        described["Warning"] = " ".join(warnings)
    # An indented block is literal in Markdown, so column names and grades stay text.
    facts = "\n".join(f"    {name}: {' '.join(text.split())}" for name, text in described.items())
    return f"""# Trained forecasting model

This is research software, not a medical device. Do not use it to make decisions about patients.

{facts}

It was trained and calibrated on {visits:,} visits of {people:,} {"made-up people" if spec.made_up else "people"}.
Its probabilities hold only for people and images like those, so evaluate it on your own cohort first. The training
run's summary.html has its scores.

    python -m monai.bundle run evaluating --config_file configs/evaluate.json --cohort TEST.csv --output_dir OUT
    python -m monai.bundle run inference --config_file configs/inference.json --cohort NEW.csv --output_dir OUT

The bundle holds weights, the names of the columns and of their common categories, a rounded range for each variable,
and the baselines' parameters. It holds no ids, rows or paths, and no record of who was in the cohort.
"""
