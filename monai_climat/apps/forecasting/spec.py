"""The targets, horizons and variables of a model, and how they turn a cohort into arrays."""

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from monai_climat.data.cohort.history import history_width, last_known_grades, summarise_history
from monai_climat.data.cohort.labels import FollowUp, follow_up, match_labels
from monai_climat.data.cohort.schema import Schema
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.images.cache import CachedImages

NETWORK_ARRAYS = ("variables", "grades", "label")


@dataclass
class ForecastSpec:
    """Turns any cohort into a dataset, in the same way at training and ever after.

    Attributes:
        schema: the targets with their classes, and the variables.
        horizons: in years, without today.
        tolerance: the years by which a visit may miss a horizon.
        final_as_grade: the network forecasts each final state as one more grade, from the CLIMAT paper's labels.
            Otherwise it forecasts the grade among those who are free of a final state, and those have hazards.
        graded_times: when, to a quarter of a year, the training cohort was graded. In the paper's labels, a final state
            labels a horizon without a visit only near these, or one at which nobody is seen would hold nothing else.
        use_grades: the model can be shown today's grades and the earlier visits.
        carries_grades: where today's grade is blank, it is shown the last known one.
        uses_images: the model has a backbone.
        needs_image, needs_side: the model never learned to do without.
        skip_top_grade: nothing is forecast from a visit at the top grade.
        score_first_visits: only each person's first visit is scored.
        saw_oai: its weights learned from OAI knees whose ids are not known.
        made_up: it was trained on made-up data.
    """

    schema: Schema
    horizons: list[float]
    tolerance: float
    final_as_grade: bool = False
    graded_times: list[float] = field(default_factory=list)
    use_grades: bool = False
    carries_grades: bool = False
    uses_images: bool = False
    needs_image: bool = False
    needs_side: bool = False
    skip_top_grade: bool = False
    score_first_visits: bool = False
    saw_oai: bool = False
    made_up: bool = False

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "ForecastSpec":
        return cls(**{**saved, "schema": Schema.from_dict(saved["schema"])})

    @property
    def final_states(self) -> dict[str, list[str]]:
        """Each target's final states. In plain grading they are grades like any other."""
        return {target: names if self.horizons else [] for target, names in self.schema.final_states.items()}

    @property
    def num_classes(self) -> list[int]:
        """For each target, its grades and final states."""
        return [len(self.schema.classes[target]) for target in self.schema.targets]

    @property
    def num_grades(self) -> list[int]:
        """For each target, its classes that are not final states."""
        return [len(self.schema.classes[target]) - len(self.final_states[target]) for target in self.schema.targets]

    @property
    def network_classes(self) -> list[int]:
        """For each target, how many of its first classes the network forecasts."""
        return self.num_classes if self.final_as_grade else self.num_grades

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
            specs += [{"size": self.history_columns}, *({"categories": count} for count in self.network_classes)]
        return specs

    def observed(self, cohort: Cohort) -> tuple[np.ndarray, list[FollowUp]]:
        """The classes `rows x targets x (1 + horizons)`, -1 where unknown, and each target's follow-up.

        A final state is the class at every horizon by which it was reached. Otherwise it is the matched grade.
        """
        classes = self.schema.grades(cohort)
        observed = match_labels(cohort, np.where(classes < self.num_grades, classes, -1), self.horizons, self.tolerance)
        follow_ups = [
            follow_up(cohort, column, count) for column, count in zip(classes.T, self.num_grades, strict=True)
        ]
        for target, followed in enumerate(follow_ups):
            state = self.num_grades[target] + followed.outcome[:, None]
            observed[:, target, 1:] = np.where(followed.ended_by(self.horizons), state, observed[:, target, 1:])
        observed[:, :, 0] = classes
        return observed, follow_ups

    def _paper_labels(self, cohort: Cohort, observed: np.ndarray) -> np.ndarray:
        """A final state is matched like a grade, and also labels the later horizons at which others are graded."""
        matched = match_labels(cohort, observed[:, :, 0], self.horizons, self.tolerance)
        due = cohort.visits["time"].to_numpy(float)[:, None] + [0, *self.horizons]
        first = np.searchsorted(self.graded_times, due - self.tolerance - 1e-9)
        last = np.searchsorted(self.graded_times, due + self.tolerance + 1e-9)
        is_final = observed >= np.array(self.num_grades)[:, None]
        return np.where(is_final & (last > first)[:, None], observed, matched)

    def note_graded_times(self, cohort: Cohort) -> None:
        """Set `graded_times` from the training cohort, if the paper's labels need them."""
        if self.final_as_grade and any(self.final_states.values()):
            classes = self.schema.grades(cohort)
            times = cohort.visits["time"][((classes >= 0) & (classes < self.num_grades)).any(axis=1)]
            self.graded_times = sorted(set(((times * 4).round() / 4).tolist()))

    def dataset(self, cohort: Cohort, images: CachedImages, *, for_training: bool = False) -> CaseDataset:
        """The rows of a cohort, with these arrays, in which NaN or -1 is missing.

        - "variables", `N x columns`, with the summary of earlier visits last.
        - "grades", `N x targets`: those that the model may be shown. Training never carries one forward.
        - "grade_age", `N x targets`: the years since they were recorded.
        - "observed", `N x targets x (1 + horizons)`: the classes against which forecasts are scored.
        - "label", of the same shape: those that the network learns.
        - The fields of `FollowUp`, each `N x targets`. `follow_up_of` gathers them.
        """
        observed, follow_ups = self.observed(cohort)
        labels = self._paper_labels(cohort, observed) if self.final_as_grade else observed
        labels = np.where(labels < np.array(self.network_classes)[:, None], labels, -1)
        times = cohort.visits["time"].to_numpy(float)
        recorded = observed[:, :, 0]
        grades = recorded
        grade_age = np.zeros(grades.shape)
        if self.carries_grades and not for_training:
            grades = last_known_grades(cohort.series_ids, recorded)
            graded_at = pd.DataFrame(np.where(recorded >= 0, times[:, None], np.nan)).groupby(cohort.series_ids).ffill()
            grade_age = np.nan_to_num(times[:, None] - graded_at.to_numpy())
        grades = np.where(grades < self.network_classes, grades, -1)

        variables = self.schema.values(cohort)
        if self.use_grades:
            numbers = variables[:, ~self.categorical]
            history = summarise_history(cohort.series_ids, times, labels[:, :, 0], numbers, shown=grades)
            variables = np.hstack([variables, history])
        arrays = {
            "variables": variables,
            "grades": grades,
            "grade_age": grade_age,
            "observed": observed,
            "label": labels,
        }
        for name in vars(follow_ups[0]):
            arrays[name] = np.stack([getattr(followed, name) for followed in follow_ups], axis=1)
        return CaseDataset(cohort.name, cohort.visits, images, arrays)

    def cases(self, cohort: Cohort) -> list[dict[str, str]]:
        """What the preprocessing gets for each visit."""
        pairs = zip(cohort.visits["image"].tolist(), cohort.visits["side"].tolist(), strict=True)
        return [{"image": image if self.uses_images else "", "side": side} for image, side in pairs]

    def has_ended(self, dataset: CaseDataset) -> np.ndarray:
        """Which rows are in a final state of any target."""
        return np.asarray((dataset.arrays["observed"][:, :, 0] >= self.num_grades).any(axis=1))

    def not_starting_points(self, dataset: CaseDataset) -> dict[str, np.ndarray]:
        """For each reason not to forecast from a visit, the visits to which it is the first to apply."""
        is_visit = dataset.cohort.is_visit
        has_ended = is_visit & self.has_ended(dataset)
        is_top = is_visit & ~has_ended & (dataset.arrays["observed"][:, 0, 0] == self.num_grades[0] - 1)
        states = dict.fromkeys(name for names in self.final_states.values() for name in names)
        return {
            f"already {' or '.join(states)}": has_ended,
            "already at the top grade": is_top & (self.skip_top_grade and bool(self.horizons)),
        }

    def starting_points(self, dataset: CaseDataset) -> np.ndarray:
        return dataset.cohort.is_visit & ~np.any(list(self.not_starting_points(dataset).values()), axis=0)

    def scored(self, dataset: CaseDataset) -> np.ndarray:
        """Which of a held-out dataset's visits are scored."""
        is_scored = self.starting_points(dataset)
        if self.score_first_visits:
            is_scored &= ~dataset.rows.duplicated(["subject", "side"]).to_numpy()
        return is_scored


def follow_up_of(dataset: CaseDataset, target: int) -> FollowUp:
    """One target's follow-up of each visit."""
    return FollowUp(*(dataset.arrays[part.name][:, target] for part in fields(FollowUp)))


def for_network(dataset: CaseDataset) -> CaseDataset:
    """The dataset with only the arrays that a network's batches need."""
    return replace(dataset, arrays={name: dataset.arrays[name] for name in NETWORK_ARRAYS})
