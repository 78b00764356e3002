"""The default forecaster's risks of final states, against the truth on made-up cohorts and Kaplan-Meier on a real one.

    python -m benchmarks.final_states OUTPUT [--people 20000] [--prothro DATA/prothro/visits.csv]

Finished runs in OUTPUT are reused.
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from monai.bundle import run

import monai_climat
from benchmarks.known_rates import KnownRates
from monai_climat.apps.bundles import packaged_bundle
from monai_climat.apps.forecasting.predictions import predictions_table
from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.metrics.forecast.scores import score_forecasts

HORIZONS = [1, 3, 5]
BETWEEN = [0.5, 1.5, 2, 4]


@dataclass(frozen=True)
class Scenario:
    """A made-up disease, the bundle that is trained on it, and the names that this bundle knows its columns by."""

    disease: KnownRates
    bundle: str = "trajectory"
    settings: dict[str, object] = field(default_factory=lambda: {"targets": "grade", "variables": "all"})
    columns: dict[str, str] = field(default_factory=dict)


SCENARIOS = {
    "death": Scenario(KnownRates()),
    "knee replacement": Scenario(
        KnownRates({"TKR": (0.002, 0.002, 0.015, 0.06, 0.2)}, worsening=0.12, improving=0.0),
        "knee_oa",
        {},
        {"grade": "kl", "smoker": "injury", "weight": "bmi"},
    ),
    "death and transplant": Scenario(KnownRates({"transplant": (0.01, 0.05, 0.15), "dead": (0.04, 0.08, 0.15)})),
}


def train(bundle: str, cohort: Path, folder: Path, **settings: object) -> None:
    config = packaged_bundle(bundle) / "configs/train.yaml"
    run(config_file=str(config), cohort=str(cohort), output_dir=str(folder), horizons=HORIZONS, **settings)


def largest_errors(disease: KnownRates, visits: pd.DataFrame, forecasts: pd.DataFrame) -> pd.Series:
    """For each horizon, the largest error of a mean risk, over today's grades and the final states."""
    rows = forecasts[forecasts["grade_known"] & forecasts["current"].notna()]
    rows = rows[~rows["current"].isin(list(disease.final_rates))]
    errors = (
        rows[[f"p_{state}" for state in disease.final_rates]] - _truth(disease, visits, rows)[:, disease.num_grades :]
    )
    return errors.groupby([rows["horizon"], rows["current"]]).mean().abs().max(axis=1).groupby("horizon").max()


def observed_over_expected(scenario: Scenario, visits: pd.DataFrame, forecaster: Forecaster) -> list[float]:
    """Score the true probabilities of the whole cohort. There is a ratio for each final state and horizon."""
    disease = scenario.disease
    with forecaster.prepared(visits.rename(columns=scenario.columns)) as dataset:
        dataset = dataset.select(forecaster.spec.scored(dataset))
        unused = np.zeros((len(dataset), 2, 1, 1 + len(HORIZONS), forecaster.spec.num_classes[0]))
        rows = predictions_table(forecaster.spec, dataset, unused, for_scoring=True).query("grade_known")
    rows = rows[["subject", "side", "time", "target", "horizon", "grade_known", "observed", "follow_up", "outcome"]]
    truth = pd.DataFrame(_truth(disease, visits, rows), rows.index, [f"p_{name}" for name in disease.classes])
    rows = rows.join(truth).assign(target="grade", current=_visits_of(visits, rows)["grade"].to_numpy())
    rows["observed"] = rows["observed"].replace("0-1", "1")
    scores = score_forecasts(rows, None, {"grade": disease.classes}, resamples=10)["targets"]["grade"]["grade_known"]
    blocks = [block["horizons"] for block in scores["final_states"].values()]
    return [entry["observed_over_expected"]["value"] for block in blocks for entry in block.values()]


def _visits_of(visits: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    keys = [table[["subject"]].assign(time=table["time"].round(6)) for table in (rows, visits)]
    return keys[0].merge(keys[1].join(visits[["grade", "smoker"]]).dropna(), how="left")


def _truth(disease: KnownRates, visits: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    grade, smoker = _visits_of(visits, rows)[["grade", "smoker"]].to_numpy().astype(int).T
    truth = np.empty((len(rows), len(disease.classes)))
    for horizon in rows["horizon"].unique():
        at = (rows["horizon"] == horizon).to_numpy()
        truth[at] = disease.true_probabilities(grade[at], smoker[at], horizon)
    return truth


def measure(scenario: Scenario, people: int, folder: Path, **settings: object) -> dict[str, float]:
    """Train on a made-up cohort, and compare the risks of its test people with the truth."""
    visits = scenario.disease.make_cohort(people).round({"time": 4}).drop_duplicates(["subject", "time"], keep="last")
    table = visits.rename(columns=scenario.columns)
    folder.mkdir(parents=True, exist_ok=True)
    table.to_csv(folder / "visits.csv", index=False)
    train(scenario.bundle, folder / "visits.csv", folder / "run", **scenario.settings, **settings)

    predictions = pd.read_csv(folder / "run/predictions.csv", dtype={"current": str, "observed": str})
    test = table[table["subject"].isin(predictions["subject"])]
    forecaster = monai_climat.load(folder / "run/bundle")
    between = forecaster.predict(test, horizons=BETWEEN)
    ratios = observed_over_expected(scenario, visits, forecaster)
    return {
        "largest error, trained horizons": largest_errors(scenario.disease, visits, predictions).max(),
        "largest error, between": largest_errors(scenario.disease, visits, between).max(),
        "lowest O/E of the truth": min(ratios),
        "highest O/E of the truth": max(ratios),
    }


def against_kaplan_meier(cohort: Path, folder: Path) -> pd.DataFrame:
    """The mean risk of death from first visits, beside Kaplan-Meier's estimate with Greenwood's 95% interval."""
    from statsmodels.duration.survfunc import SurvfuncRight

    train("trajectory", cohort, folder, targets="grade", variables="all")
    visits = pd.read_csv(cohort, dtype={"subject": str, "grade": str})
    first = visits.groupby("subject").head(1)
    forecasts = monai_climat.load(folder / "bundle").predict(first).query("grade_known")
    lines = []
    is_test = first["split"] == "test"
    groups = {
        "all": first["subject"],
        "training and validation": first["subject"][~is_test],
        "test": first["subject"][is_test],
    }
    for name, people in groups.items():
        last = visits[visits["subject"].isin(people)].groupby("subject").tail(1)
        curve = SurvfuncRight(last["time"], last["grade"] == "dead")
        for horizon in HORIZONS:
            step = np.searchsorted(curve.surv_times, horizon, "right") - 1
            interval = 1 - curve.surv_prob[step] + np.array([0, -1.96, 1.96]) * curve.surv_prob_se[step]
            risks = forecasts["p_dead"][forecasts["subject"].isin(people) & (forecasts["horizon"] == horizon)]
            lines.append([name, len(people), horizon, risks.mean(), *interval])
    return pd.DataFrame(lines, columns=["people", "n", "years", "mean forecast", "Kaplan-Meier", "low", "high"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("--people", type=int, default=20_000)
    parser.add_argument("--scenarios", nargs="*", default=list(SCENARIOS), choices=list(SCENARIOS))
    parser.add_argument("--prothro", type=Path)
    options = parser.parse_args()
    if options.prothro:
        print(against_kaplan_meier(options.prothro, options.output / "prothro").round(3).to_string(index=False))
    found = {name: measure(SCENARIOS[name], options.people, options.output / name) for name in options.scenarios}
    print(pd.DataFrame(found).round(3).to_string())


if __name__ == "__main__":
    main()
