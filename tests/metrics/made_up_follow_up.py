"""A made-up study with final states and dropout, and a predictions table that holds its true probabilities."""

import numpy as np
import pandas as pd
from scipy.linalg import expm

from tests.metrics.made_up_forecasts import draw

GRADES = 3
MONTHS = 96
DEATH = {"dead": (0.04, 0.1, 0.22)}
COMPETING = DEATH | {"TKR": (0.02, 0.06, 0.2)}


def classes_of(final_rates):
    return [*map(str, range(GRADES)), *final_rates]


def true_predictions(people, final_rates=DEATH, *, dropout=(0.1, 0.1, 0.1), worsening=0.25, horizons=(1, 3, 5), seed=0):
    """Visits are 6 to 24 months apart. People leave at a yearly rate that depends on their grade at that moment."""
    random = np.random.default_rng(seed)
    classes = np.array(classes_of(final_rates), dtype=object)
    rates = np.zeros((len(classes), len(classes)))
    rates[:GRADES, :GRADES] = worsening * np.eye(GRADES, k=1)
    rates[:GRADES, GRADES:] = np.transpose(list(final_rates.values()))
    rates -= np.diag(rates.sum(axis=1))

    monthly = expm(rates / 12)
    states = [random.integers(GRADES, size=people)]
    for _ in range(MONTHS):
        states.append(draw(monthly[states[-1]], random))
    state = np.stack(states, axis=1)
    leaves = random.random(state.shape) < np.take(dropout, state, mode="clip") / 12
    leaves[np.arange(people), random.integers(60, MONTHS + 1, size=people)] = True
    end = (leaves | (state >= GRADES)).argmax(axis=1)
    last_state = state[np.arange(people), end]

    schedule = np.column_stack([np.zeros(people, int), random.integers(6, 25, size=(people, 16)).cumsum(axis=1)])
    attended = schedule <= (end - (last_state >= GRADES))[:, None]
    person, number = np.nonzero(attended)
    month = schedule[person, number]
    current = state[person, month]
    ended = last_state[person] >= GRADES
    visits = pd.DataFrame(
        {
            "subject": person.astype(str),
            "side": "",
            "time": month / 12,
            "target": "grade",
            "grade_known": True,
            "current": classes[current],
            "follow_up": (end[person] - month) / 12,
            "outcome": np.where(ended, classes[last_state[person]], None),
            "sex": np.array(["F", "M"])[person % 2],
        }
    )
    parts = []
    for horizon in horizons:
        due = month + 12 * horizon
        later = attended[person] & (schedule[person] > month[:, None])
        distance = np.where(later, np.abs(schedule[person] - due[:, None]), MONTHS)
        nearest = schedule[person, distance.argmin(axis=1)].clip(max=MONTHS)
        observed = np.where(distance.min(axis=1) <= 6, classes[state[person, nearest]], None)
        probabilities = expm(rates * horizon)[current]
        part = visits.assign(
            horizon=float(horizon),
            observed=np.where(ended & (end[person] <= due), visits["outcome"], observed),
            predicted=classes[probabilities.argmax(axis=1)],
            progression=(probabilities * (np.arange(len(classes)) > current[:, None])).sum(axis=1),
            **{f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)},
        )
        parts.append(part)
    return pd.concat(parts, ignore_index=True)
