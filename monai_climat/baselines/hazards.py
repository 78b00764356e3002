"""Hazards of competing final states, fitted with censoring from every visit."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from monai_climat.baselines.boosted_trees import fit_trees, predict_trees
from monai_climat.baselines.encoding import Encoding
from monai_climat.baselines.forecast import BOOSTING, LOGISTIC, TABLE
from monai_climat.baselines.people import FOLDS, sample_people

EDGES = np.array([0, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1])  # of the intervals, as shares of the longest horizon
INTERVALS = len(EDGES) - 1
# The ways in which a coefficient may vary over the intervals: not at all, evenly, and freely. Each row's size is its
# prior standard deviation, relative to the first's.
TIME_PATTERNS = np.vstack([np.ones(INTERVALS), np.linspace(-0.5, 0.5, INTERVALS), 0.1 * np.eye(INTERVALS)])
OVERALL_SPREAD = 2.0  # prior standard deviations of log rates: of everybody's, around the crude rate
GRADE_SPREAD = 0.5  # of a grade's, and of the step from one grade to the next
FEATURE_SPREADS = (0.02, 0.06, 0.2, 0.6)  # of a standardised feature's effect; held-out people choose among them
LEAF_PENALTY = 20
MOST_BOOSTED_VISITS = 30_000
MOST_TUNING_VISITS = 10_000


@dataclass
class Hazards:
    """Three models of each final state's cause-specific hazard, constant within six intervals after the visit.

    `transition_table` knows only today's grade, so it is a smoothed Aalen-Johansen estimate by grade.
    `logistic_regression` is a Poisson regression that adds the features, with effects that may fade or grow with time.
    `gradient_boosting` multiplies the first by boosted trees. A visit counts for as long as its person was followed.

    Attributes:
        arrays: weights and trees, which `numpy.savez` stores without pickle.
        folds: after `fit`, the models that never saw each fold. They are not stored.

    Example:
        >>> years, today, no_features = np.random.exponential(4, 500), np.zeros(500, int), np.zeros((500, 0))
        >>> outcome = np.where(years < 3, 0, -1)
        >>> sizes = {"num_grades": 1, "num_final": 1, "longest": 3}
        >>> hazards = Hazards.fit(no_features, [], today, years.clip(max=3), outcome, **sizes)
        >>> hazards.risks(no_features, today, np.array([1, 2.5]))["transition_table"].shape
        (500, 2, 1)
    """

    arrays: dict[str, np.ndarray]
    folds: list["Hazards"] = field(default_factory=list)

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        categorical: ArrayLike,
        today: np.ndarray,
        follow_up: np.ndarray,
        outcome: np.ndarray,
        *,
        num_grades: int,
        num_final: int,
        longest: float,
        person: np.ndarray | None = None,
        fold: np.ndarray | None = None,
    ) -> "Hazards":
        """Fit all three for each final state.

        Args:
            features: numbers and category indices [N, F], NaN where missing.
            categorical: for each feature, whether it holds categories.
            today: each visit's grade [N]. A visit with -1 is not used.
            follow_up: years from each visit to the final state or to the end of follow-up.
            outcome: which final state was reached, counted from 0, or -1 if follow-up was censored.
            num_grades: the number of grades.
            num_final: the number of final states.
            longest: the longest horizon in years.
            person: each visit's person, as a number. By default every visit is another person's.
            fold: the fold that holds each visit out, or -1 if none does. By default people are dealt into four.
        """
        person = np.arange(len(today)) if person is None else person
        fold = person % FOLDS if fold is None else fold
        num_folds = fold.max(initial=0) + 1
        used = (today >= 0) & (follow_up > 0)
        features, today, follow_up, outcome, person, fold = (
            array[used] for array in (features, today, follow_up, outcome, person, fold)
        )
        encoding = Encoding.fit(features, categorical, person)
        shared = vars(encoding) | {"edges": EDGES * longest, "num_grades": np.array(num_grades)}
        design = cls(shared)._design(features, today)
        exposure = _exposure(shared["edges"], follow_up)
        last_interval = np.searchsorted(shared["edges"], follow_up)[:, None] - 1 == np.arange(INTERVALS)

        boosted = sample_people(person, len(person) / MOST_BOOSTED_VISITS)
        visit, interval = np.nonzero((exposure > 0) & boosted[:, None])
        inputs = np.column_stack([encoding.on_grid(encoding.columns(features))[visit], today[visit], interval])
        by_grade = design[:, : 2 + num_grades]

        tables = np.zeros((num_folds, num_final, by_grade.shape[1], INTERVALS))
        linear = np.zeros((num_folds, num_final, design.shape[1], INTERVALS))
        trees: list[list[bytes]] = [[b""] * num_final for _ in range(num_folds)]
        for final in range(num_final):
            events = last_interval & (outcome == final)[:, None]
            regression = _PoissonRegression(exposure, events, person, num_grades)
            spread = regression.choose_spread(design, fold)
            for index in range(num_folds):
                tables[index, final] = regression.fit(by_grade, fold != index, spread)
                linear[index, final] = regression.fit(design, fold != index, spread)
                held_out = fold[visit] == index
                happened = events[visit, interval]
                if happened[held_out].any() and happened[~held_out].any():
                    offset = np.log(exposure[visit, interval]) + (by_grade @ tables[index, final])[visit, interval]
                    # Each event is seen from several visits, so the penalty on a leaf grows with their number.
                    objective: dict[str, str | float] = {
                        "objective": "poisson",
                        "lambda_l2": LEAF_PENALTY / regression.evidence,
                    }
                    trees[index][final] = fit_trees(inputs, happened, person[visit], held_out, objective, offset)

        def merge(folds: slice) -> dict[str, np.ndarray]:
            means = {"table": tables[folds].mean(axis=0), "linear": linear[folds].mean(axis=0)}
            return shared | means | {"trees": np.array(trees[folds], dtype=bytes)}

        return cls(merge(slice(None)), [cls(merge(slice(index, index + 1))) for index in range(num_folds)])

    def risks(
        self,
        features: np.ndarray,
        today: np.ndarray,
        years: np.ndarray,
        names: Collection[str] = (TABLE, LOGISTIC, BOOSTING),
    ) -> dict[str, np.ndarray]:
        """The chance [N, times, final states] of having reached each by then, from the models among `names`."""
        design = self._design(features, today)
        table = self.arrays["table"]
        rates = {TABLE: np.exp(design[:, : table.shape[1]] @ table), LOGISTIC: np.exp(design @ self.arrays["linear"])}
        if BOOSTING in names:
            columns = np.column_stack([Encoding.from_arrays(self.arrays).columns(features), today])
            inputs = np.column_stack([columns.repeat(INTERVALS, axis=0), np.tile(np.arange(INTERVALS), len(today))])
            ratios = np.ones((*self.arrays["trees"].shape, len(inputs)))
            for position, model in np.ndenumerate(self.arrays["trees"]):
                if model and len(inputs):
                    ratios[position] = predict_trees(model, inputs)
            rates[BOOSTING] = rates[TABLE] * np.exp(np.log(ratios).mean(axis=0)).reshape(rates[TABLE].shape)
        edges = self.arrays["edges"]
        return {name: cumulative_incidence(rates[name], edges, years) for name in rates if name in names}

    def _design(self, features: np.ndarray, today: np.ndarray) -> np.ndarray:
        """A constant, today's grade as a number and one-hot, and then the features."""
        encoding = Encoding.from_arrays(self.arrays)
        grades = np.arange(self.arrays["num_grades"].item())
        standardised = encoding.design(encoding.columns(features))
        return np.column_stack([np.ones(len(today)), today - grades.mean(), today[:, None] == grades, standardised])


