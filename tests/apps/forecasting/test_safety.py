"""Under default settings nothing is lost, nothing is leaked, and no answer misleads."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import monai_climat
from monai_climat.apps.demos.chests import draw_chest
from monai_climat.cli import main
from monai_climat.errors import UserError
from tests.apps.forecasting.runs import made_up_visits, predictions, saved, train, use
from tests.apps.forecasting.test_using import visits_of
from tests.platform.trained import made_up_table, trained

CASE = {"subject": "a", "risk": 0, "dose": 0, "sex": "F"}


def notes(folder):
    return " ".join(json.loads((folder / "metrics.json").read_text())["verdict"]["notes"])


def new_knees(count):
    table = pd.read_csv(path := made_up_table("knees", 12, seed=7)).dropna(subset="image")[:count]
    return table.assign(subject="new-" + table["subject"], image=f"{path.parent}/" + table["image"])


@pytest.mark.parametrize("name", ["split.csv", "history.csv", "predictions.csv"])
def test_a_cohort_in_the_output_folder_is_never_replaced(cohort, tmp_path, name):
    mine = shutil.copy(cohort, tmp_path / name)
    with pytest.raises(SystemExit, match=f"holds other files, such as {name}"):
        train(mine, tmp_path)
    assert list(tmp_path.iterdir()) == [mine] and mine.read_bytes() == cohort.read_bytes()


def test_a_cohort_may_lie_in_a_subfolder_of_its_run(cohort, tmp_path):
    assert (train(saved(pd.read_csv(cohort), tmp_path / "cohort/visits.csv"), tmp_path) / "summary.html").exists()


@pytest.mark.parametrize("command", [["demo"], ["export", "onnx", "BUNDLE"]], ids=lambda words: words[0])
def test_other_commands_leave_a_folder_of_the_users_files_alone(run, tmp_path, command):
    (tmp_path / "model.json").write_text("mine")
    with pytest.raises(SystemExit, match="holds other files"):
        main([*(word.replace("BUNDLE", str(run)) for word in command), "--output_dir", str(tmp_path)])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_corrected_rows_are_answered_by_the_same_command_but_no_earlier_answer_is_lost(run, tmp_path):
    table = pd.DataFrame([CASE, CASE | {"subject": "b", "sex": "X"}])
    with pytest.raises(SystemExit, match="1 row"):
        use(run / "bundle", "inference", saved(table, tmp_path / "new.csv"), tmp_path / "out")
    with pytest.raises(SystemExit, match="another run"):
        use(run / "bundle", "inference", saved(table[1:].assign(sex="M"), tmp_path / "new.csv"), tmp_path / "out")
    found = use(run / "bundle", "inference", saved(table.assign(sex="M"), tmp_path / "new.csv"), tmp_path / "out")
    assert set(found["subject"]) == {"a", "b"} and not (tmp_path / "out/failed.csv").exists()
    with pytest.raises(SystemExit, match="another run"):
        use(run / "bundle", "inference", saved(table.assign(sex="F"), tmp_path / "new.csv"), tmp_path / "out")


def test_a_bundle_holds_no_record_of_people_and_no_category_or_extreme_of_one_person(tmp_path):
    table = made_up_visits(60)
    is_one = table["subject"] == table["subject"].iloc[0]
    table.loc[is_one, ["sex", "risk"]] = ["HIV since 1998", 3.1415]
    bundle = train(saved(table, tmp_path / "visits.csv"), tmp_path / "run") / "bundle"
    stored = {file.name for file in (bundle / "models").iterdir()}
    assert "people.json" not in stored
    for file in [*bundle.rglob("*.json"), *bundle.rglob("*.md")]:
        assert "HIV" not in file.read_text() and "3.141" not in file.read_text()


def test_training_people_are_refused_through_the_run_folder_and_otherwise_the_evaluation_says_so(run, cohort, tmp_path):
    bundle = shutil.copytree(run / "bundle", tmp_path / "shared")
    table = pd.read_csv(cohort).query("split == 'train'").drop(columns="split")
    renamed = saved(table.assign(subject="other-" + table["subject"]), tmp_path / "known.csv")
    with pytest.raises(SystemExit, match="people whom this model was trained or calibrated on"):
        use(bundle, "evaluating", renamed, tmp_path / "refused", training_run=str(run))
    with pytest.raises(SystemExit, match="not the run that trained this model"):
        use(bundle, "evaluating", renamed, tmp_path / "wrong", training_run=str(trained("knee_oa").parent))
    use(bundle, "evaluating", renamed, tmp_path / "out")
    assert "could not be checked" in notes(tmp_path / "out")
    assert "could not be checked" in (tmp_path / "out/summary.html").read_text()


def test_a_visit_whose_image_is_refused_stays_in_the_history_of_later_ones(tmp_path):
    table = visits_of("knee_oa").dropna(subset="kl").groupby(["subject", "side"]).filter(lambda rows: len(rows) > 2)[:3]
    expected = use(trained("knee_oa"), "inference", saved(table, tmp_path / "whole.csv"), tmp_path / "whole")
    table.iloc[0, table.columns.get_loc("image")] = "absent.png"
    with pytest.raises(SystemExit, match="1 row"):
        use(trained("knee_oa"), "inference", saved(table, tmp_path / "new.csv"), tmp_path / "out")
    later = expected[expected["time"] > table["time"].iloc[0]]
    np.testing.assert_allclose(predictions(tmp_path / "out")["p_2"], later["p_2"], atol=1e-5)


@pytest.mark.parametrize("fault", [{"grade": "awful"}, {"risk": 900}], ids=str)
def test_visits_after_one_with_a_refused_grade_or_number_are_refused_too(run, tmp_path, fault):
    visits = [CASE | {"time": time, "grade": "mild"} for time in range(3)]
    visits[1] |= fault
    with pytest.raises(SystemExit, match="2 row"):
        use(run / "bundle", "inference", saved(pd.DataFrame(visits), tmp_path / "new.csv"), tmp_path / "out")
    assert set(predictions(tmp_path / "out")["time"]) == {0}
    assert "earlier visit in row 3 was refused" in pd.read_csv(tmp_path / "out/failed.csv")["reason"].iloc[-1]


def test_earlier_grades_count_when_todays_is_blank(run):
    def risk(grade):
        visits = [CASE | {"time": time, "grade": known} for time, known in enumerate([grade, grade, None])]
        return monai_climat.load(run).predict(visits).query("time == 2 and horizon == 1")["p_severe"].iloc[-1]

    assert risk("severe") > risk("none") + 0.3


def test_evaluating_refuses_what_inference_refuses_and_counts_it(tmp_path):
    table = new_knees(20)
    chest = draw_chest(np.random.default_rng(0), large_heart=False, effusion=None, mass=None)
    Image.fromarray(np.uint8(np.clip(chest, 0, 1) * 255)).save(tmp_path / "chest.png")
    table.iloc[4, table.columns.get_loc("image")] = "chest.png"
    for command in ("evaluating", "inference"):
        with pytest.raises(SystemExit, match="1 row"):
            use(trained("knee_oa"), command, saved(table, tmp_path / "new.csv"), tmp_path / command)
    scored, answered = predictions(tmp_path / "evaluating"), predictions(tmp_path / "inference")
    answered = answered.query("not grade_known or current.notna()").reset_index()  # a carried grade is not scored
    pd.testing.assert_frame_equal(scored[["subject", "time", "p_2"]], answered[["subject", "time", "p_2"]])
    page = (tmp_path / "evaluating/summary.html").read_text()
    assert "refused 1 row" in page and "refused by the model" in page


def test_a_model_that_ignores_the_image_is_called_so_and_not_proposed_for_use(tmp_path, capsys):
    table = visits_of("knee_oa")
    table["kl"] = np.random.default_rng(0).permutation(table["kl"])
    settings = {"backbone": "tiny", "image_size": 32, "horizons": [], "variables": "none", "learning_rate": 0.3}
    run = train(saved(table, tmp_path / "visits.csv"), tmp_path / "run", "knee_oa", max_epochs=1, **settings)
    printed = capsys.readouterr().out
    assert "kept epoch 0" in printed and "ignores the image" in printed and "Next:" not in printed
    assert "ignores the image" in notes(run) and "--max_epochs" in notes(run)


@pytest.mark.parametrize("variables", ["none", "age"])
def test_a_test_split_without_images_is_named(tmp_path, variables):
    table = visits_of("knee_oa")
    table["split"] = np.array(["train", "train", "val", "test"])[pd.factorize(table["subject"])[0] % 4]
    table.loc[table["split"] == "test", "image"] = ""
    settings = {"backbone": "tiny", "image_size": 32, "horizons": [], "variables": variables, "max_epochs": 1}
    cohort = saved(table, tmp_path / "visits.csv")
    if variables == "none":
        with pytest.raises(SystemExit, match="no test visit has an image"):
            train(cohort, tmp_path / "run", "knee_oa", **settings)
    else:
        assert "None of the scored visits has an image" in notes(train(cohort, tmp_path / "run", "knee_oa", **settings))


def test_a_setting_that_the_split_column_overrides_is_named_in_the_verdict(cohort, tmp_path):
    assert "test_fraction" in notes(train(cohort, tmp_path, test_fraction=0.5))


def test_a_lab_value_in_smaller_units_stops_inference(tmp_path):
    table = made_up_visits(60)
    table["alk_phos"] = np.exp(7 + 0.7 * table["risk"]).round()
    predictor = monai_climat.load(train(saved(table, tmp_path / "visits.csv"), tmp_path / "run", variables="alk_phos"))
    with pytest.raises(UserError, match="'alk_phos'"):
        predictor.predict(table.assign(alk_phos=table["alk_phos"] / 60))
