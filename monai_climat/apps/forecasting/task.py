"""What a model is asked: which columns it reads, at which horizons, and of which visits."""

from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from monai_climat.data.cohort.history import history_width, summarise_history
from monai_climat.data.cohort.labels import match_labels
from monai_climat.data.cohort.schema import Schema
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.images.cache import CachedImages
from monai_climat.data.samples import Samples


@dataclass
class ForecastTask:
    """Turns any cohort into samples, in the same way at training and ever after.

    Attributes:
        final_grade: a grade, such as a replaced joint, that lasts for good and from which nothing is forecast.
        graded_times: when, to a quarter of a year, the training cohort was graded. The final grade labels a horizon
            without a visit only near these, or a horizon at which nobody is seen would hold nothing else.
        use_grades: the model can be shown today's grades and the earlier visits.
        needs_image, needs_side: the model never learnt to do without.
    """

    schema: Schema
    horizons: list[float]
    tolerance: float
    final_grade: str | None = None
    graded_times: list[float] = field(default_factory=list)
    use_grades: bool = False
    uses_images: bool = False
    needs_image: bool = False
    needs_side: bool = False
    skip_top_grade: bool = False
    score_first_visits: bool = False
    made_up: bool = False

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "ForecastTask":
        return cls(**{**saved, "schema": Schema.from_dict(saved["schema"])})

    @property
    def num_classes(self) -> list[int]:
        return [len(self.schema.classes[target]) for target in self.schema.targets]

    @property
    def num_horizons(self) -> int:
        return len(self.horizons)

    @property
    def categorical(self) -> np.ndarray:
        """For each column of the schema's variables, whether it holds categories."""
        return np.array([v.kind == "category" for v in self.schema.variables for _ in v.columns], dtype=bool)

    @property
    def variables(self) -> list[dict[str, Any]]:
        """The network's `variables` argument."""
        specs: list[dict[str, Any]] = [
            ({"categories": len(v.categories)} if v.kind == "category" else {"size": len(v.columns)})
            | ({"imaging": True} if v.imaging else {})
            for v in self.schema.variables
        ]
        width = history_width(len(self.schema.targets), int((~self.categorical).sum()))
        return [*specs, {"size": width, "history": True}] if self.use_grades else specs

    @property
    def _final(self) -> dict[int, int]:
        classes = enumerate(self.schema.classes[target] for target in self.schema.targets)
        return {target: names.index(self.final_grade) for target, names in classes if self.final_grade in names}

    def labels(self, cohort: Cohort) -> np.ndarray:
        match = partial(match_labels, cohort, self.schema.grades(cohort), self.horizons, self.tolerance)
        if not self._final:
            return match()
        due = cohort.visits["time"].to_numpy(float)[:, None] + [0, *self.horizons]
        first, last = (np.searchsorted(self.graded_times, due + s * (self.tolerance + 1e-9)) for s in (-1, 1))
        return np.where((last > first)[:, None], match(absorbing=self._final), match())

    def note_graded_times(self, cohort: Cohort) -> None:
        """Set `graded_times` from the training cohort."""
        for target, final in self._final.items():
            grades = self.schema.grades(cohort)[:, target]
            times = cohort.visits["time"][(grades >= 0) & (grades != final)]
            self.graded_times = sorted({*self.graded_times, *((times * 4).round() / 4).tolist()})

    def samples(self, cohort: Cohort, images: CachedImages) -> Samples:
        values, labels = self.schema.values(cohort), self.labels(cohort)
        grades = labels[:, :, 0].copy()
        if self.use_grades:
            times = cohort.visits["time"].to_numpy(float)
            values = np.hstack([values, summarise_history(cohort.tracks, times, grades, values[:, ~self.categorical])])
        return Samples(cohort.visits, values, grades, labels, images)

    def cases(self, cohort: Cohort) -> list[dict[str, str]]:
        """What the preprocessing gets for each visit."""
        pairs = zip(cohort.visits["image"].tolist(), cohort.visits["side"].tolist(), strict=True)
        return [{"image": image if self.uses_images else "", "side": side} for image, side in pairs]

    def not_starting_points(self, samples: Samples) -> dict[str, np.ndarray]:
        """For each reason not to forecast from a visit, the visits to which it is the first to apply."""
        final, top = np.zeros(len(samples), bool), np.zeros(len(samples), bool)
        for target, grade in self._final.items() if self.horizons else ():
            final |= samples.grades[:, target] == grade
        if self.skip_top_grade and self.horizons:
            top = ~final & (samples.grades[:, 0] == self.num_classes[0] - 1 - (0 in self._final))
        return {f"already {self.final_grade}": final, "already at the top grade": top}

    def starting_points(self, samples: Samples) -> np.ndarray:
        return ~np.any(list(self.not_starting_points(samples).values()), axis=0)

    def scored(self, samples: Samples) -> np.ndarray:
        first = ~samples.visits.duplicated(["subject", "side"]).to_numpy()
        return self.starting_points(samples) & (first | (not self.score_first_visits))
