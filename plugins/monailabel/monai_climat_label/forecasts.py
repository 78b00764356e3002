"""Serving a forecasting bundle."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from monai_climat.data.cohort.visits import Cohort, read_cohort
from monai_climat.data.knees.localiser import is_bilateral
from monai_climat.data.problems import raise_problems
from monai_climat.errors import UserError
from monai_climat.networks.climat.forecast_network import ForecastNetwork
from monai_climat.visualize.case_page import describe_case
from monai_climat.visualize.page import render
from monai_climat_label.model import Answer, Heat, Model, records, require_cells
from monai_climat_label.studies import Values

MOST_DRIFT = 0.05  # the mean probability that may move in forecasts that no held-out grade can judge


class ForecastModel(Model):
    mask_name = "attention"

    @property
    def targets(self) -> list[str]:
        return self.predictor.schema.targets

    @property
    def has_map(self) -> bool:
        attends = type(self.predictor.members[0]).attention is not ForecastNetwork.attention
        return self.predictor.task.uses_images and attends

    def describe(self) -> Values:
        task = self.predictor.task
        fields: list[Values] = [{"name": "side", "choices": ["L", "R"]}] if task.uses_images and self._dims == 2 else []
        for name, classes in task.schema.classes.items():
            merged = task.schema.merge.get(name, {})  # a reader gives KL 0 or 1, though the model joins them
            grades = [grade for one in classes for grade in [old for old in merged if merged[old] == one] or [one]]
            fields.append({"name": name, "choices": grades, "target": True})
        for variable in task.schema.variables:
            if variable.kind == "category":
                fields.append({"name": variable.name, "choices": variable.categories})
            else:
                ranges = zip(variable.columns, variable.low, variable.high, strict=True)
                fields += [{"name": name, "low": low, "high": high} for name, low, high in ranges]
        return {
            "kind": "forecast",
            "made_up": task.made_up,
            "image": task.uses_images,
            "spatial_dims": self._dims,
            "horizons": [0, *task.horizons],
            "fields": fields,
        }

    @property
    def _dims(self) -> int:
        return len(self.predictor.network.image_shape) - 1

    def table(self, rows: list[Values]) -> pd.DataFrame:
        columns = ["subject", "side", "time", "image", "split", *self.predictor.schema.columns]
        for row in rows:
            require_cells(row, columns)
        return pd.DataFrame(rows, columns=columns, dtype=object).rename(columns={"time": "time_years"})

    def _sides(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """A film of both knees without a side is answered for each."""
        image, side = table["image"].iloc[-1], table["side"].iloc[-1]
        knee = self.predictor.task.uses_images and getattr(self.predictor.preprocessing, "knee", False)
        both = knee and image and pd.isna(side) and is_bilateral(image)
        return [table.assign(side=side) for side in "LR"] if both else [table]

    def answer(self, visits: list[Values], *, pictures: bool = False) -> Answer:
        schema, now = self.predictor.schema, visits[-1]
        if absent := [name for name in schema.columns if name not in now and name not in self.targets]:
            raise UserError(f"The model needs {', '.join(absent)}. Give each, or null where it is not known.")
        examples = [self.predictor.explain(table) for table in self._sides(self.table(visits))]
        result = {
            "predictions": records(pd.concat([example.forecast for example in examples])),
            "values": {name: now.get(name) for name in ("side", *schema.columns)},
            "earlier_visits": len(visits) - 1,
        }
        if pictures:
            result["pages"] = [render("case.html", case=describe_case(example)) for example in examples]
        horizons = [f"{horizon:g}" for horizon in (0, *self.predictor.horizons)]
        if (wanted := str(now.get("horizon") or 0).removesuffix(".0")) not in horizons:
            raise UserError(f"The model has no horizon '{wanted}'. Choose from: {', '.join(horizons)}.")
        heat = [
            Heat(example.forecast["side"].iloc[0], example.attention[horizons.index(wanted)], example.image.shape[1:])
            for example in examples
            if example.attention is not None
        ]
        return Answer(result, heat)

    def uncertainties(self, cases: list[Values]) -> list[float]:
        table = self.table([case | {"subject": f"{at:06}", "time": 0} for at, case in enumerate(cases)])
        today = self.predictor.predict(table).query("horizon == 0").set_index("subject").filter(regex="^p_")
        entropy = entr(today).sum(axis=1) / np.log(today.notna().sum(axis=1).clip(lower=2))
        return entropy.groupby("subject").mean().tolist()

    def check(self, values: Values) -> None:
        cohort = read_cohort(self.table([values | {"subject": "label", "time": 0, "split": None}]))
        raise_problems(problem for problem in self.predictor.schema.problems(cohort) if problem.fatal)
        if self.predictor.task.needs_side and values.get("image") and not values.get("side"):
            raise UserError("This model needs the side that the grade is for. Give side: L or R.")

    def prepare(self, table: pd.DataFrame) -> tuple[Cohort, Any]:
        samples, problems = self.predictor.prepare(read_cohort(table), self.cache, strict=False)
        raise_problems(problems)
        return Cohort("the labels", samples.visits), samples

    def compare(self, candidate: Any, samples: Any) -> tuple[pd.DataFrame, str]:
        before, after = self.predictor.forecast(samples), candidate.forecast(samples)
        graded = before["observed"].notna()
        losses = pd.DataFrame({"current": _log_loss(before[graded]), "candidate": _log_loss(after[graded])})

        # Today's grades say nothing of the later horizons, which fine-tuning could spoil unnoticed.
        judged = graded.groupby([before["target"], before["horizon"]]).transform("any")
        unjudged = ~judged & (before["grade_known"] | (not before["grade_known"].any()) | (before["horizon"] == 0))
        moved = (before.filter(regex="^p_") - after.filter(regex="^p_")).abs().sum(axis=1) / 2
        drift = moved[unjudged].mean() if unjudged.any() else 0
        objection = f"it moves forecasts that no held-out grade can judge by {drift:.0%}; add later visits"
        return losses.groupby(before["subject"][graded]).mean(), objection if drift > MOST_DRIFT else ""


def _log_loss(rows: pd.DataFrame) -> pd.Series:
    chances = [row[f"p_{row['observed']}"] for row in rows.to_dict("records")]
    return -np.log(pd.Series(chances, rows.index, float).clip(lower=1e-12))
