import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import sem, wilcoxon
from sklearn.metrics import log_loss

from monai_climat.cli import main
from monai_climat.data.tables.table import write_table
from monai_climat.files import write_json
from monai_climat.metrics.compare.run_results import read_predictions
from monai_climat.metrics.forecast.scores import score_forecasts
from monai_climat.metrics.resampling import Resamples
from tests.metrics.made_up_follow_up import DEATH, classes_of, true_predictions
from tests.metrics.made_up_forecasts import make_predictions

KNOWN = "kl, today's grade known"


def table(**options):
    return make_predictions(horizons=(1,), **options)


def loss(rows):
    rows = rows.query("grade_known").dropna(subset="observed")
    return log_loss(rows["observed"], rows[["p_0", "p_1", "p_2"]], labels=["0", "1", "2"])


@pytest.fixture
def run(tmp_path):
    def write(predictions, classes=("0", "1", "2"), **settings):
        folder = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        write_table(predictions, folder / "predictions.csv")
        write_json(folder / "metrics.json", {"classes": {"kl": classes}})
        if settings:
            write_json(folder / "settings.json", settings | {"output_dir": str(folder)})
        return str(folder)

    return write


@pytest.fixture
def compare(capsys):
    def call(*args):
        with pytest.raises(SystemExit) as stop:
            main(["compare", *args])
        printed = capsys.readouterr().out
        return stop.value.code or (json.loads(printed) if "--json" in args else printed)

    return call


def test_seeds_form_groups_with_a_mean_and_standard_error(run, compare):
    tables = {(noise, seed): table(noise=noise, seed=seed) for noise in (0.2, 2) for seed in range(3)}
    folders = [run(rows, noise=noise, seed=seed, epochs=5) for (noise, seed), rows in tables.items()]
    result = compare(*folders, "--json")
    assert result["groups"]["B"] == {"runs": folders[3:], "settings": {"noise": 2}}
    losses = np.array([loss(rows) for rows in tables.values()]).reshape(2, 3)
    section = result["sections"][KNOWN]
    expected = {"mean": losses[1].mean(), "standard_error": sem(losses[1])}
    assert section["scores"]["B"]["scores"]["log_loss"] == pytest.approx(expected)
    difference = section["paired"]["B"]["difference"]["log_loss"]
    assert difference["value"] == pytest.approx(losses[1].mean() - losses[0].mean()) and difference["low"] > 0


def test_wilcoxon_takes_each_side_apart_and_corrects_for_sides_and_rivals(run, compare):
    tables = [table(people=80, noise=noise) for noise in (0, 1, 2)]
    tables = [rows.assign(side=np.where(rows["time"] == 0, "L", "R")) for rows in tables]
    paired = compare(*map(run, tables), "--json")["sections"][KNOWN]["paired"]["B"]
    left = [rows.query("side == 'L' and grade_known").dropna(subset="observed") for rows in tables[:2]]
    subsets = Resamples.subsets(left[0]["subject"], count=20)
    members = [subsets.people[column > 0] for column in subsets.counts.T[1:]]
    scores = [[loss(rows[rows["subject"].isin(people)]) for people in members] for rows in left]
    assert (list(paired["wilcoxon_p"]), paired["bonferroni"]) == (["L", "R"], 4)
    assert paired["wilcoxon_p"]["L"]["log_loss"] == pytest.approx(4 * wilcoxon(*scores).pvalue)


def test_only_common_rows_are_paired(run, compare):
    whole = table()
    part = whole.query("subject < '030'").sample(frac=1, random_state=0)
    rows = len(part.query("grade_known").dropna(subset="observed"))
    folders = run(whole), run(part)
    paired = compare(*folders, "--json")["sections"][KNOWN]["paired"]["B"]
    assert (paired["rows"], paired["difference"]["log_loss"]["high"]) == (rows, 0)
    assert paired["wilcoxon_p"]["all"]["log_loss"] == 1
    assert f"B - A, on {rows} common rows of 30 people" in compare(*folders)


