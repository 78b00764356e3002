import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import monai_climat
from monai_climat.apps.forecasting.spec import ForecastSpec
from monai_climat.data.cohort.schema import Schema
from monai_climat.data.cohort.visits import read_cohort
from monai_climat.data.images.cache import CachedImages
from tests.apps.forecasting.runs import made_up_visits, predictions, saved, train, use
from tests.platform.trained import table_of, trained


def weights(run):
    return torch.load(run / "bundle/models/model.pt", weights_only=True)


def test_the_run_folder_and_the_predictions_table(run, cohort):
    files = {"metrics.json", "summary.html", "split.csv", "history.csv", "progress.png", "run.json", "config.json"}
    assert files <= {path.name for path in run.iterdir()}
    table, visits = predictions(run), pd.read_csv(cohort).query("split == 'test'")
    assert " ".join(table.columns[:11]) == (
        "subject side time target horizon grade_known observed predicted p_none p_mild p_severe"
    )
    assert len(table) == len(visits) * 5 and not table.query("horizon == 0")["grade_known"].any()
    np.testing.assert_allclose(table.filter(regex="^p_").sum(axis=1), 1)
    later = visits.set_index(["subject", "time"])["grade"].reindex(
        zip(table.subject, table.time + table.horizon, strict=True)
    )
    assert table["observed"].fillna("").tolist() == later.fillna("").tolist()
    mild = table.query("current == 'mild' and horizon > 0")
    np.testing.assert_allclose(mild["progression"], mild["p_severe"])


def test_tau_reaches_the_optimiser_and_the_saved_model(tmp_path, cohort):
    train(cohort, tmp_path, **{"validate#stopping#score_start": False})
    state = torch.load(tmp_path / "checkpoints/model.pt", weights_only=True)["best"]
    rho = 1 / (state["loss.log_variance"].exp() + 0.5)
    assert state["loss.log_variance"].any()
    torch.testing.assert_close(weights(tmp_path)["network.tau"], (rho - rho.max()).exp(), atol=0, rtol=0)


@pytest.mark.parametrize("name", ["trajectory", "knee_oa"])
def test_the_bundle_alone_reproduces_the_run_from_another_directory(name, run, cohort, tmp_path, monkeypatch):
    run, cohort = (run, cohort) if name == "trajectory" else (trained(name).parent, table_of(name))
    shutil.copytree(run / "bundle", tmp_path / "elsewhere")
    monkeypatch.chdir(tmp_path)
    table, expected = pd.read_csv(cohort), predictions(run)
    table = table[table["subject"].isin(expected["subject"])]
    if "image" in table:
        table["image"] = f"{cohort.parent}/" + table["image"]
    saved(table, tmp_path / "test.csv")
    bundle = type(tmp_path)("elsewhere")
    scored = use(bundle, "evaluating", "test.csv", tmp_path / "scored", training_run=str(run))
    pd.testing.assert_frame_equal(scored, expected)
    answered = use(bundle, "inference", "test.csv", tmp_path / "new")
    answered = answered.query("not grade_known or current.notna()").reset_index(drop=True)  # no carried grades
    pd.testing.assert_frame_equal(
        answered,
        expected.drop(columns=["observed", "follow_up", "outcome"]),
    )
    assert (tmp_path / "scored/metrics.json").read_text() == (run / "metrics.json").read_text()

    case = table.sort_values(list(table.columns.intersection(["subject", "side", "time"]))).iloc[0].to_dict()
    alone = monai_climat.load(bundle).predict(case).filter(regex="^p_")
    np.testing.assert_allclose(alone, expected.filter(regex="^p_")[: len(alone)], atol=1e-5)


def test_changing_test_rows_or_later_visits_changes_nothing_fitted_and_no_earlier_forecast(run, cohort, tmp_path):
    table = pd.read_csv(cohort)
    later = (table["split"] == "test") & (table["time"] >= 2)
    table.loc[later, ["grade", "risk", "sex"]] = ["severe", 50.0, "X"]
    changed = train(saved(table.sample(frac=1, random_state=0), tmp_path / "visits.csv"), tmp_path / "run", folds=2)
    torch.testing.assert_close(weights(changed), weights(run), atol=0, rtol=0)
    for name in ("bundle/models/forecast.json", "training_people.json"):
        assert (changed / name).read_text() == (run / name).read_text()
    earlier = [predictions(folder).query("time < 2").drop(columns="observed") for folder in (run, changed)]
    pd.testing.assert_frame_equal(*(table.reset_index(drop=True) for table in earlier))


def test_each_fold_is_scaled_by_its_own_training_people(run, cohort):
    table = pd.read_csv(cohort).drop(columns="split").merge(pd.read_csv(run / "split.csv"))
    for index, member in enumerate(monai_climat.load(run).members):
        own = table.query(f"split != 'test' and fold != {index + 1}")
        assert member.network.tokeniser.scaler.offset[0].item() == pytest.approx(own["dose"].mean(), abs=1e-5)


def test_another_seed_gives_other_weights(run, cohort, tmp_path):
    other = weights(train(cohort, tmp_path, folds=2, seed=1))
    assert not torch.equal(
        other["members.0.network.context.positions"], weights(run)["members.0.network.context.positions"]
    )


