"""Test log loss of the default forecaster on four public cohorts, beside its baselines and the network alone.

    python -m benchmarks.forecast_accuracy DATA OUTPUT

DATA holds pbc/, paquid/, grape/ and amd/, each with a visits.csv that has a `split` column. Scores are over the visits
that have a grade today and are shown it. They are means over the future horizons, and then over the seeds. Finished
runs in OUTPUT are reused.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from monai.bundle import run

from monai_climat.apps.bundles import packaged_bundle

COHORTS = {
    "pbc": ([1, 2, 3, 4], 0.5),
    "paquid": ([2, 5, 8], 1),
    "grape": ([1, 2, 3], 0.5),
    "amd": ([0.5, 1, 2, 4], 0.25),
}
VARIANTS: dict[str, dict[str, object]] = {"default": {}, "network alone": {"blend": False}}


def log_losses(path: Path, model: str) -> pd.Series:
    """Each model's log loss in a predictions table. `model` names the rows of a table that has no such column."""
    table = pd.read_csv(path, dtype={"observed": str, "current": str}).query("grade_known")
    table = table.dropna(subset=["observed", "current"])
    probabilities = table.filter(regex="^p_")
    position = probabilities.columns.get_indexer("p_" + table["observed"])
    table = table.assign(
        model=table.get("model", model), loss=-np.log(probabilities.to_numpy()[range(len(table)), position])
    )
    return table.groupby(["model", "horizon"])["loss"].mean().groupby("model").mean()


def scored_in_full(cohort: Path, folder: Path) -> Path:
    """A run's results for every test visit. A visit whose image the model refused is scored without that image."""
    if not (folder / "failed.csv").is_file():
        return folder
    visits = pd.read_csv(cohort, dtype=str)
    images = f"{cohort.parent.absolute()}/" + visits["image"]
    table = folder.with_name(f"{folder.name}-visits.csv")
    visits.assign(image=images.mask(images.isin(pd.read_csv(folder / "failed.csv")["value"]))).to_csv(
        table, index=False
    )
    output = folder.with_name(f"{folder.name}-in-full")
    run(config_file=str(folder / "bundle/configs/evaluate.json"), cohort=str(table), output_dir=str(output))
    return output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--cohorts", nargs="+", default=list(COHORTS), choices=list(COHORTS))
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS), choices=list(VARIANTS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    rows = []
    for variant in options.variants:
        for cohort in options.cohorts:
            horizons, tolerance = COHORTS[cohort]
            for seed in range(options.seeds):
                folder = options.output / f"{cohort}-{variant.replace(' ', '-')}-{seed}"
                run(
                    config_file=str(packaged_bundle("trajectory") / "configs/train.yaml"),
                    cohort=str(options.data / cohort / "visits.csv"),
                    output_dir=str(folder),
                    cache_dir=str(options.output / "cache"),
                    targets="grade",
                    variables="all",
                    horizons=horizons,
                    tolerance=tolerance,
                    seed=seed,
                    **VARIANTS[variant],
                )
                folder = scored_in_full(options.data / cohort / "visits.csv", folder)
                for name in ["predictions.csv", "baselines.csv"] if variant == "default" else ["predictions.csv"]:
                    rows += [(model, cohort, loss) for model, loss in log_losses(folder / name, variant).items()]
    table = pd.DataFrame(rows, columns=["model", "cohort", "log loss"])
    summary = table.groupby(["model", "cohort"], sort=False)["log loss"].agg(["mean", "sem"])
    print(summary.unstack().round(4).to_string())


if __name__ == "__main__":
    main()
