"""A trained forecaster in words."""

from collections.abc import Sequence

from monai_climat.apps.forecasting.spec import ForecastSpec
from monai_climat.networks import ForecastModel


def describe_inputs(spec: ForecastSpec, members: Sequence[ForecastModel]) -> dict[str, str]:
    model = members[0]
    schema = spec.schema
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
        "Targets": "; ".join(f"{target}: {' < '.join(schema.classes[target])}" for target in schema.targets),
        "Horizons": horizons,
        "Image": image if spec.uses_images else "none",
        "Variables": ", ".join(variable.name for variable in schema.variables) or "none",
        "Today's grade and earlier visits": "where grade_known is true" if spec.use_grades else "never shown",
        "Network": network,
    }


def model_card(spec: ForecastSpec, members: Sequence[ForecastModel], *, people: int, visits: int) -> str:
    # An indented block is literal in Markdown, so column names and grades stay text.
    facts = "\n".join(f"    {name}: {' '.join(text.split())}" for name, text in describe_inputs(spec, members).items())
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
