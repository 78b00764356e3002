"""A continuous-time multi-state Markov model, fitted to each pair of successive visits at its real distance."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from monai_climat.baselines.encoding import Encoding
from monai_climat.baselines.matrix_exponential import MatrixExponential
from monai_climat.baselines.people import sample_people

MARKOV = "markov_model"
BASE_CENTRE = -1.5  # of the Gaussian prior on the logarithm of a rate per year
BASE_SPREAD = 3.0
EFFECTS_SPREAD = 4.0  # of the prior on all variables' effects together; one variable's is at most 1
LARGEST_LOG_RATE = 8.0
LEAST_LIKELIHOOD = 1e-6  # so that one mistyped grade cannot decide the fit
MOST_NUMBERS = 500_000  # in one batch of matrices; a larger cohort is fitted on a sample of its people
BLOCK_NUMBERS = 50_000  # in one batch at prediction, so that it stays in the processor's cache
CENSORED = -1


@dataclass
class MarkovModel:
    """Moves to the neighbouring grades and to each final state, at rates that do not change with time.

    The rate of a move is exp(base[move] + x . effects[kind]), where x holds the variables at the earlier visit. The
    kinds are getting worse, getting better, and reaching each final state. Grades are seen only at visits, a final
    state is seen when it happens, and a censored person is known to be in one of the grades. This is the model of R's
    msm package (Jackson, 2011), with weak Gaussian priors.

    Attributes:
        arrays: the parameters, which `numpy.savez` stores without pickle.
        folds: after `fit`, the models that never saw each fold. They are not stored.

    Example:
        >>> today, gap, later = np.array([0, 0, 0, 1]), np.array([1.0, 2.0, 0.5, 1.0]), np.array([0, 1, 0, 1])
        >>> no_variables = np.zeros((4, 0))
        >>> model = MarkovModel.fit(no_variables, [], today, gap, later, num_grades=2)
        >>> model.transitions(no_variables, 1.5).shape
        (4, 2, 2)
    """

    arrays: dict[str, np.ndarray]
    folds: list["MarkovModel"] = field(default_factory=list)

    @classmethod
    def fit(
        cls,
        variables: np.ndarray,
        categorical: ArrayLike,
        today: np.ndarray,
        gap: np.ndarray,
        later: np.ndarray,
        *,
        num_grades: int,
        num_final: int = 0,
        person: np.ndarray | None = None,
        fold: np.ndarray | None = None,
    ) -> "MarkovModel":
        """Fit by penalised maximum likelihood.

        Args:
            variables: numbers and category indices [N, F], NaN where missing.
            categorical: for each variable, whether it holds categories.
            today: each visit's grade [N]. A visit with -1 is not used.
            gap: years to the next recorded grade or final state, or else to the end of follow-up.
            later: the class recorded then, or -1 at the end of follow-up. Final states come after the grades.
            num_grades: the number of grades.
            num_final: the number of final states.
            person: each visit's person, as a number. By default every visit is another person's.
            fold: the fold that holds each visit out, or -1 if none does.
        """
        person = np.arange(len(today)) if person is None else person
        used = (today >= 0) & (gap > 0) & ((later != CENSORED) | (num_final > 0))
        used &= sample_people(person, used.sum() * (num_grades + num_final) ** 2 / MOST_NUMBERS)
        encoding = Encoding.fit(variables[used], categorical, person[used])
        design = encoding.design(encoding.columns(variables[used]))
        likelihood = _Likelihood(_Moves(num_grades, num_final), design, today[used], gap[used], later[used])
        parameters = likelihood.maximise()
        shared = vars(encoding) | {"states": np.array([num_grades, num_final])}
        model = cls(shared | {"parameters": parameters, "errors": likelihood.covariance(parameters, person[used])})
        if fold is not None:
            for index in range(fold.max(initial=0) + 1):
                kept = likelihood.select(fold[used] != index)
                model.folds.append(cls(shared | {"parameters": kept.maximise(parameters)}))
        return model

    def transitions(self, variables: np.ndarray, years: float | np.ndarray) -> np.ndarray:
        """The chance [N, grades, classes] of being in each class after `years`, starting from each grade."""
        return self._transitions(variables, np.broadcast_to(years, len(variables))[:, None])[:, :, 0]

    def curves(self, variables: np.ndarray, times: ArrayLike) -> np.ndarray:
        """The same [N, grades, times, classes] at each of several times."""
        return self._transitions(variables, np.tile(times, (len(variables), 1)))

    def _transitions(self, variables: np.ndarray, years: np.ndarray) -> np.ndarray:
        moves = _Moves(*self.arrays["states"])
        classes = moves.num_classes
        rates = moves.rates(self.arrays["parameters"], self._design(variables))
        found = np.empty((*years.shape, classes, classes))
        for rows in np.array_split(np.arange(len(years)), 1 + found.size // BLOCK_NUMBERS):
            exponent = moves.generator(rates[rows])[:, None] * years[rows, :, None, None]
            found[rows] = MatrixExponential(exponent, precise=True).value
        return found[:, :, : moves.num_grades].swapaxes(1, 2)

    def log_rate_ratios(self, changed: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How each kind of rate differs between two rows of variables: the log ratios and their standard errors.

        The errors are robust to the likeness of one person's visits.
        """
        contrast = np.subtract(*self._design(np.stack([changed, reference])))
        effects = _Moves(*self.arrays["states"]).effects(self.arrays["parameters"])
        return contrast @ effects, np.sqrt(contrast @ self.arrays["errors"] @ contrast)

    def _design(self, variables: np.ndarray) -> np.ndarray:
        encoding = Encoding.from_arrays(self.arrays)
        return encoding.design(encoding.columns(variables))


