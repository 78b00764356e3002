"""The figures of the shipped model knee_kl: at home, in another hospital, and as the start of a small cohort's model.

    python -m benchmarks.knee_kl DATA OUTPUT

DATA holds knee/ and knee_outside/, each with a visits.csv that has `kl` and `split`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from monai.bundle import run
from sklearn.metrics import cohen_kappa_score, log_loss

import monai_climat
from monai_climat.apps.bundles import packaged_bundle
from monai_climat.calibration.site import SiteAdjustment

GRADES = [f"p_{grade}" for grade in range(5)]
SMALL_COHORT = 150  # people, of two knees each
SITE_KNEES = 50
DRAWS = 20


def read_knees(folder: Path) -> pd.DataFrame:
    knees = pd.read_csv(folder / "visits.csv")
    return knees.assign(image=[str(folder.absolute() / image) for image in knees["image"]])


def answer(knees: pd.DataFrame, cache: Path) -> pd.DataFrame:
    """The predictions of knee_kl for the knees that it does not refuse."""
    model = monai_climat.load("knee_kl")
    dataset, _ = model.prepare(model.read(knees, labelled=True), cache, labelled=True)
    return model.forecast(dataset).astype({"observed": int})


def scores(truth: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    predicted = probabilities.argmax(axis=1)
    confidence = probabilities.max(axis=1)
    gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), confidence - (predicted == truth))
    return {
        "knees": len(truth),
        "accuracy": float(np.mean(predicted == truth)),
        "kappa": cohen_kappa_score(truth, predicted, weights="quadratic"),
        "log loss": log_loss(truth, probabilities, labels=range(5)),
        "ECE": float(np.abs(gaps).sum() / len(truth)),
    }


def scores_of(predictions: pd.DataFrame) -> dict[str, float]:
    return scores(predictions["observed"].to_numpy(), predictions[GRADES].to_numpy())


def recalibrated_scores(predictions: pd.DataFrame) -> pd.Series:
    """The mean scores on the other knees, after a recalibration on a few that are drawn at random."""
    truth = predictions["observed"].to_numpy()
    log_probs = np.log(predictions[GRADES].to_numpy())
    draws = []
    for seed in range(DRAWS):
        few, others = np.split(np.random.default_rng(seed).permutation(len(truth)), [SITE_KNEES])
        adjusted = SiteAdjustment.fit(log_probs[few], truth[few]).apply(log_probs[others])
        draws.append(scores(truth[others], np.exp(adjusted)))
    return pd.DataFrame(draws).mean()


def train_on_few(knees: pd.DataFrame, output: Path) -> pd.DataFrame:
    """The predictions of a default knee_oa run on some of these people, for the others."""
    is_learned = knees["subject"].isin(knees["subject"].unique()[:SMALL_COHORT])
    knees.assign(split=np.where(is_learned, "train", "test")).to_csv(output / "few.csv", index=False)
    run(
        config_file=str(packaged_bundle("knee_oa") / "configs/train.yaml"),
        cohort=str(output / "few.csv"),
        output_dir=str(output / "few"),
        cache_dir=str(output / "cache"),
        horizons=[],
        merge_kl01=False,
    )
    return pd.read_csv(output / "few/predictions.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    test_knees = read_knees(options.data / "knee").query("split == 'test'")
    at_home = answer(test_knees, options.output / "cache")
    outside = answer(read_knees(options.data / "knee_outside"), options.output / "cache")
    print(pd.crosstab(at_home["observed"], at_home["predicted"]))
    print(pd.crosstab(outside["observed"], outside["predicted"]))
    few = train_on_few(test_knees, options.output)
    results = {
        "Test split": scores_of(at_home),
        "Another hospital": scores_of(outside),
        f"The same, recalibrated on {SITE_KNEES}": recalibrated_scores(outside),
        f"knee_oa, trained on {SMALL_COHORT} people": scores_of(few),
        "knee_kl on the same test people": scores_of(at_home[at_home["subject"].isin(few["subject"])]),
    }
    print(pd.DataFrame(results).T.round(3).to_string())


if __name__ == "__main__":
    main()