def test_nested_folds_score_everyone_with_a_model_that_never_saw_them(cohort, tmp_path):
    table = pd.read_csv(cohort).drop(columns="split")
    first = train(saved(table, tmp_path / "a.csv"), tmp_path / "a", folds=3, test_fraction=0)
    assert len(predictions(first)) == len(table) * 5
    fold = table.merge(pd.read_csv(first / "split.csv"))["fold"]
    table.loc[(fold == 2) & (table["time"] == 3), "risk"] += 1
    second = train(saved(table, tmp_path / "b.csv"), tmp_path / "b", folds=3, test_fraction=0)
    rows = [predictions(run).merge(pd.read_csv(run / "split.csv")).query("time < 3") for run in (first, second)]
    same = (rows[0]["p_mild"] == rows[1]["p_mild"]).groupby(rows[0]["fold"]).all()
    assert same.tolist() == [False, True, False]


def test_a_held_out_site_is_the_whole_test_split(cohort, tmp_path):
    table = pd.read_csv(cohort)
    table["site"] = np.where(table.pop("split") == "val", "C", "A")
    run = train(saved(table, tmp_path / "visits.csv"), tmp_path / "run", test_site="C")
    assert set(predictions(run)["subject"]) == set(table.query("site == 'C'")["subject"])


def test_a_trained_bundle_holds_no_ids_or_paths(run, cohort):
    for bundle, table in ((run / "bundle", cohort), (trained("knee_oa"), table_of("knee_oa"))):
        rows = pd.read_csv(table)
        secrets = {*rows["subject"], *rows.get("image", pd.Series()).dropna(), str(table.parent), str(bundle.parent)}
        for file in filter(lambda path: path.is_file(), bundle.rglob("*")):
            content = repr(dict(np.load(file))).encode() if file.suffix == ".npz" else file.read_bytes()
            assert not [secret for secret in secrets if secret.encode() in content], file


def test_a_replaced_knee_stays_replaced_and_the_papers_labels_skip_years_in_which_nobody_is_graded():
    intact = [{"subject": "a", "time": time, "kl": 2} for time in (0, 1, 2, 4)]
    cohort = read_cohort([*intact, {"subject": "b", "time": 0, "kl": 2}, {"subject": "b", "time": 1.2, "kl": "TKR"}])
    schema = Schema.fit(cohort, targets=["kl"], variables="none")
    no_images = CachedImages(np.full(6, ""), np.full(6, ""))
    arrays = ForecastSpec(schema, [1, 2, 3, 4], 0.5).dataset(cohort, no_images).arrays
    assert arrays["observed"][[0, 4, 5], 0].tolist() == [[0, 0, 0, -1, 0], [0, -1, 1, 1, 1], [1] * 5]
    assert arrays["label"][4, 0].tolist() == [0, -1, -1, -1, -1]
    paper = ForecastSpec(schema, [1, 2, 3, 4], 0.5, final_as_grade=True)
    paper.note_graded_times(cohort)
    assert paper.dataset(cohort, no_images).arrays["label"][[0, 4], 0].tolist() == [[0, 0, 0, -1, 0], [0, 1, 1, -1, 1]]


def test_all_seven_knee_scales_in_one_model_with_the_papers_starting_points(tmp_path):
    scales = ["kl", "jsl", "jsm", "osfl", "osfm", "ostl", "ostm"]
    table = pd.read_csv(table_of("knee_oa")).drop(columns="image")
    table[scales[1:]] = np.random.default_rng(0).integers(4, size=(len(table), 6))
    sizes = {"network_def#depths": [1, 1, 1], "network_def#context_width": 8, "folds": 1, "max_epochs": 1}
    cohort = saved(table, tmp_path / "visits.csv")
    found = predictions(
        train(cohort, tmp_path / "run", "knee_oa", preset="paper", targets=scales, horizons=[1], **sizes)
    )
    assert found["target"].unique().tolist() == scales and not found["grade_known"].any()
    assert set(found["time"]) == {0} and set(found["site"]) == {"C"}
    assert "4" not in set(found.query("target == 'kl'")["current"])
    assert found.query("target == 'jsl'")["p_0-1"].isna().all() and found.query("target == 'kl'")["p_0-1"].notna().all()


def verdict(run):
    return json.loads((run / "metrics.json").read_text())["verdict"]


def test_on_a_large_cohort_it_is_calibrated_and_learns_what_a_linear_model_cannot(tmp_path):
    table = made_up_visits(24_000, visits=3)  # ECE is biased upwards by about 1 / sqrt(rows), so most are for testing
    table["split"] = np.array(["train", "val", *["test"] * 4])[np.arange(len(table)) // 3 % 6]
    run = train(saved(table, tmp_path / "visits.csv"), tmp_path / "run", max_epochs=4, batch_size=128)
    found = predictions(run).dropna(subset="observed")
    for (known, _), rows in found.groupby(["grade_known", "horizon"]):
        covered = [
            grade in str(members).split("|") for grade, members in zip(rows.observed, rows.prediction_set, strict=True)
        ]
        assert 0.88 <= np.mean(covered) <= 0.92, known
    scores = json.loads((run / "metrics.json").read_text())["targets"]["grade"]
    assert max(entry["ece"]["value"] for mode in scores.values() for entry in mode["horizons"].values()) <= 0.02
    known = scores["grade_known"]
    assert (
        known["mean"]["log_loss"]["value"]
        < 0.95 * known["baselines"]["logistic_regression"]["mean"]["log_loss"]["value"]
    )


def test_with_shuffled_labels_the_verdict_is_no_better(tmp_path):
    table = made_up_visits(200)
    table["grade"] = np.random.default_rng(0).permutation(table["grade"])
    assert verdict(train(saved(table, tmp_path / "visits.csv"), tmp_path / "run"))["headline"].startswith("No better")
