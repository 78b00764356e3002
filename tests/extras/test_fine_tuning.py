"""Submitting labels and training, with MONAI Label's own client, on a server that has a password."""

import json
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import monai_climat
from monai_climat.apps.bundle_io import find_bundle
from tests.extras.servers import app_over, infer, make_studies, start
from tests.extras.test_server_answers import chances
from tests.platform.trained import made_up_table, table_of, trained

tuning = pytest.importorskip("monai_climat_label.tuning")
PASSWORD = "a password for this test"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    make_studies(folder / "studies", people=16)
    server = start(folder, ["trajectory", "chest_report"], MONAI_CLIMAT_PASSWORD=PASSWORD)
    yield server
    assert server.stop() == 0
    assert not list(folder.glob("tmp/monai-climat-*"))


def signed_in(server):
    client = server.client()
    client.update_auth(client.auth_token("anyone", PASSWORD))
    return client


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_password_guards_everything(server):
    for path in ("/", "/info/", "/page/worklist", "/datastore/image?image=brain", "/auth/token/valid"):
        assert server.request("GET", path).status_code == 401
        assert server.request("GET", path, auth=("me", PASSWORD)).status_code == 200
    assert server.request("GET", "/info/", auth=("me", "wrong")).status_code == 401
    assert server.request("GET", "/info/", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert server.request("POST", "/auth/token", data={"password": "wrong"}).status_code == 401
    assert server.client().auth_enabled()
    assert signed_in(server).auth_valid_token()


def test_slicer_fetches_the_study_that_it_was_offered_without_a_token_and_no_other(server):
    def fetch(id):
        return server.request("GET", "/datastore/image", params={"image": id})

    assert fetch("chests/0.png").status_code == 401
    offered = server.request("POST", "/activelearning/first", json={}, auth=("me", PASSWORD)).json()
    assert fetch(offered["id"]).status_code == 401  # a browser needs no such help
    sample = signed_in(server).next_sample("first", {})
    assert fetch("chests/0.png").status_code == 401
    assert server.request("GET", "/datastore/image/info", params={"image": sample["id"]}).status_code == 401
    assert fetch(sample["id"]).content == (server.studies / sample["id"]).read_bytes()
    assert fetch(sample["id"]).status_code == 401


def test_a_fine_tuning_that_was_killed_is_not_shown_as_running(tmp_path):
    (tmp_path / "studies").mkdir()
    task = app_over(tmp_path / "studies", "trajectory").fine_tunings["trajectory"]
    (tmp_path / "history.csv").write_text("stage,epoch\nfold1,1\nfold1,2\n")
    task._report("Training.", run=str(tmp_path), epochs=8)
    with FileLock(task.lock_file):
        assert (task.stats()["running"], task.stats()["progress"]) == (True, 0.25)
    assert (task.stats()["running"], "stopped" in task.stats()["message"]) == (False, True)


def test_a_better_model_takes_over_and_a_worse_one_never_does(server, monkeypatch):
    client, given, label = signed_in(server), contents(trained("trajectory")), server.folder / "label.json"
    label.write_text(json.dumps({"kl": 4, "injury": 1}))  # a rule that the bundle has not learnt
    ids = [id for id in client.datastore()["objects"] if "made-up" in id]
    for id in ids:
        client.save_label(id, str(label))
    case = {"age": 60, "sex": "F"}
    before = infer(client, "trajectory", "-", dict(case))

    client.train_start("trajectory", {"max_epochs": 25, "learning_rate": 0.01})
    stages = []
    while (task := signed_in(server).train_status())["status"] in ("SUBMITTED", "RUNNING"):
        stages.append(client.info()["train_stats"]["trajectory"])
        time.sleep(0.5)
    assert (stages[0]["running"], stages[0]["message"]) == (True, "Starting.")
    assert any(stage["running"] and "Training on the labels" in stage["message"] for stage in stages)
    stats = client.info()["train_stats"]["trajectory"]
    assert (task["status"], stats["replaced"]) == ("DONE", True), stats
    after = infer(client, "trajectory", "-", dict(case))
    tuned = monai_climat.load(Path(stats["run"], "bundle"))
    np.testing.assert_allclose(chances(after["predictions"]), chances(tuned.predict(case)), atol=1e-6)
    assert after["predictions"][0]["p_4"] > before["predictions"][0]["p_4"] + 0.2
    assert (before["model"]["fine_tuned"], after["model"]["fine_tuned"]) == (False, True)
    assert before["model"]["version"] != after["model"]["version"]
    assert contents(trained("trajectory")) == given
    table = pd.read_csv(stats["run"] + ".csv")
    assert table.groupby("subject")["split"].nunique().eq(1).all()

    # Started again, the app serves the fine-tuned model. A round that comes up with the first one changes nothing.
    app = app_over(server.studies, "trajectory")
    monkeypatch.setattr(
        tuning.FineTuning, "_train", lambda _, run, __: shutil.copytree(trained("trajectory"), run / "bundle")
    )
    result = app.fine_tunings["trajectory"]({}, app.datastore())
    assert not result["replaced"]
    assert (result["current_loss"], result["candidate_loss"]) == (stats["candidate_loss"], stats["current_loss"])
    assert app.models[0].bundle == tuned.bundle


def test_corrected_reports_are_trained_on(server):
    client, reports = signed_in(server), pd.read_csv(made_up_table("chests", 12, seed=1))["report"]
    for number, report in enumerate(reports):
        (server.folder / "report.txt").write_text(report)
        client.save_label(f"chests/{number}", str(server.folder / "report.txt"))
    path, options = "/train/chest_report?run_sync=true", {"max_epochs": 1}
    result = server.request("POST", path, json=options, auth=("me", PASSWORD)).json()
    assert result["held_out_people"] >= 2, result
    assert sorted(pd.read_csv(result["run"] + ".csv")["report"]) == sorted(reports)
    assert infer(client, "chest_report", "chests/0", {})["fine_tuned"] == result["replaced"]
    assert "heart" not in server.log.lower()


def test_the_shipped_model_does_not_take_every_cohort_for_the_one_that_it_learned_from():
    config = json.loads((find_bundle("knee_kl").root / "configs/train.json").read_text())
    assert config["oai"] == "auto"


def grade(app, ids, label):
    for id in ids:
        app.datastore().save_label(id, "mask.nii.gz", "final", label)
    return app.fine_tunings["knee_oa"]({"max_epochs": 1}, app.datastore())


def test_an_ensemble_is_fine_tuned_on_single_images_and_never_on_a_chest(tmp_path):
    (tmp_path / "studies").mkdir()
    for image in sorted(made_up_table("knees", 16, seed=1).parent.glob("images/*_L_0.png"))[:8]:
        shutil.copy(image, tmp_path / "studies")
    chests = made_up_table("chests", 12, seed=1)
    shutil.copy(chests.parent / pd.read_csv(chests)["image"][0], tmp_path / "studies/chest.png")
    app = app_over(tmp_path / "studies", "knee_oa")
    result = grade(app, app.datastore().list_images(), {"kl": 2, "side": "left"})
    assert [item["id"] for item in result["left_out"]] == ["chest.png"]
    assert len(pd.read_csv(result["run"] + ".csv")) == 8
    assert result["held_out_people"] == 2
    assert len(monai_climat.load(result["run"]).members) == 2


def test_spoiling_horizons_that_todays_grades_cannot_judge_is_noticed(tmp_path):
    (model,) = app_over(tmp_path, "trajectory").models
    rows = [{"subject": str(age), "time": 0, "kl": 2, "injury": 0, "age": age, "sex": "F"} for age in (55, 65)]
    samples = model.table(rows)
    candidate = model.load(model.bundle)
    assert model.compare(candidate, samples)[1] == ""
    honest = candidate.forecast

    def spoilt(dataset):
        table = honest(dataset)
        is_later_grade = (table["horizon"] > 0) & (table["target"] == "kl")
        table.loc[is_later_grade, ["p_0", "p_1", "p_2", "p_3", "p_4"]] = [1.0, 0, 0, 0, 0]
        return table

    candidate.forecast = spoilt
    losses, objection = model.compare(candidate, samples)
    assert losses["current"].equals(losses["candidate"])
    assert "no held-out grade can judge" in objection


def test_people_whom_the_model_knows_never_judge_it(tmp_path):
    shutil.copytree(table_of("knee_oa").parent, tmp_path / "studies")
    split = pd.read_csv(trained("knee_oa").parent / "split.csv").query("split != 'test'")
    app = app_over(tmp_path / "studies", "knee_oa")
    ids = {study.person: id for id, study in app.datastore().catalogue.studies.items()}
    result = grade(app, [ids[subject] for subject in split["subject"]], {"kl": 2})
    assert not result["replaced"]
    assert "too few labelled people are new" in result["message"]


@pytest.mark.parametrize(
    ("candidate", "objection", "replaced"),
    [
        ([0.5, 0.6, 0.4, 0.5], "", True),
        ([0.5, 0.6, 0.4, 0.5], "it drifts", False),
        ([0.1, 1.5, 0.2, 1.6], "", False),  # better on average, but by chance
        ([1.0, 1.0, 1.0, 1.0], "", False),
        ([1.5, 1.6, 1.4, 1.5], "", False),
        ([0.1], "", False),
    ],
)
def test_only_a_clear_gain_replaces_the_model(candidate, objection, replaced):
    assert tuning.judge(pd.DataFrame({"current": 1.0, "candidate": candidate}), objection)["replaced"] is replaced
