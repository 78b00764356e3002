"""Starting from a trained grader, and taking one to a new site. A tiny grader stands in for knee_kl."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import monai_climat
from monai_climat.apps.demos.knees import draw_knee
from monai_climat.apps.forecasting import grading
from monai_climat.cli import main
from monai_climat.data.knees.oai_ids import has_oai_ids
from tests.apps.forecasting.runs import predictions, saved, train, use

GRADES = [f"p_{grade}" for grade in range(5)]
TODAY = {"horizons": [], "variables": "none", "max_epochs": 1, "folds": 1}


def knees(folder, count, first_id, splits=("train", "train", "val", "test"), overgrading=0):
    """Made-up knees under ids that do not say so, with as many of each grade in each split."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(first_id)
    rows = []
    for index in range(count):
        grade = index % 5
        Image.fromarray(np.uint8(255 * draw_knee(grade, "L", random, size=32))).save(folder / f"{index}.png")
        split = splits[index // 5 % len(splits)]
        kl = min(grade + overgrading, 4)
        rows.append({"subject": first_id + index, "kl": kl, "image": f"{index}.png", "split": split})
    return saved(pd.DataFrame(rows), folder / "visits.csv")


def notes(run):
    return " ".join(json.loads((run / "metrics.json").read_text())["verdict"]["notes"])


@pytest.fixture(scope="module")
def grader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grader")
    settings = {"backbone": "tiny", "image_size": 32, "image_width": 16, "batch_size": 8, "max_epochs": 10}
    cohort = knees(folder / "data", 100, 1)
    return train(cohort, folder / "run", "knee_oa", **TODAY | settings, merge_kl01=False, oai=True) / "bundle"


@pytest.fixture(autouse=True)
def in_place_of_knee_kl(grader, monkeypatch):
    monkeypatch.setattr(grading, "USUAL_GRADER", grader)


@pytest.mark.parametrize("frozen", [True, False])
def test_a_new_model_starts_with_the_graders_answers_in_its_own_classes(grader, frozen, tmp_path):
    cohort = knees(tmp_path / "data", 40, 1000)
    unmoved = {"learning_rate": 1e-12, "temperature": False, "frozen": frozen}
    run = train(cohort, tmp_path / "run", "knee_oa", **TODAY, **unmoved)
    expected = monai_climat.load(grader).predict(cohort)[GRADES].to_numpy()
    assert expected.std(axis=0).min() > 0.1
    found = monai_climat.load(run).predict(cohort)[["p_0-1", *GRADES[2:]]].to_numpy()
    np.testing.assert_allclose(found, np.add.reduceat(expected, [0, 2, 3, 4], axis=1), atol=0.03)
    assert "--oai true" in notes(run) and monai_climat.load(run).spec.saw_oai
    assert not any(str(grader) in file.read_text() for file in run.glob("bundle/configs/*.json"))


class Planned(Exception):
    pass


@pytest.mark.parametrize(
    ("first_id", "settings", "is_used"),
    [
        (9_000_000, {}, False),
        (9_000_000, {"oai": False}, True),
        (1000, {"oai": True}, False),
        (1000, {"preset": "paper", "test_site": None, "horizons": []}, False),
        (1000, {"backbone": "tiny"}, False),
        (1000, {"pretrained": False}, False),
    ],
)
def test_it_is_never_chosen_for_the_oai_or_against_a_setting(first_id, settings, is_used, tmp_path, monkeypatch):
    choose = grading.choose_grader

    def stop(*arguments):
        assert (choose(*arguments) is not None) == is_used
        raise Planned

    monkeypatch.setattr(grading, "choose_grader", stop)
    with pytest.raises(RuntimeError) as error:
        train(knees(tmp_path / "data", 20, first_id), tmp_path / "run", "knee_oa", **TODAY | settings)
    assert isinstance(error.value.__cause__, Planned)


def test_on_the_oai_it_starts_no_run_and_its_scores_carry_a_warning(grader, tmp_path):
    cohort = knees(tmp_path / "data", 20, 9_000_000)
    for setting in ("grader", "start_from"):
        with pytest.raises(SystemExit, match="has seen the test people"):
            train(cohort, tmp_path / setting, "knee_oa", **{setting: str(grader)})
    use(grader, "evaluating", cohort, tmp_path / "scores")
    assert "OAI numbers" in notes(tmp_path / "scores") and "OAI numbers" not in notes(grader.parent)
    assert len(predictions(tmp_path / "scores")) == 5


def test_what_was_said_of_one_cohort_is_not_held_against_the_next(grader):
    assert json.loads((grader / "configs/train.json").read_text())["oai"] == "auto"


def test_a_hospitals_own_numbers_are_not_taken_for_the_oais():
    numbers = np.random.default_rng(0).integers(1_000_000, 10_000_000, 200).astype(str)
    assert not has_oai_ids(pd.DataFrame({"subject": numbers, "image": "/9000001/knee_19000001.png"}))
    assert has_oai_ids(pd.DataFrame({"subject": numbers, "image": "/test/2/9003175L.png"}))


def recalibrate(model, table, output_dir):
    with pytest.raises(SystemExit) as stopped:
        main(["recalibrate", str(model), str(table), "--output_dir", str(output_dir)])
    return stopped.value.code


def test_recalibration_follows_readers_who_grade_higher(grader, tmp_path):
    site = knees(tmp_path / "site", 60, 2000, splits=["train"], overgrading=1)
    assert recalibrate(grader, site, tmp_path / "out") == 0
    comparison = pd.read_csv(tmp_path / "out/comparison.csv")
    np.testing.assert_allclose(comparison["training_cohort"], 0.2, atol=0.01)
    np.testing.assert_allclose(comparison["your_grades"], [0, 0.2, 0.2, 0.2, 0.4])

    later = knees(tmp_path / "later", 30, 3000, overgrading=1)
    truth = pd.read_csv(later)["kl"].to_numpy()
    before, after = (monai_climat.load(model).predict(later)[GRADES].to_numpy() for model in (grader, tmp_path / "out"))
    assert -np.log(after[range(30), truth]).mean() < -0.7 * np.log(before[range(30), truth]).mean()
    # Every log odds has gone through one and the same scale.
    odds_before, odds_after = (np.log(p[:, 1:] / p[:, :1]) for p in (before, after))
    assert np.corrcoef((odds_before - odds_before[0]).ravel(), (odds_after - odds_after[0]).ravel())[0, 1] > 0.9999

    assert "recalibrated already" in recalibrate(tmp_path / "out", site, tmp_path / "again")


def test_without_grades_a_site_is_only_compared(grader, tmp_path, capsys):
    site = knees(tmp_path / "site", 10, 2000)
    saved(pd.read_csv(site).drop(columns="kl"), site)
    assert recalibrate(grader, site, tmp_path / "out") == 0
    assert "Nothing was recalibrated" in capsys.readouterr().out and not (tmp_path / "out/bundle").exists()
    assert pd.read_csv(tmp_path / "out/comparison.csv")["model_here"].sum() == pytest.approx(1)
