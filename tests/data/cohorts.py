"""Made-up cohort tables for the tests."""

import numpy as np
import pandas as pd

from monai_climat.data.cohort.visits import inspect_cohort


def made_up(people=80, *, seed=0, visits=5):
    """Yearly visits with ids 1, 2, ... A hidden severity drifts upwards; `marker` measures it and `grade` cuts it."""
    rng = np.random.default_rng(seed)
    severity = rng.uniform(0, 2.5, (people, 1)) + np.cumsum(rng.exponential(0.3, (people, visits)), axis=1)
    time = np.arange(visits) + rng.uniform(-0.1, 0.1, (people, visits)) * (np.arange(visits) > 0)
    return pd.DataFrame(
        {
            "subject": np.repeat(np.arange(1, people + 1), visits).astype(str),
            "time": time.ravel().round(3),
            "grade": np.minimum(severity, 4).astype(int).ravel(),
            "marker": severity.ravel().round(2),
            "age": (rng.uniform(45, 80, (people, 1)) + time).ravel().round(1),
            "sex": np.repeat(rng.choice(["F", "M"], people), visits),
            "bmi": rng.normal(27, 4, people * visits).round(1),
            "platelets": rng.integers(100, 400, people * visits),
        }
    )


def save(folder, text, name="visits.csv"):
    path = folder / name
    path.write_bytes(text.encode())
    return path


def problems_of(folder, text):
    """(row, column, fatal) for each problem met while reading, and all their text."""
    problems = inspect_cohort(save(folder, text)).problems
    return [(problem.row, problem.column, problem.fatal) for problem in problems], " ".join(map(str, problems))
