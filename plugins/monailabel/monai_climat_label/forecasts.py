"""Serving a forecasting bundle."""

from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
from scipy.special import entr

from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.data.problems import Problem, raise_problems
from monai_climat.data.tables.cells import label, to_numbers
from monai_climat.errors import UserError
from monai_climat.visualize.case_page import Example
from monai_climat_label.fields import Field, number_field, readable_name
from monai_climat_label.model import Answer, Heat, Model, predicting
from monai_climat_label.studies import END_COLUMNS
from monai_climat_label.values import Json, Values, table_rows, without_nulls

MOST_DRIFT = 0.05  # the mean probability that may move in forecasts that no held-out grade can judge
MOST_HORIZONS = 100


class ServedForecaster(Model[Forecaster]):
    """A model that grades a visit and forecasts the grade."""

    kind = "forecast"
    mask_name = "attention"

    def _read_description(self, predictor: Forecaster) -> None:
        self.schema = predictor.schema
        self.targets = self.schema.targets
        self.horizons = [0.0, *predictor.horizons]
        self.uses_images = predictor.uses_images
        self.needs_side = predictor.needs_side
        self.spatial_dims = predictor.spatial_dims
        self.has_map = predictor.uses_images
        self.fields = [Field(name, readable_name(name), self._grades(name), target=True) for name in self.targets]
        for variable in self.schema.variables:
            if variable.kind == "category":
                self.fields.append(Field(variable.name, readable_name(variable.name), variable.categories))
            else:
                self.fields += map(number_field, variable.columns, variable.low, variable.high)

    def _grades(self, target: str) -> list[str]:
        """The grades that a reader chooses from. A reader gives KL 0 or 1, though the model may join them."""
        merged = self.schema.merge.get(target, {})
        grades = []
        for name in self.schema.classes[target]:
            grades += [grade for grade, joined in merged.items() if label(joined) == label(name)] or [name]
        return grades

    def table(self, rows: list[Values]) -> pd.DataFrame:
        columns = ["subject", "side", "time", *self.schema.columns]
        if self.uses_images:
            columns.append("image")
        columns += [name for name in END_COLUMNS if any(name in row for row in rows)]
        return pd.DataFrame(rows, columns=columns, dtype=object).rename(columns={"time": "time_years"})

    def answer(self, visits: list[Values], request: Json, *, explain: bool) -> Answer:
        today = visits[-1]
        absent = [name for name in self.schema.columns if name not in today and name not in self.targets]
        if absent:
            raise UserError(f"The model needs {', '.join(absent)}. Give each, or null where it is not known.")
        map_horizon = self._map_horizon(request.get("horizon"))
        table = self.table(visits)
        rows = self.predictor.predict(table, _horizons(request.get("horizons")))
        rows = rows[rows["time"] == rows["time"].max()]
        sides = rows["side"].unique().tolist()  # two, for a film of both knees
        result: Json = {
            "predictions": table_rows(rows),
            "classes": self.schema.classes,
            "sides": sides,
            "values": {name: today.get(name) for name in ("side", *self.schema.columns)},
            "earlier_visits": len(visits) - 1,
        }
        if not explain:
            return Answer(result)
        examples = {side: self.predictor.explain(table.assign(side=side)) for side in sides}
        if len(sides) == 1:
            result["influence"] = self._influence(examples[sides[0]])
        heat = [
            Heat(side, example.attention[map_horizon], example.image.shape[1:])
            for side, example in examples.items()
            if example.attention is not None and example.image is not None and today["image"]
        ]
        return Answer(result, heat)

    def _map_horizon(self, horizon: object) -> int:
        names = [f"{years:g}" for years in self.horizons]
        wanted = str(horizon or 0).removesuffix(".0")
        if wanted not in names:
            raise UserError(f"The model has no horizon '{wanted}' for its map. Choose from: {', '.join(names)}.")
        return names.index(wanted)

    def _influence(self, example: Example) -> list[Json]:
        """How many points of probability each variable moves at the longest horizon."""
        if example.influence is None:
            return []
        moved = dict(zip(example.variable_names, example.influence[-1].tolist(), strict=False))
        names = [variable.name for variable in self.schema.variables if variable.name in moved]
        return [{"name": name, "label": readable_name(name), "points": 100 * moved[name]} for name in names]

    def uncertainties(self, cases: list[Values]) -> list[float]:
        table = self.table([case | {"subject": f"{number:06}", "time": 0} for number, case in enumerate(cases)])
        today = self.predictor.predict(table).query("horizon == 0").set_index("subject").filter(regex="^p_")
        entropy = entr(today).sum(axis=1) / np.log(today.notna().sum(axis=1).clip(lower=2))
        return entropy.groupby("subject").mean().tolist()

    def check_values(self, cells: Values) -> None:
        if not without_nulls(cells).keys() & set(self.columns):
            return
        cohort = self.given.read(self.table([cells | {"subject": "label", "time": 0, "image": None}]))
        problems = [problem for problem in self.schema.problems(cohort) if problem.fatal]
        for name in self._never_negative:
            if to_numbers(cohort.visits[name])[0] < 0:
                problems.append(Problem(cohort.name, 1, name, str(cells[name]), "this cannot be negative."))
        raise_problems(problems)

    @cached_property
    def _never_negative(self) -> list[str]:
        return [field.name for field in self.fields if field.low is not None and field.low >= 0]

    def check_label(self, label: Values) -> None:
        if self.needs_side and label["image"] and not label["side"]:
            raise UserError("This model needs the side that the grade is for. Give side: L or R.")

    def compare(self, candidate: Forecaster, held_out: pd.DataFrame) -> tuple[pd.DataFrame, str]:
        before = self._scored_forecast(self.predictor, held_out)
        after = self._scored_forecast(candidate, held_out)
        if len(after) != len(before):
            return pd.DataFrame({"current": [], "candidate": []}), "it refuses images that the model in use answers"
        is_graded = before["observed"].notna()
        losses = pd.DataFrame({"current": _log_loss(before[is_graded]), "candidate": _log_loss(after[is_graded])})

        # Today's grades say nothing of the later horizons, which fine-tuning could spoil unnoticed.
        is_judged = is_graded.groupby([before["target"], before["horizon"]]).transform("any")
        is_shown = before["grade_known"] | (before["horizon"] == 0) | (not before["grade_known"].any())
        moved = (before.filter(regex="^p_") - after.filter(regex="^p_")).abs().sum(axis=1) / 2
        drift = moved[is_shown & ~is_judged].mean()
        objection = f"it moves forecasts that no held-out grade can judge by {drift:.0%}; add later visits"
        return losses.groupby(before["subject"][is_graded]).mean(), objection if drift > MOST_DRIFT else ""

    def _scored_forecast(self, predictor: Forecaster, table: pd.DataFrame) -> pd.DataFrame:
        with predicting():
            dataset, _ = predictor.prepare(predictor.read(table, labelled=True), self.cache, labelled=True)
            return predictor.forecast(dataset)


def _horizons(given: list[float] | str | None) -> list[float] | None:
    """The years that a client asks for, as a list or with commas between them. The predictor judges them."""
    if not given:
        return None
    horizons = given if isinstance(given, list) else str(given).split(",")
    if len(horizons) > MOST_HORIZONS:
        raise UserError(f"Ask for at most {MOST_HORIZONS} horizons at once.")
    return cast(list[float], horizons)


def _log_loss(rows: pd.DataFrame) -> pd.Series:
    chances = [row[f"p_{row['observed']}"] for row in rows.to_dict("records")]
    return -np.log(pd.Series(chances, rows.index, float).clip(lower=1e-12))
