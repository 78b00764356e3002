"""Whether CLIMAT forecasts from real radiographs, on made-up futures whose true probabilities are known.

    python -m benchmarks.knee_futures KNEES OUTPUT

KNEES is a table of knees with `kl` and `split`. Its val knees are trained on and its test knees scored, because knee_kl
was fitted to neither. Each year a knee's true KL grade rises by one with a probability that depends on that grade and
on a made-up variable. The table shows a coarser grade, so only the radiograph tells KL 0, 1 and 2 apart.
Every score is an exact expectation over the futures, for the first visit with its coarse grade known.
"""

import argparse
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from monai.bundle import run
from scipy.special import expit

import monai_climat
from monai_climat.apps.bundles import packaged_bundle
from monai_climat.losses import CLUBLoss, HorizonCrossEntropyLoss, HorizonFocalLoss
from monai_climat.networks import CLIMAT, GraderEncoder

CLASSES = ["mild", "moderate", "severe"]
CLASS_OF_KL = np.array([0, 0, 0, 1, 2])
HORIZONS = [2, 4]
RUNS = {
    "Table only": {"backbone": "none"},
    "FCN alone": {"network": "fcn", "blend": False},
    "CLIMAT alone": {"blend": False},
    "Default": {},
}
LOSSES = {"CLUB": CLUBLoss, "Cross-entropy": HorizonCrossEntropyLoss, "Focal": HorizonFocalLoss}
SEEDS = (0, 1, 2)
EPOCHS = 20


def yearly_risk(kl: np.ndarray, load: np.ndarray) -> np.ndarray:
    return expit(-3 + 1.2 * kl + 0.8 * load) * (kl < 4)


def true_probabilities(knees: pd.DataFrame, today: np.ndarray | None = None) -> np.ndarray:
    """[knees, horizons, classes], from the variable and today's KL grade or its probabilities [knees, 5]."""
    risk = yearly_risk(np.arange(5), knees["load"].to_numpy()[:, None])
    by_year = [np.eye(5)[knees["kl"]] if today is None else today]
    for _ in range(max(HORIZONS)):
        rising = by_year[-1] * risk
        by_year.append(by_year[-1] - rising + np.roll(rising, 1, axis=1))
    return np.stack([by_year[year] for year in HORIZONS], axis=1) @ np.eye(3)[CLASS_OF_KL]


def best_from_grader(knees: pd.DataFrame, cache: Path) -> np.ndarray:
    """What the true rule forecasts from knee_kl's reading of each image, within the class that the table shows."""
    grader = monai_climat.load("knee_kl")
    dataset, _ = grader.prepare(grader.read(knees[["subject", "side", "image"]]), cache)
    answers = knees[["subject", "side"]].merge(grader.forecast(dataset), how="left")
    today = answers[[f"p_{kl}" for kl in range(5)]].fillna(0.2).to_numpy()
    today = today * (knees["class_0"].to_numpy()[:, None] == CLASS_OF_KL)
    return true_probabilities(knees, today / today.sum(axis=1, keepdims=True))


def with_futures(table: Path) -> pd.DataFrame:
    """The val and test knees, with the variable `load` and the class at each of the years 0 to 4."""
    knees = pd.read_csv(table).query("split != 'train'").sort_values(["subject", "side"], ignore_index=True)
    random = np.random.default_rng(0)
    knees["image"] = [str(table.absolute().parent / image) for image in knees["image"]]
    knees["load"] = random.normal(size=len(knees)).round(2)
    kl = knees["kl"].to_numpy()
    for year in range(max(HORIZONS) + 1):
        knees[f"class_{year}"] = CLASS_OF_KL[kl]
        kl = kl + (random.random(len(kl)) < yearly_risk(kl, knees["load"].to_numpy()))
    return knees


def as_visits(knees: pd.DataFrame) -> pd.DataFrame:
    """The table that a user would have. Only the first visit has a radiograph."""
    known = knees[["subject", "side", "load"]].assign(split=knees["split"].replace("val", "train"))
    visits = [
        known.assign(time=year, grade=np.take(CLASSES, knees[f"class_{year}"]), image="" if year else knees["image"])
        for year in [0, *HORIZONS]
    ]
    return pd.concat(visits)


