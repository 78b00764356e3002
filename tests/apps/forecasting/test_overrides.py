"""An override acts or is refused."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from monai.bundle import run as run_bundle

import monai_climat
from monai_climat.engines import FastTrainer
from tests.apps.forecasting.runs import made_up_visits, saved, train
from tests.platform.trained import USUAL_FRAMING, table_of, trained

KNEES = {"backbone": "tiny", "image_size": 32, "horizons": [1], "max_epochs": 1, "score_start": False} | USUAL_FRAMING


@pytest.fixture
def trainers(monkeypatch):
    found, run = [], FastTrainer.run
    monkeypatch.setattr(FastTrainer, "run", lambda trainer: found.append(trainer) or run(trainer))
    return found


@pytest.fixture(scope="module")
def more(tmp_path_factory):
    return saved(made_up_visits(30, seed=5), tmp_path_factory.mktemp("more") / "visits.csv")


def test_the_full_name_of_a_network_builds_what_its_short_name_does(run, cohort, tmp_path):
    other = train(cohort, tmp_path, folds=2, **{"network_def#_target_": "monai_climat.networks.CLIMAT"})
    assert (other / "predictions.csv").read_text() == (run / "predictions.csv").read_text()


@pytest.mark.parametrize("key", ["learning_rate", "optimizer#lr"])
def test_a_learning_rate_reaches_every_group_of_the_optimiser(cohort, tmp_path, trainers, key):
    train(cohort, tmp_path, **{key: 0.0123})
    assert {group["initial_lr"] for group in trainers[0].optimizer.param_groups} == {0.0123}


@pytest.mark.parametrize("key", ["backbone_lr_multiplier", "optimizer#params#backbone_lr"])
def test_a_backbone_rate_of_zero_leaves_the_backbone_as_it_was(tmp_path, monkeypatch, key):
    changes, run = {}, FastTrainer.run

    def compare(trainer):
        before = {name: weights.clone() for name, weights in trainer.network.named_parameters()}
        run(trainer)
        changes.update({name: not torch.equal(new, before[name]) for name, new in trainer.network.named_parameters()})

    monkeypatch.setattr(FastTrainer, "run", compare)
    train(table_of("knee_oa"), tmp_path, "knee_oa", **KNEES, **{key: 0})
    assert any(changes.values()) and not any(changed for name, changed in changes.items() if ".encoder." in name)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"network": "fcn", "mlp_width": 8}, "--mlp_width would have no effect"),
        ({"network": "gru", "network_def#depths": [2, 2, 2]}, "depths"),
        ({"dropout": 0.2, "network_def#dropout": 0.3}, "--dropout would have no effect"),
        ({"loss": "focal", "loss_def": {"_target_": "torch.nn.CrossEntropyLoss"}}, "--loss focal replaces CLUBLoss"),
        ({"mirror_right": True}, "--mirror_right would have no effect"),
        ({"num_classes": [7]}, "'num_classes' follows from the cohort"),
        ({"backbone": "tiny"}, "no training image for --backbone"),
        ({"preset": "papr"}, "Unknown preset 'papr'"),
    ],
)
def test_an_override_that_could_not_act_is_refused(cohort, tmp_path, overrides, message):
    with pytest.raises(SystemExit, match=message):
        train(cohort, tmp_path, **overrides)


@pytest.mark.parametrize("override", [{"network_def#heads": 2}, {"dropout": 0.4}, {"horizons": [1]}], ids=str)
def test_fine_tuning_refuses_to_change_what_it_keeps(run, more, tmp_path, override):
    with pytest.raises(SystemExit, match="--start_from keeps the trained model's"):
        train(more, tmp_path, start_from=str(run), **override)


def test_a_trained_bundles_own_config_fine_tunes_in_small_steps_and_remembers_both_cohorts(
    run, cohort, more, tmp_path, trainers
):
    config = str(run / "bundle/configs/train.json")
    run_bundle("training", config_file=config, start_from=str(run), cohort=str(more), output_dir=str(tmp_path))
    assert [trainer.optimizer.defaults["lr"] for trainer in trainers] == [1e-4, 1e-4]
    tuned = monai_climat.load(tmp_path)
    for table in (cohort, more):
        assert tuned.training_people().overlap(tuned.read(pd.read_csv(table).query("split == 'train'")))


def test_a_format_1_bundles_own_config_fine_tunes_it(tmp_path):
    stored = Path(__file__).parents[2] / "stored/knee_oa/bundle"
    settings = {"start_from": str(stored), "cohort": str(table_of("knee_oa")), "output_dir": str(tmp_path)}
    run_bundle("training", config_file=str(stored / "configs/train.json"), max_epochs=1, **settings)
    assert monai_climat.load(tmp_path).found.format_version == 2
    assert "starting model" in " ".join(json.loads((tmp_path / "metrics.json").read_text())["verdict"]["notes"])


def test_the_config_as_it_ran_leaves_nothing_open(run):
    config = json.loads((run / "config.json").read_text())
    assert [name for name, value in config.items() if value == "auto"] == ["precision"]
    assert '"default":' not in json.dumps(config)
    assert (config["network_def"]["depths"], config["optimizer"]["lr"]) == ([1, 1, 1], 2e-3)


def test_a_trained_bundles_configs_name_only_public_components_and_one_entry_point():
    for file in (trained("knee_oa") / "configs").glob("*.json"):
        assert set(re.findall(r"monai_climat\.[\w.]+", file.read_text())) <= {"monai_climat.workflow"}


def test_a_bundle_with_any_column_name_is_ascii_and_so_opens_in_any_locale(cohort, tmp_path):
    table = saved(pd.read_csv(cohort).rename(columns={"risk": "größe"}), tmp_path / "visits.csv")
    bundle = train(table, tmp_path / "run", variables=["größe"]) / "bundle"
    assert all(file.read_bytes().isascii() for file in bundle.rglob("*.json"))
    assert monai_climat.load(bundle).schema.columns == ["grade", "größe"]


def test_importing_and_loading_leave_the_process_alone(run, tmp_path):
    script = """
import sys, torch
sys.argv[0] = "monai-climat"
import monai_climat
assert "monai_climat.networks.climat.network" in sys.modules
state = torch.get_num_threads(), torch.get_rng_state().tolist()
opened = []
sys.addaudithook(lambda event, args: opened.append(args[1]) if event == 'ctypes.dlsym' else None)
predictor = monai_climat.load("bundle")
predictor.predict({"grade": "mild", "risk": 0, "dose": 0, "sex": "F"})
assert 'mallopt' not in opened and state == (torch.get_num_threads(), torch.get_rng_state().tolist())
"""
    shutil.copytree(run / "bundle", tmp_path / "bundle")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_package_does_not_walk_the_call_stack_or_read_the_command_line():
    source = "".join(file.read_text() for file in Path(monai_climat.__file__).parent.rglob("*.py"))
    assert not re.search(r"currentframe|_getframe|f_back|inspect\.stack|sys\.(orig_)?argv|\.__class__ =", source)
