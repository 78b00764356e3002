"""Every plain model of one target, with today's grade hidden and with it known."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from monai_climat.baselines.forecast import BOOSTING, LOGISTIC, TABLE, Baselines
from monai_climat.baselines.hazards import Hazards
from monai_climat.baselines.markov import MARKOV, MarkovModel
from monai_climat.baselines.people import FOLDS
from monai_climat.data.cohort.labels import FollowUp

IMAGE = "image_score"
NAMES = (TABLE, LOGISTIC, BOOSTING, MARKOV, IMAGE)
MANY_LABELS = 20_000  # beyond this, one fit does as well as the mean of four
MODES = ("hidden", "known")
SMOOTHING = 0.002  # of the Markov model's grades, which would otherwise all but rule out a long jump


@dataclass
class TargetInputs:
    """What the plain models of one target see of N visits.

    Attributes:
        variables: numbers and category indices [N, F], NaN where missing.
        history: [N, W] numbers from earlier visits and from the other targets. They are hidden with today's grade.
        grade: the latest grade [N], -1 if there is none.
        grade_age: years [N] since that grade was recorded.
        image_score: the network's probabilities [N, grades] for today's grade, with that grade hidden.
    """

    variables: np.ndarray
    history: np.ndarray
    grade: np.ndarray
    grade_age: np.ndarray
    image_score: np.ndarray

    def select(self, rows: np.ndarray) -> "TargetInputs":
        """The inputs of some visits."""
        return TargetInputs(*(array[rows] for array in vars(self).values()))

    def features(self, known: bool) -> np.ndarray:
        """The variables, and with today's grade known also the history."""
        return np.hstack([self.variables, self.history]) if known else self.variables

    def shown_grade(self, known: bool) -> np.ndarray:
        """The latest grade, or -1 with today's grade hidden."""
        return self.grade if known else np.full(len(self.grade), -1)


