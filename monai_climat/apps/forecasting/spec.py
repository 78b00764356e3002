"""The targets, horizons and variables of a model, and how they turn a cohort into arrays."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from monai_climat.data.cohort.history import history_width, last_known_grades, summarise_history
from monai_climat.data.cohort.labels import match_labels
from monai_climat.data.cohort.schema import Schema
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.images.cache import CachedImages


@dataclass
class ForecastSpec:
    """Turns any cohort into a dataset, in the same way at training and ever after.

    Attributes:
        schema: the targets with their classes, and the variables.
        horizons: in years, without today.
        tolerance: the years by which a visit may miss a horizon.
        final_grade: a grade, such as a replaced joint, that lasts for good and from which nothing is forecast.
        graded_times: when, to a quarter of a year, the training cohort was graded. The final grade labels a horizon
            without a visit only near these, or a horizon at which nobody is seen would hold nothing else.
        use_grades: the model can be shown today's grades and the earlier visits.
        carries_grades: where today's grade is blank, it is shown the last known one.
        uses_images: the model has a backbone.
        needs_image, needs_side: the model never learned to do without.
        skip_top_grade: nothing is forecast from a visit at the top grade.
        score_first_visits: only each person's first visit is scored.
        made_up: it was trained on made-up data.
    """

    schema: Schema
    horizons: list[float]
    tolerance: float
    final_grade: str | None = None
    graded_times: list[float] = field(default_factory=list)
    use_grades: bool = False
    carries_grades: bool = False
    uses_images: bool = False
    needs_image: bool = False
    needs_side: bool = False
    skip_top_grade: bool = False
    score_first_visits: bool = False
    made_up: bool = False

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "ForecastSpec":
        return cls(**{**saved, "schema": Schema.from_dict(saved["schema"])})

    @property
    def num_classes(self) -> list[int]:
        return [len(self.schema.classes[target]) for target in self.schema.targets]

    @property
    def categorical(self) -> np.ndarray:
        """For each column of the schema's variables, whether it holds categories."""
        return np.array([v.kind == "category" for v in self.schema.variables for _ in v.columns], dtype=bool)

    @property
    def history_columns(self) -> int:
        return history_width(len(self.schema.targets), int((~self.categorical).sum())) if self.use_grades else 0

    @property
    def variable_specs(self) -> list[dict[str, int]]:
        """The network's `variables`: those of the schema, then any earlier visits and today's grades."""
        specs = []
        for variable in self.schema.variables:
            is_category = variable.kind == "category"
            spec = {"categories": len(variable.categories)} if is_category else {"size": len(variable.columns)}
            specs.append(spec | {"imaging": True} if variable.imaging else spec)
        if self.use_grades:
            specs += [{"size": self.history_columns}, *({"categories": count} for count in self.num_classes)]
        return specs

    @property
    def _final_classes(self) -> dict[int, int]:
        """The index of the final grade, for each target that has it."""
        classes = enumerate(self.schema.classes[target] for target in self.schema.targets)
        return {target: names.index(self.final_grade) for target, names in classes if self.final_grade in names}

    def labels(self, cohort: Cohort) -> np.ndarray:
        grades = self.schema.grades(cohort)
        matched = match_labels(cohort, grades, self.horizons, self.tolerance)
        if not self._final_classes:
            return matched
        with_final = match_labels(cohort, grades, self.horizons, self.tolerance, absorbing=self._final_classes)
        due = cohort.visits["time"].to_numpy(float)[:, None] + [0, *self.horizons]
        first = np.searchsorted(self.graded_times, due - self.tolerance - 1e-9)
        last = np.searchsorted(self.graded_times, due + self.tolerance + 1e-9)
        return np.where((last > first)[:, None], with_final, matched)

    def note_graded_times(self, cohort: Cohort) -> None:
        """Set `graded_times` from the training cohort."""
        for target, final in self._final_classes.items():
            grades = self.schema.grades(cohort)[:, target]
            times = cohort.visits["time"][(grades >= 0) & (grades != final)]
            self.graded_times = sorted({*self.graded_times, *((times * 4).round() / 4).tolist()})

    def dataset(self, cohort: Cohort, images: CachedImages, *, for_training: bool = False) -> CaseDataset:
        """The visits, with three arrays in which NaN or -1 is missing.

        "variables" is `N x columns`, with the summary of earlier visits last. "grades" is `N x targets`: those that the
        model may be shown. "label" is `N x targets x (1 + horizons)`. Training never carries a grade forward.
        """
        variables = self.schema.values(cohort)
        labels = self.labels(cohort)
        grades = labels[:, :, 0].copy()
        if self.use_grades:
            if self.carries_grades and not for_training:
                grades = last_known_grades(cohort.series_ids, grades)
            times = cohort.visits["time"].to_numpy(float)
            numbers = variables[:, ~self.categorical]
            history = summarise_history(cohort.series_ids, times, labels[:, :, 0], numbers, shown=grades)
            variables = np.hstack([variables, history])
        arrays = {"variables": variables, "grades": grades, "label": labels}
        return CaseDataset(cohort.name, cohort.visits, images, arrays)

    def cases(self, cohort: Cohort) -> list[dict[str, str]]:
        """What the preprocessing gets for each visit."""
        pairs = zip(cohort.visits["image"].tolist(), cohort.visits["side"].tolist(), strict=True)
        return [{"image": image if self.uses_images else "", "side": side} for image, side in pairs]

    def not_starting_points(self, dataset: CaseDataset) -> dict[str, np.ndarray]:
        """For each reason not to forecast from a visit, the visits to which it is the first to apply."""
        grades = dataset.arrays["label"][:, :, 0]
        is_final = np.zeros(len(dataset), bool)
        is_top = np.zeros(len(dataset), bool)
        if self.horizons:
            for target, grade in self._final_classes.items():
                is_final |= grades[:, target] == grade
            if self.skip_top_grade:
                top = self.num_classes[0] - (2 if 0 in self._final_classes else 1)
                is_top = ~is_final & (grades[:, 0] == top)
        return {f"already {self.final_grade}": is_final, "already at the top grade": is_top}

    def starting_points(self, dataset: CaseDataset) -> np.ndarray:
        return ~np.any(list(self.not_starting_points(dataset).values()), axis=0)

    def scored(self, dataset: CaseDataset) -> np.ndarray:
        """Which of a held-out dataset's visits are scored."""
        is_scored = self.starting_points(dataset)
        if self.score_first_visits:
            is_scored &= ~dataset.rows.duplicated(["subject", "side"]).to_numpy()
        return is_scored
