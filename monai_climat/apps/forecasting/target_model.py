"""One target's forecasts at any time: the network's grades, blended with the plain models, and the final states."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from monai_climat.baselines.forecast import BOOSTING, LOGISTIC, TABLE
from monai_climat.baselines.hazards import EDGES
from monai_climat.baselines.markov import MARKOV
from monai_climat.baselines.plain_models import IMAGE, NAMES, PlainModels, TargetInputs
from monai_climat.calibration.blend import blend, follow_up_likelihood
from monai_climat.data.cohort.labels import FollowUp

NETWORK = "network"
# The parts of a forecast that have weights of their own. The pairs are for today's grade hidden and known.
TODAY = "today"
LATER = ("later_grade_hidden", "later_grade_known")
RISKS = ("risks_grade_hidden", "risks_grade_known")
NETWORK_ALONE = {part: {NETWORK: 1.0} for part in (TODAY, *LATER)}
PRIOR_WEIGHTS = NETWORK_ALONE | {LATER[1]: {NETWORK: 0.5, BOOSTING: 0.25, MARKOV: 0.25}}
PRIOR_WEIGHTS |= {part: {LOGISTIC: 0.5, BOOSTING: 0.25, MARKOV: 0.25} for part in RISKS}

Weights = dict[str, dict[str, float]]


@dataclass
class TargetModel:
    """Turns the network's probabilities for one target into the forecasts that people are given.

    The chance of grade g at time t is (1 - the risk of any final state by t) times the chance of g among those still
    free of one. The risks are weighted means over the hazard models, and over what today's grade may be. The grades are
    weighted means over the network and the plain models. Between the trained horizons they are interpolated.

    Attributes:
        plain: the plain models.
        horizons: those of training, in years.
        num_classes: the grades and the final states.
        weights: for each part of the forecast, each model's weight. If empty, the network's output is the forecast.
        temperatures: [grade hidden or known, 1 + horizons], for the blended grades. A mean of models that differ is too
            unsure, and these sharpen it again.
    """

    plain: PlainModels
    horizons: list[float]
    num_classes: int
    weights: Weights
    temperatures: list[list[float]] | None = None

    @property
    def baseline_names(self) -> list[str]:
        """The plain models that this target has."""
        return [
            TABLE,
            LOGISTIC,
            BOOSTING,
            *([MARKOV] if self.plain.markov else []),
            *([IMAGE] if self.plain.image else []),
        ]

    def baseline(self, name: str) -> "TargetModel":
        """The forecasts of one plain model alone."""
        weights = {part: {name: 1.0} for part in (TODAY, *LATER)}
        weights |= {part: {LOGISTIC if name == IMAGE else name: 1.0} for part in RISKS}
        return replace(self, weights=weights, temperatures=None)

    def grades(self, inputs: TargetInputs, network: np.ndarray, known: bool) -> np.ndarray:
        """The blended grades [N, 1 + horizons, grades] among those free of a final state. See `forecast`."""
        own = network[:, int(known)]
        if not self.weights:
            return own.copy()
        names = {*self.weights[LATER[known]], *(() if known else self.weights[TODAY])}
        models = {NETWORK: own} | self.plain.grade_probabilities(inputs, known, self.horizons, names)
        grades = blend(models, self.weights[LATER[known]])
        if not known:
            grades[:, 0] = blend(models, self.weights[TODAY])[:, 0]
        if self.temperatures:
            grades **= 1 / np.array(self.temperatures[known])[:, None]
            grades /= grades.sum(axis=-1, keepdims=True)
        return grades

    def forecast(self, inputs: TargetInputs, network: np.ndarray, times: Sequence[float]) -> np.ndarray:
        """Probabilities [N, grade hidden or known, 1 + times, classes], for today and then for each time.

        Args:
            inputs: the visits.
            network: its probabilities [N, grade hidden or known, 1 + horizons, its classes].
            times: in years, above 0 and up to the longest horizon.
        """
        forecasts: list[np.ndarray] = []
        for known in map(bool, range(network.shape[1])):
            grades = self.grades(inputs, network, known)
            if known:
                certain = np.eye(grades.shape[-1])[inputs.grade]
                grades[:, 0] = np.where(inputs.grade[:, None] >= 0, certain, forecasts[0][:, 0, : grades.shape[-1]])
            grades = self._at_times(inputs, grades, times)
            if known and self.weights:
                grades = self.plain.age(inputs, grades)
            if grades.shape[-1] < self.num_classes:
                weights = self.weights[RISKS[known]]
                risks = blend(self._risks(inputs, known, grades[:, 0], np.array([0, *times]), weights), weights)
                grades = np.concatenate([grades * (1 - risks.sum(axis=-1, keepdims=True)).clip(min=0), risks], axis=-1)
            forecasts.append(grades)
        return np.stack(forecasts, axis=1)

    def _at_times(self, inputs: TargetInputs, grades: np.ndarray, times: Sequence[float]) -> np.ndarray:
        """Interpolate grades [N, 1 + horizons, grades] linearly, and bend the line like the Markov model's."""
        knots = [0, *self.horizons]
        shares = np.transpose([np.interp([0, *times], knots, knot) for knot in np.eye(len(knots))])
        line = shares @ grades
        if not (self.weights and self.plain.markov) or set(times) <= set(knots):
            return line
        curve = self.plain.markov_grades(inputs, grades[:, 0], [0, *times])
        bent = line * curve / (shares @ self.plain.markov_grades(inputs, grades[:, 0], knots))
        return bent / bent.sum(axis=-1, keepdims=True)

    def _risks(
        self,
        inputs: TargetInputs,
        known: bool,
        today: np.ndarray,
        times: np.ndarray,
        names: Mapping[str, float] | Sequence[str],
    ) -> dict[str, np.ndarray]:
        """Each hazard model's risks [N, times, final states], averaged over today's probabilities [N, grades]."""
        by_grade = self.plain.risks(inputs, known, today > 0, times, names)
        return {name: np.einsum("ng,ngtk->ntk", today, risks) for name, risks in by_grade.items()}

    def likelihoods(
        self, inputs: TargetInputs, network: np.ndarray, labels: np.ndarray, follow_up: FollowUp
    ) -> dict[str, tuple[np.ndarray, dict[str, np.ndarray]]]:
        """For each part of the forecast: the visit of each observation, and the likelihood that each model gave it.

        `labels` [N, 1 + horizons] are the grades among those free of a final state, or -1.
        """
        found = {}
        graded = labels[:, 0] >= 0
        for known in map(bool, range(network.shape[1])):
            models = {NETWORK: network[:, int(known)]} | self.plain.grade_probabilities(inputs, known, self.horizons)
            labelled = (labels >= 0) & (graded[:, None] | (not known))
            is_today = np.arange(labels.shape[1]) == 0
            parts = {LATER[known]: labelled & ~is_today} | ({} if known else {TODAY: labelled & is_today})
            for part, cells in parts.items():
                visit, horizon = np.nonzero(cells)
                found[part] = (visit, {name: p[visit, horizon, labels[cells]] for name, p in models.items()})
            if self.plain.hazards:
                visit = np.flatnonzero(graded & (follow_up.years > 0))
                times = EDGES * max(self.horizons)
                today = np.eye(network.shape[-1])[labels[visit, 0]]
                followed = follow_up.select(visit)
                by_model = self._risks(inputs.select(visit), known, today, times, NAMES).items()
                found[RISKS[known]] = (
                    visit,
                    {
                        name: follow_up_likelihood(risks, times, followed.years, followed.outcome)
                        for name, risks in by_model
                    },
                )
        return found
