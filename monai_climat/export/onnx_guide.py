"""What a program needs to know to fill an exported graph's inputs and to read its outputs."""

from typing import Any

from monai_climat import __version__

HISTORY_NOTE = (
    "The columns marked history summarise the person's earlier visits. Give 0 where there are none, or where "
    "today's value is missing. Grades count as class indices."
)


def describe_graph(predictor: Any, names: list[str]) -> dict[str, Any]:
    """The content of model.json, for a graph with these inputs."""
    task, network = predictor.spec, predictor.members[0]
    inputs = {
        "image": {
            "dtype": "float32",
            "shape": ["images", *network.image_shape],
            "fill": "The output of this preprocessing, divided by 255 if it is uint8, and cropped around its centre. "
            "Give at least one image; if no row has any, give one of zeros.",
            "preprocessing": predictor.config.raw["preprocessing"],
        },
        "variables": {
            "dtype": "float32",
            "shape": ["rows", network.num_columns],
            "fill": "Numbers in the training table's units, and categories as their position in the list, from 0. "
            f"NaN is missing. {HISTORY_NOTE * task.use_grades}".strip(),
            "columns": _columns(task),
        },
        "grades": {
            "dtype": "int64",
            "shape": ["rows", len(task.num_classes)],
            "fill": "For each target, the position of today's grade among its classes, or -1 to hide it. "
            "Read horizon 0 only from a row whose grades are all hidden.",
            "merged": task.schema.merge,
        },
        "image_index": {
            "dtype": "int64",
            "shape": ["rows"],
            "fill": "The position of each row's image in `image`"
            + (". This model needs an image for every row." if task.needs_image else ", or -1 for a row without one."),
        },
    }
    return {
        "notice": "Research software, not a medical device. The graph does not check its inputs as the bundle does.",
        "monai_climat_version": __version__,
        "made_up_training_data": task.made_up,
        "inputs": {name: inputs[name] for name in names},
        "outputs": {
            "probabilities": "Calibrated, [rows, targets, horizons, classes]; 0 beyond a target's own classes.",
            "logits": "Their logarithms, up to a constant.",
        },
        "targets": [{"name": target, "classes": task.schema.classes[target]} for target in task.schema.targets],
        "horizons": [0, *task.horizons],
    }


def _columns(task: Any) -> list[dict[str, Any]]:
    columns: list[dict[str, Any]] = []
    for variable in task.schema.variables:
        if variable.kind == "category":
            columns.append({"name": variable.name, "categories": variable.categories})
        else:
            ranges = zip(variable.columns, variable.low, variable.high, strict=True)
            columns += [{"name": name, "training_range": [low, high]} for name, low, high in ranges]
    if not task.use_grades:
        return columns
    of_targets = ("previous {0} - today's", "mean earlier {0} - today's", "highest earlier {0} - today's")
    history = ["ln(1 + years since the first visit)", "ln(1 + number of earlier visits)"]
    for formula in (*of_targets, "ln(1 + years since {0} took today's grade)"):
        history += map(formula.format, task.schema.targets)
    history += [f"mean earlier {column['name']} - today's" for column in columns if "training_range" in column]
    return columns + [{"name": name, "history": True} for name in history]