def test_seeds_that_chose_different_test_people_are_paired_seed_by_seed(run, compare):
    folders = [
        run(table(noise=noise).query(f"sex == '{sex}'"), noise=noise, seed=seed)
        for noise in (0, 1)
        for seed, sex in enumerate("FM")
    ]
    assert compare(*folders, "--json")["sections"][KNOWN]["paired"]["B"]["people"] == 60


def test_horizons_and_first_visits_choose_the_rows(run, compare):
    result = compare(run(table()), run(table(noise=1)), "--horizons", "[0]", "--first_visits", "--json")
    assert {title: own["scores"]["A"]["rows"] for title, own in result["sections"].items()} == {
        "kl, today's grade hidden": [60]
    }


def test_with_image_limits_a_table_only_run_to_the_other_runs_rows_with_an_image(run, compare):
    plain = table()
    imaged = table(noise=1).assign(has_image=lambda rows: rows["time"] == 1)
    folders = run(plain), run(imaged)
    scores = compare(*folders, "--with_image", "--json")["sections"][KNOWN]["scores"]
    for letter, rows in {"A": plain, "B": imaged}.items():
        assert scores[letter]["scores"]["log_loss"]["mean"] == pytest.approx(loss(rows.query("time == 1")))
    assert "Leave out --with_image" in compare(folders[0], run(plain), "--with_image")


def test_runs_with_final_states_are_scored_as_their_evaluation_scores_them(run, compare):
    rows = true_predictions(100, horizons=(3,)).assign(target="kl")
    classes = classes_of(DEATH)
    evaluated = score_forecasts(rows, None, {"kl": classes}, resamples=0)["targets"]["kl"]["grade_known"]
    compared = compare(run(rows, classes), run(rows, classes), "--json")["sections"][KNOWN]["scores"]["A"]["scores"]
    assert compared["log_loss"]["mean"] == pytest.approx(evaluated["mean"]["log_loss"]["value"])


def test_report_runs_compare_too(run, compare):
    references = ["The heart is enlarged. Lungs are clear.", "There is a small left pleural effusion."] * 12
    right = pd.DataFrame({"study": range(24), "reference": references, "generated": references})
    folders = run(right), run(right.assign(generated="Unremarkable study."))
    section = compare(*folders, "--json")["sections"]["Reports"]
    assert section["scores"]["A"]["scores"]["bleu_4"]["mean"] == pytest.approx(1)
    assert section["paired"]["B"]["difference"]["clinical_f1_micro"] == {"value": -1, "low": -1, "high": -1}
    assert section["paired"]["B"]["wilcoxon_p"]["all"]["rouge_l"] < 0.001
    assert "BLEU-4" in compare(*folders)
    assert "Give one kind" in compare(folders[0], run(table()))


def test_runs_that_cannot_be_compared_are_refused(run, compare, tmp_path):
    rows = table(people=6)
    first = run(rows)
    assert "no labelled row in common" in compare(first, run(rows.assign(subject=rows["subject"].str[1:])))
    assert "disagree on the truth" in compare(first, run(rows.assign(observed="1")))
    assert "grade alike" in compare(first, run(rows, classes=("2", "1", "0")))
    assert "no column 'observed'" in compare(first, run(rows.drop(columns="observed")))
    assert "not as a run wrote it" in compare(first, run(rows.assign(p_0="high")))
    assert "no predictions.csv" in compare(first, str(tmp_path))
    assert "two or more different" in compare(first, first)
    assert "no horizon 7" in compare(first, run(rows), "--horizons", "7")
    assert "between commas" in compare(first, run(rows), "--horizons", "one")


def test_ids_and_grades_come_back_as_the_text_they_were(tmp_path):
    written = pd.DataFrame({"subject": ["007", "NA", "=1+1", "'x"], "observed": ["+", "None", "", "2"], "p_CN": 0.5})
    write_table(written, tmp_path / "predictions.csv")
    assert read_predictions(tmp_path / "predictions.csv").to_dict() == written.to_dict()