def cumulative_incidence(rates: np.ndarray, edges: np.ndarray, years: np.ndarray) -> np.ndarray:
    """Risks [N, times, final states] from rates [final states, N, intervals] that are constant between the edges.

    >>> cumulative_incidence(np.array([[[0.1]], [[0.3]]]), np.array([0, 5]), np.array([2.0])).round(3).tolist()
    [[[0.138, 0.413]]]
    """
    total = rates.sum(axis=0)
    risks = np.empty((len(total), len(years), len(rates)))
    for index, exposure in enumerate(_exposure(edges, years)):
        survival = np.exp(-np.cumsum(total * exposure, axis=1))
        leaving = -np.diff(survival, axis=1, prepend=1.0)
        risks[:, index] = (rates * (leaving / total)).sum(axis=2).T
    return risks


def _exposure(edges: np.ndarray, years: np.ndarray) -> np.ndarray:
    """How much [N, intervals] of each interval lies before each time."""
    return (years[:, None] - edges[:-1]).clip(0, np.diff(edges))


@dataclass
class _PoissonRegression:
    """Log rates [visits, intervals] = design @ weights, fitted to years at risk and events of that shape."""

    exposure: np.ndarray
    events: np.ndarray
    person: np.ndarray
    num_grades: int

    @property
    def evidence(self) -> float:
        """What a visit counts for. Each of a person's visits sees the same event, which must count once."""
        return (len(np.unique(self.person[self.events.any(axis=1)])) + 1) / (self.events.sum() + 1)

    def fit(self, design: np.ndarray, rows: np.ndarray, feature_spread: float) -> np.ndarray:
        """The posterior mode [columns, intervals] on these rows."""
        from scipy.optimize import minimize

        design = design[rows]
        exposure = self.exposure[rows]
        events = self.events[rows]
        crude = np.log((events.sum() + 0.5) / (exposure.sum() + 0.5))
        evidence = self.evidence
        spread = np.full((design.shape[1], 1), feature_spread)
        spread[0] = OVERALL_SPREAD
        spread[1 : 2 + self.num_grades] = GRADE_SPREAD
        # Steps in units of roughly one standard error make the search several times as short.
        information = evidence * events.sum() * (design**2).sum(axis=0) / max(len(design), 1)
        unit = 1 / np.sqrt(1 + spread**2 * np.outer(information, (TIME_PATTERNS**2).mean(axis=1)))

        def cost(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            amounts = scaled.reshape(unit.shape) * unit
            log_rates = crude + design @ ((spread * amounts) @ TIME_PATTERNS)
            expected = exposure * np.exp(log_rates.clip(max=crude + 30))
            loss = evidence * (expected.sum() - log_rates[events].sum()) + (amounts**2).sum() / 2
            gradient = evidence * spread * (design.T @ (expected - events)) @ TIME_PATTERNS.T + amounts
            return loss, (gradient * unit).ravel()

        options = {"maxiter": 200, "ftol": 1e-7, "gtol": 0.01}
        found = minimize(cost, np.zeros(unit.size), jac=True, method="L-BFGS-B", options=options).x
        weights = (spread * found.reshape(unit.shape) * unit) @ TIME_PATTERNS
        weights[0] += crude
        return weights

    def choose_spread(self, design: np.ndarray, fold: np.ndarray) -> float:
        """The prior for the features' effects under which the held-out folds are likeliest."""
        sample = sample_people(self.person, len(fold) / MOST_TUNING_VISITS)
        losses = np.zeros(len(FEATURE_SPREADS))
        for held in np.unique(fold[fold >= 0]):
            rows = fold == held
            for index, spread in enumerate(FEATURE_SPREADS):
                log_rates = design[rows] @ self.fit(design, sample & ~rows, spread)
                losses[index] += (self.exposure[rows] * np.exp(log_rates)).sum() - log_rates[self.events[rows]].sum()
        return FEATURE_SPREADS[losses.argmin()]
