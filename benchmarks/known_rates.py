"""Made-up cohorts whose true risks are known: a continuous-time Markov process, seen at irregular visits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.linalg import expm

from monai_climat.apps.demos import made_up_subject


@dataclass(frozen=True)
class KnownRates:
    """A disease with grades 0, 1, ... and final states. All rates are per year.

    Attributes:
        final_rates: for each final state, its rate from each grade.
        worsening: the rate of moving one grade up.
        improving: the rate of moving one grade down.
        smoker_ratio: multiplies the final states' rates for the half of the people who smoke.
        dropout: the rate at which people leave the study.
        study_years: follow-up ends at a time drawn evenly from this range, at the latest.
        visit_gap: the time to the next visit is drawn evenly from this range.
    """

    final_rates: Mapping[str, Sequence[float]] = field(default_factory=lambda: {"dead": (0.04, 0.1, 0.22)})
    worsening: float = 0.2
    improving: float = 0.05
    smoker_ratio: float = 1.5
    dropout: float = 0.1
    study_years: tuple[float, float] = (5.0, 9.0)
    visit_gap: tuple[float, float] = (0.5, 2.0)

    @property
    def num_grades(self) -> int:
        return len(next(iter(self.final_rates.values())))

    @property
    def classes(self) -> list[str]:
        return [*map(str, range(self.num_grades)), *self.final_rates]

    def generator(self, smoker: int) -> np.ndarray:
        """The matrix of rates between the classes."""
        grades = self.num_grades
        rates = np.zeros((len(self.classes), len(self.classes)))
        rates[:grades, :grades] = self.worsening * np.eye(grades, k=1) + self.improving * np.eye(grades, k=-1)
        rates[:grades, grades:] = np.transpose(list(self.final_rates.values())) * self.smoker_ratio**smoker
        return rates - np.diag(rates.sum(axis=1))

    def true_probabilities(self, grade: np.ndarray, smoker: np.ndarray, horizon: float) -> np.ndarray:
        """Each class's probability [visits, classes], `horizon` years after visits with these grades."""
        return np.stack([expm(self.generator(value) * horizon) for value in (0, 1)])[smoker, grade]

    def make_cohort(self, people: int, *, seed: int = 0) -> pd.DataFrame:
        """A table with the columns subject, time, grade, smoker and weight, which has no effect.

        A final state is a row at the time it happened. Anybody else's last row has no grade, and ends their follow-up.
        """
        random = np.random.default_rng(seed)
        generators = [self.generator(value) for value in (0, 1)]
        rows = []
        for number in range(people):
            smoker = int(random.integers(2))
            person = {"subject": made_up_subject(number), "smoker": smoker, "weight": round(random.normal(75, 12), 1)}
            rows += [person | row for row in self._follow(generators[smoker], random)]
        return pd.DataFrame(rows, columns=["subject", "time", "grade", "smoker", "weight"])

    def _follow(self, generator: np.ndarray, random: np.random.Generator) -> list[dict[str, float | str | None]]:
        end = min(random.exponential(1 / self.dropout), random.uniform(*self.study_years)) + 0.001
        state = int(random.integers(self.num_grades))
        time = next_visit = 0.0
        rows: list[dict[str, float | str | None]] = []
        while state < self.num_grades:
            rates = generator[state].clip(min=0)
            time += random.exponential(1 / rates.sum())
            while next_visit < min(time, end):
                rows.append({"time": next_visit, "grade": self.classes[state]})
                next_visit += random.uniform(*self.visit_gap)
            if time >= end:
                return [*rows, {"time": end, "grade": None}]
            state = int(random.choice(len(rates), p=rates / rates.sum()))
        return [*rows, {"time": time, "grade": self.classes[state]}]