class _Moves:
    """The allowed moves. Parameters are one base for each move, then the effects [columns, kinds] flattened."""

    def __init__(self, num_grades: int, num_final: int) -> None:
        self.num_grades = num_grades
        self.num_classes = num_grades + num_final
        self.num_kinds = 2 + num_final
        moves = [(grade, grade + 1, 0) for grade in range(num_grades - 1)]
        moves += [(grade + 1, grade, 1) for grade in range(num_grades - 1)]
        moves += [(grade, num_grades + final, 2 + final) for final in range(num_final) for grade in range(num_grades)]
        self.source, self.destination, self.kind = np.array(moves, int).reshape(-1, 3).T

    def effects(self, parameters: np.ndarray) -> np.ndarray:
        return parameters[len(self.kind) :].reshape(-1, self.num_kinds)

    def rates(self, parameters: np.ndarray, design: np.ndarray) -> np.ndarray:
        """[N, moves]"""
        log_rates = parameters[: len(self.kind)] + (design @ self.effects(parameters))[:, self.kind]
        return np.exp(log_rates.clip(max=LARGEST_LOG_RATE))

    def generator(self, rates: np.ndarray) -> np.ndarray:
        """[N, classes, classes], with rows that sum to 0."""
        matrix = np.zeros((len(rates), self.num_classes, self.num_classes))
        matrix[:, self.source, self.destination] = rates
        diagonal = np.arange(self.num_classes)
        matrix[:, diagonal, diagonal] = -rates @ np.eye(self.num_classes)[self.source]
        return matrix


@dataclass
class _Likelihood:
    """The likelihood of pairs of visits, with the priors."""

    moves: _Moves
    design: np.ndarray
    today: np.ndarray
    gap: np.ndarray
    later: np.ndarray

    def select(self, rows: np.ndarray) -> "_Likelihood":
        return _Likelihood(self.moves, self.design[rows], self.today[rows], self.gap[rows], self.later[rows])

    def maximise(self, start: np.ndarray | None = None) -> np.ndarray:
        from scipy.optimize import minimize

        centre, spread = self._prior()
        # Steps in units of roughly one standard error make the search several times as short.
        unit = 1 / np.sqrt(1 / spread**2 + len(self.gap) * np.where(centre == 0, 0.1, 0.1 / self.moves.num_grades))

        def cost(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            parameters = scaled * unit
            loss, by_move = self._losses(parameters)
            by_kind = by_move @ np.eye(self.moves.num_kinds)[self.moves.kind]
            gradient = np.concatenate([by_move.sum(axis=0), (self.design.T @ by_kind).ravel()])
            distance = (parameters - centre) / spread
            return loss.sum() + distance @ distance / 2, (gradient + distance / spread) * unit

        start = centre if start is None else start
        options = {"maxiter": 100, "ftol": 1e-6, "gtol": 0.01, "maxcor": 30}
        return minimize(cost, start / unit, jac=True, method="L-BFGS-B", options=options).x * unit

    def covariance(self, parameters: np.ndarray, person: np.ndarray) -> np.ndarray:
        """The sandwich covariance [kinds, columns, columns] of each kind's effects, with people as the clusters."""
        by_move = self._losses(parameters)[1]
        by_kind = by_move @ np.eye(self.moves.num_kinds)[self.moves.kind]
        by_effect = self.design[:, :, None] * by_kind[:, None]
        scores = np.hstack([by_move, by_effect.reshape(len(by_move), len(parameters) - by_move.shape[1])])
        by_person = np.zeros((person.max(initial=0) + 1, len(parameters)))
        np.add.at(by_person, person, scores)
        precision = np.diag(self._prior()[1] ** -2.0)
        bread = np.linalg.inv(scores.T @ scores + precision)
        covariance = bread @ (by_person.T @ by_person + precision) @ bread
        kinds = self.moves.num_kinds
        first = len(self.moves.kind)
        return np.stack([covariance[first + kind :: kinds, first + kind :: kinds] for kind in range(kinds)])

    def _prior(self) -> tuple[np.ndarray, np.ndarray]:
        """Each parameter's prior mean and standard deviation."""
        columns = self.design.shape[1]
        sizes = [len(self.moves.kind), columns * self.moves.num_kinds]
        effect_spread = min(1.0, EFFECTS_SPREAD / np.sqrt(max(columns, 1)))
        return np.repeat([BASE_CENTRE, 0.0], sizes), np.repeat([BASE_SPREAD, effect_spread], sizes)

    def _losses(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's negative log likelihood [N], and its gradient [N, moves] with respect to the log rates."""
        moves = self.moves
        rates = moves.rates(parameters, self.design)
        generator = moves.generator(rates)
        exponential = MatrixExponential(generator * self.gap[:, None, None])
        pair = np.arange(len(self.gap))
        reached = exponential.value[pair, self.today]

        # How likely the later record is from each class: it is that grade, or any grade, or a move out of a grade.
        record = np.eye(moves.num_classes)[self.later]
        record[self.later == CENSORED] = np.arange(moves.num_classes) < moves.num_grades
        ended = np.flatnonzero(self.later >= moves.num_grades)
        record[ended] = generator[ended, :, self.later[ended]]
        likelihood = (reached * record).sum(axis=1, keepdims=True) + LEAST_LIKELIHOOD

        by_value = np.zeros_like(generator)
        by_value[pair, self.today] = -record / likelihood
        by_generator = exponential.backward(by_value) * self.gap[:, None, None]
        by_generator[ended, :, self.later[ended]] -= (reached / likelihood)[ended]
        by_rate = by_generator[:, moves.source, moves.destination] - by_generator[:, moves.source, moves.source]
        return -np.log(likelihood[:, 0]), by_rate * rates
