import json

import pandas as pd
import pytest
from filelock import FileLock
from monai.bundle import run as run_bundle

from monai_climat.apps.bundles import packaged_bundle
from tests.apps.forecasting.runs import saved, train, use


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"max_epoch": 3}, "Unknown setting 'max_epoch'. Did you mean 'max_epochs'?"),
        ({"train#trainr": 3}, "Unknown setting 'train#trainr'"),
        ({"network_def#dropuot": 0.1}, "no argument 'dropuot'. Did you mean 'dropout'?"),
        ({"network_def#_target_": "CLIMATE"}, "No component is named 'CLIMATE'"),
        ({"network_def#heads": 5}, "multiple of the number of heads (5)"),
        ({"max_epochs": 0}, "--max_epochs cannot be 0"),
        ({"max_epochs": True}, "--max_epochs cannot be True"),
        ({"pretrained": "flase"}, "--pretrained cannot be 'flase'"),
        ({"precision": "fp16"}, "--precision cannot be 'fp16'"),
        ({"network": "lsmt"}, "Unknown network 'lsmt'"),
        ({"targets": "grde"}, "grde"),
        ({"targets": None}, "--targets"),
        ({"variables": None}, "risk, dose, sex"),
        ({"horizons": [1, 12]}, "grade 12 years later"),
        ({"folds": 500}, "cannot make 500 folds"),
        ({"cohort": None}, "monai-climat demo"),
        ({"cohort": "absent.csv"}, "absent.csv"),
        ({"learning_rate": 1e30}, "--learning_rate"),
    ],
)
def test_a_mistake_is_one_line(cohort, tmp_path, overrides, message):
    with pytest.raises(SystemExit) as stop:
        train(overrides.pop("cohort", cohort) or "null", tmp_path, **overrides)
    assert message in stop.value.code and "\n" not in stop.value.code
    assert not (tmp_path / "bundle").exists()


def test_a_test_split_without_grades_is_found_before_training(cohort, tmp_path):
    table = pd.read_csv(cohort)
    table.loc[table["split"] == "test", "grade"] = None
    with pytest.raises(SystemExit, match="no test visit has a grade"):
        train(saved(table, tmp_path / "visits.csv"), tmp_path / "run")
    assert not (tmp_path / "run/checkpoints").exists()


def test_help_lists_the_settings_and_does_not_train(cohort, tmp_path, capsys):
    with pytest.raises(SystemExit) as stop:
        train(cohort, tmp_path, help=True)
    assert stop.value.code == 0 and "--tolerance 0.5" in capsys.readouterr().out and not list(tmp_path.iterdir())


def test_values_as_the_command_line_gives_them(cohort, tmp_path):
    table = pd.read_csv(cohort).rename(columns={"risk": "risk #1"}).replace({"sex": {"M": "$1/0", "F": "@F"}})
    cohort = saved(table, tmp_path / "ward #2" / "visits.csv")
    typed = {"use_grades": "false", "learning_rate": "1e-4", "horizons": 1, "variables": "[risk #1, sex]"}
    run = train(cohort, tmp_path / "run #1", **typed, **{"network_def#prior": "false", "optimizer#eps": "1e-7"})
    config = json.loads((run / "config.json").read_text())
    assert (config["model"]["transition_model"], config["optimizer"]["eps"]) == (False, 1e-7)
    found = use(run / "bundle", "inference", cohort, tmp_path / "new")
    assert set(found["horizon"]) == {0, 1} and not found["grade_known"].any() and set(found["sex"]) == {"$1/0", "'@F"}


def test_the_id_run_works_too_and_a_finished_run_is_left_alone(run, cohort, capsys):
    before = (run / "predictions.csv").stat().st_mtime_ns
    settings = {"targets": "grade", "variables": "all", "horizons": [1, 2], "max_epochs": 2, "folds": 2}
    config = str(packaged_bundle("trajectory") / "configs/train.yaml")
    run_bundle(config_file=config, cohort=str(cohort), output_dir=str(run), **settings)
    assert "already finished" in capsys.readouterr().out and (run / "predictions.csv").stat().st_mtime_ns == before


def test_a_run_is_never_overwritten_by_other_settings_data_or_commands(run, cohort, tmp_path):
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    other = saved(pd.read_csv(cohort)[1:], tmp_path / "visits.csv")
    for attempt, message in [
        (lambda: train(cohort, run, folds=2, seed=3), "--seed was 0 and is now 3"),
        (lambda: train(cohort, run, folds=2, **{"network_def#dropout": 0.5}), "the config differs"),
        (lambda: train(other, run, folds=2), "the data"),
        (lambda: use(run / "bundle", "evaluating", cohort, run), "another run"),
        (lambda: use(run / "bundle", "inference", cohort, run), "another run"),
    ]:
        with pytest.raises(SystemExit, match=message):
            attempt()
    assert {path: path.read_bytes() for path in run.rglob("*") if path.is_file()} == before


def test_two_runs_cannot_share_a_folder(cohort, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(SystemExit, match="Another run is writing"):
        train(cohort, tmp_path)


def test_an_untrained_bundle_does_not_predict(cohort, tmp_path):
    config = str(packaged_bundle("knee_oa") / "configs/inference.yaml")
    with pytest.raises(SystemExit, match="not a trained bundle"):
        run_bundle("inference", config_file=config, cohort=str(cohort), output_dir=str(tmp_path))
