"""Intervals from 1,000 resamples of people, for one horizon of made-up forecasts with three visits a person.

Baseline: for each resample, gather the drawn people's rows and call scikit-learn's log loss, accuracy, balanced
accuracy, one-vs-one AUC and weighted kappa, and its AUC and average precision for progression; then take percentiles.
Ours: `score_forecasts` on the same predictions table, which also gives ECE and the ranked probability score, and
scores those whose grade changes. Small: 600 rows of 3 grades. Large: 9,000 rows of 5. Both sides use the CPU.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from monai_climat.data.tables.table import write_table
from monai_climat.metrics.compare.run_results import read_predictions
from monai_climat.metrics.forecast.scores import score_forecasts

RESAMPLES = 1000
SIZES = {"small": (600, 3), "large": (9000, 5)}


def prepare(folder: Path, size: str, device: str) -> None:
    rows, grades = SIZES[size]
    random = np.random.default_rng(0)
    current = random.integers(grades, size=(rows, 1))
    logits = -((np.arange(grades) - current - random.normal(0.3, 0.4, (rows, 1))) ** 2)
    p = softmax(logits, axis=1)
    table = {
        "subject": np.arange(rows) // 3,
        "target": "grade",
        "horizon": 1,
        "grade_known": True,
        "observed": (logits + random.gumbel(size=p.shape)).argmax(axis=1),
        **{f"p_{grade}": p[:, grade] for grade in range(grades)},
        "current": current[:, 0],
        "progression": (p * (np.arange(grades) > current)).sum(axis=1),
    }
    write_table(pd.DataFrame(table), folder / "predictions.csv")


def baseline(folder: Path, size: str, device: str) -> float:
    table = read_predictions(folder / "predictions.csv")
    _loop(table, 2)
    start = time.perf_counter()
    _loop(table, RESAMPLES)
    return time.perf_counter() - start


def ours(folder: Path, size: str, device: str) -> float:
    table = read_predictions(folder / "predictions.csv")
    classes = {"grade": [str(grade) for grade in range(SIZES[size][1])]}
    score_forecasts(table, None, classes, resamples=2)
    start = time.perf_counter()
    score_forecasts(table, None, classes, resamples=RESAMPLES)
    return time.perf_counter() - start


def _loop(table: pd.DataFrame, resamples: int) -> np.ndarray:
    from sklearn import metrics

    people = list(table.groupby("subject").indices.values())
    observed, current = (table[name].to_numpy().astype(int) for name in ("observed", "current"))
    probabilities, risk = table.filter(regex="^p_").to_numpy(), table["progression"].to_numpy()
    random, scores = np.random.default_rng(0), []
    for _ in range(resamples):
        rows = np.concatenate([people[person] for person in random.integers(len(people), size=len(people))])
        truth, p = observed[rows], probabilities[rows]
        at_risk = rows[current[rows] < p.shape[1] - 1]
        progressed = observed[at_risk] > current[at_risk]
        scores.append(
            [
                metrics.log_loss(truth, p),
                metrics.accuracy_score(truth, p.argmax(axis=1)),
                metrics.balanced_accuracy_score(truth, p.argmax(axis=1)),
                metrics.roc_auc_score(truth, p, multi_class="ovo"),
                metrics.cohen_kappa_score(truth, p.argmax(axis=1), weights="quadratic"),
                metrics.roc_auc_score(progressed, risk[at_risk]),
                metrics.average_precision_score(progressed, risk[at_risk]),
            ]
        )
    return np.percentile(scores, [2.5, 97.5], axis=0)