def scores(forecast: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The expected log loss, and the expected calibration error over ten bins, as means over the horizons."""
    errors = []
    for stated, true in zip(forecast.swapaxes(0, 1), truth.swapaxes(0, 1), strict=True):
        confidence = stated.max(axis=1)
        accuracy = true[np.arange(len(true)), stated.argmax(axis=1)]
        gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), confidence - accuracy)
        errors.append(np.abs(gaps).sum() / len(true))
    return {"log loss": -(truth * np.log(forecast.clip(1e-12))).sum(axis=2).mean(), "ECE": float(np.mean(errors))}


def as_array(predictions: pd.DataFrame, knees: pd.DataFrame) -> np.ndarray:
    known = knees[["subject", "side"]].merge(predictions.query("grade_known and time == 0"))
    known = known.sort_values(["subject", "side", "horizon"])
    return known[[f"p_{name}" for name in CLASSES]].to_numpy().reshape(-1, len(HORIZONS), len(CLASSES))


def compare_models(knees: pd.DataFrame, output: Path) -> pd.DataFrame:
    """Whole runs of knee_oa, as a user gives them."""
    as_visits(knees).to_csv(output / "visits.csv", index=False)
    tables = {}
    for name, settings in RUNS.items():
        folder = output / name.lower().replace(" ", "_")
        run(
            config_file=str(packaged_bundle("knee_oa") / "configs/train.yaml"),
            cohort=str(output / "visits.csv"),
            output_dir=str(folder),
            cache_dir=str(output / "cache"),
            targets="grade",
            classes=CLASSES,
            variables="load",
            horizons=HORIZONS,
            score_first_visits=True,
            **settings,
        )
        tables[name] = pd.read_csv(folder / "predictions.csv")
    baselines = pd.read_csv(output / "default/baselines.csv")
    tables["Image score in a logistic model"] = baselines.query("model == 'image_score'")
    answered = knees.merge(tables["Default"].query("time == 0")[["subject", "side"]].drop_duplicates())
    print(f"{len(answered)} test knees were answered.")
    truth = true_probabilities(answered)
    results = {name: scores(as_array(table, answered), truth) for name, table in tables.items()}
    results["The true rule on knee_kl's reading"] = scores(best_from_grader(answered, output / "cache"), truth)
    results["Optimum"] = scores(truth, truth)
    table = pd.DataFrame(results).T
    gain = table.loc["Table only", "log loss"] - table["log loss"]
    return table.assign(recovered=gain / gain["Optimum"])


def compare_losses(knees: pd.DataFrame, cache: Path) -> pd.DataFrame:
    """The bare network on knee_kl's features: no transition model, readout, temperature or blend."""
    grader = monai_climat.load("knee_kl", device="cpu")
    dataset, _ = grader.prepare(grader.read(knees[["subject", "side", "image"]]), cache)
    knees = dataset.rows[["subject", "side"]].merge(knees)
    images = torch.from_numpy(dataset.images.read(np.arange(len(dataset))))
    encoder = GraderEncoder(grader.network).eval()
    with torch.no_grad():
        features = torch.cat([encoder(batch / 255) for batch in images.split(32)])
    variables = torch.tensor(knees[["load", "class_0"]].to_numpy(np.float32))
    labels = torch.tensor(knees[[f"class_{year}" for year in [0, *HORIZONS]]].to_numpy())
    is_test = (knees["split"] == "test").to_numpy()
    truth = true_probabilities(knees[is_test])
    rows = []
    for name, loss in LOSSES.items():
        for seed in SEEDS:
            torch.manual_seed(seed)
            network = train_bare(loss(3, len(HORIZONS)), features[~is_test], variables[~is_test], labels[~is_test])
            with torch.no_grad():
                forecast = network(features[is_test], variables[is_test])[:, 1:].softmax(-1).numpy()
            rows.append({"loss": name, **scores(forecast, truth), "lowest tau": float(network.tau.min())})
    return pd.DataFrame(rows).groupby("loss", sort=False).agg(["mean", "sem"])


def train_bare(loss: torch.nn.Module, features: torch.Tensor, variables: torch.Tensor, labels: torch.Tensor) -> CLIMAT:
    """Train on the first four fifths, and keep the epoch with the best log loss on the rest."""
    network = CLIMAT(
        3,
        len(HORIZONS),
        variables=[{"size": 1}, {"categories": 3}],
        backbone=torch.nn.Identity(),
        in_channels=features.shape[1],
        image_size=features.shape[2:],
        image_width=32,
        context_width=32,
        depths=(1, 1, 1),
        mlp_width=64,
        dropout=0.1,
    )
    count = len(labels) * 4 // 5
    network.tokeniser.scaler.fit(variables[:count])
    optimizer = torch.optim.AdamW([*network.parameters(), *loss.parameters()], lr=1e-3)
    epochs = []
    for _ in range(EPOCHS):
        network.train()
        for batch in torch.randperm(count).split(32):
            optimizer.zero_grad()
            loss(network(features[batch], variables[batch]), labels[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            logits = network.eval()(features[count:], variables[count:])
        epochs.append((torch.nn.functional.cross_entropy(logits.transpose(1, 2), labels[count:]), deepcopy(network)))
    return min(epochs, key=lambda epoch: epoch[0])[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("knees", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    knees = with_futures(options.knees)
    tables = [compare_models(knees, options.output), compare_losses(knees, options.output / "cache")]
    print(*(table.round(3).to_string() for table in tables), sep="\n\n")


if __name__ == "__main__":
    main()