@dataclass
class PlainModels:
    """The baselines that a forecaster is compared with, and that the default one is blended with.

    Each model forecasts the grade among those still free of a final state, and the risk of each final state given
    today's grade. The lists have one entry for today's grade hidden and, if a model can be shown it, one for it known.

    Attributes:
        grades: the transition table, logistic regression and boosting.
        hazards: the same three for the final states. Empty if there are none.
        image: logistic regression that also sees `image_score`. Empty without images.
        markov: the multi-state model, which sees no history. None without horizons.
    """

    grades: list[Baselines]
    hazards: list[Hazards]
    image: list[Baselines]
    markov: MarkovModel | None

    @classmethod
    def fit(
        cls,
        inputs: TargetInputs,
        labels: np.ndarray,
        follow_up: FollowUp,
        *,
        categorical: np.ndarray,
        horizons: Sequence[float],
        num_final: int,
        modes: int,
        images: bool,
        person: np.ndarray,
        validated: np.ndarray,
    ) -> "PlainModels":
        """Fit to visits that are free of a final state.

        Args:
            inputs: the visits. `image_score` is read only where `validated`.
            labels: the grades [N, 1 + horizons] today and later, -1 where missing or after a final state.
            follow_up: how each visit's follow-up went on.
            categorical: for each variable, whether it holds categories.
            horizons: in years.
            num_final: the number of final states.
            modes: 1, or 2 if models with today's grade known are needed too.
            images: whether the network sees images.
            person: each visit's person, numbered from 0 in a random order.
            validated: the visits that the network was not fitted to. `without` answers for these.
        """
        num_grades = inputs.image_score.shape[1]
        today = labels[:, 0]
        large = (labels >= 0).sum() > MANY_LABELS and validated.any() and validated.mean() < 0.5
        fold = np.where(validated, 0, -1) if large else person % FOLDS
        self = cls([], [], [], None)
        for known in map(bool, range(modes)):
            features = inputs.features(known)
            is_category = np.pad(categorical, (0, features.shape[1] - len(categorical)))
            shown = inputs.shown_grade(known)
            asked = labels.copy()
            if known:
                asked[:, 0] = -1
            self.grades.append(
                Baselines.fit(features, is_category, shown, asked, num_grades, subjects=person, fold=fold)
            )
            if images:
                scored = np.hstack([features, inputs.image_score])[validated]
                rows = (scored, np.pad(is_category, (0, num_grades)), shown[validated], asked[validated], num_grades)
                self.image.append(
                    Baselines.fit(*rows, subjects=person[validated], fold=person[validated] % FOLDS, boost=False)
                )
            if num_final:
                hazards = Hazards.fit(
                    features,
                    is_category,
                    today,
                    follow_up.years,
                    follow_up.outcome,
                    num_grades=num_grades,
                    num_final=num_final,
                    longest=max(horizons),
                    person=person,
                    fold=fold,
                )
                self.hazards.append(hazards)
        if horizons:
            self.markov = MarkovModel.fit(
                inputs.variables,
                categorical,
                today,
                follow_up.next_years,
                follow_up.next_class,
                num_grades=num_grades,
                num_final=num_final,
                person=person,
                fold=fold,
            )
        return self

    def without(self, fold: int) -> "PlainModels":
        """Just after `fit`: models that never saw the validated people whose number modulo `FOLDS` is `fold`."""
        return PlainModels(
            [model.folds[fold % len(model.folds)] for model in self.grades],
            [model.folds[fold % len(model.folds)] for model in self.hazards],
            [model.folds[fold % len(model.folds)] for model in self.image],
            self.markov and self.markov.folds[fold % len(self.markov.folds)],
        )

    def grade_probabilities(
        self, inputs: TargetInputs, known: bool, horizons: Sequence[float], names: Collection[str] = NAMES
    ) -> dict[str, np.ndarray]:
        """Each named model's grades [N, 1 + horizons, grades], as if the latest grade had been recorded today."""
        features = inputs.features(known)
        shown = inputs.shown_grade(known)
        found = self.grades[known].predict(features, shown, names)
        if self.markov and MARKOV in names:
            today = self.grades[0].predict(inputs.variables, inputs.shown_grade(False), [LOGISTIC])[LOGISTIC][:, 0]
            today[shown >= 0] = np.eye(today.shape[1])[shown[shown >= 0]]
            found[MARKOV] = self.markov_grades(inputs, today, [0, *horizons])
        if self.image and IMAGE in names:
            scored = np.hstack([features, inputs.image_score])
            found[IMAGE] = self.image[known].predict(scored, shown, [LOGISTIC])[LOGISTIC]
        return found

    def markov_grades(self, inputs: TargetInputs, today: np.ndarray, times: Sequence[float]) -> np.ndarray:
        """The Markov model's grades [N, times, grades] among the free, from today's probabilities [N, grades]."""
        assert self.markov
        num_grades = today.shape[1]
        reached = np.einsum("ng,ngtc->ntc", today, self.markov.curves(inputs.variables, times)[..., :num_grades])
        return (1 - SMOOTHING) * _normalise(reached) + SMOOTHING / num_grades

    def age(self, inputs: TargetInputs, grades: np.ndarray) -> np.ndarray:
        """Move probabilities [N, times, grades] on by the time since each visit's latest grade was recorded."""
        stale = (inputs.grade >= 0) & (inputs.grade_age > 0)
        if not self.markov or not stale.any():
            return grades
        moves = self.markov.transitions(inputs.variables[stale], inputs.grade_age[stale])
        moved = grades.copy()
        moved[stale] = _normalise(grades[stale] @ moves[..., : grades.shape[-1]])
        return moved

    def risks(
        self, inputs: TargetInputs, known: bool, possible: np.ndarray, times: np.ndarray, names: Collection[str] = NAMES
    ) -> dict[str, np.ndarray]:
        """Each named model's risks [N, today's grade, times, final states], for the grades that are `possible`."""
        assert self.markov
        visit, grade = np.nonzero(possible)
        found = {}
        for name, risks in self.hazards[known].risks(inputs.features(known)[visit], grade, times, names).items():
            found[name] = np.zeros((*possible.shape, *risks.shape[1:]))
            found[name][visit, grade] = risks
        if MARKOV in names:
            found[MARKOV] = self.markov.curves(inputs.variables, times)[..., possible.shape[1] :]
        return found

    def to_arrays(self, prefix: str = "") -> dict[str, dict[str, np.ndarray]]:
        """Each model's arrays, under a name that begins with `prefix`."""
        lists: dict[str, Sequence[Baselines | Hazards]] = {
            "grades": self.grades,
            "hazards": self.hazards,
            "image": self.image,
        }
        groups = {
            f"{prefix}{kind}-{MODES[mode]}": model.arrays
            for kind, models in lists.items()
            for mode, model in enumerate(models)
        }
        return groups | ({f"{prefix}markov": self.markov.arrays} if self.markov else {})

    @classmethod
    def from_arrays(cls, groups: Mapping[str, dict[str, np.ndarray]], prefix: str = "") -> "PlainModels":
        """The inverse of `to_arrays`."""
        groups = {name.removeprefix(prefix): arrays for name, arrays in groups.items() if name.startswith(prefix)}

        def stored(kind: str) -> list[dict[str, np.ndarray]]:
            return [groups[f"{kind}-{mode}"] for mode in MODES if f"{kind}-{mode}" in groups]

        return cls(
            [Baselines(arrays) for arrays in stored("grades")],
            [Hazards(arrays) for arrays in stored("hazards")],
            [Baselines(arrays) for arrays in stored("image")],
            MarkovModel(groups["markov"]) if "markov" in groups else None,
        )


def _normalise(weights: np.ndarray) -> np.ndarray:
    weights = weights + 1e-300
    return weights / weights.sum(axis=-1, keepdims=True)
