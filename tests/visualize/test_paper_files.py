from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from monai_climat.metrics.forecast.scores import score_forecasts
from monai_climat.visualize.forecast_summary import write_forecast_summary
from monai_climat.visualize.participants import participants_table
from tests.metrics.made_up_follow_up import classes_of, true_predictions

ODD_STATE = "../<Dead>"
RATES = {"dead": (0.04, 0.1, 0.22), ODD_STATE: (0.02, 0.06, 0.2)}
EFFECTS = pd.DataFrame(
    [("grade", "dead", "=<u>age", "1 SD", 1.5, 1.2, 1.9), ("grade", "dead", "sex", "F against M", 1, 0, np.inf)],
    columns=["target", "outcome", "variable", "per", "ratio", "low", "high"],
)


def summarise(folder, predictions, **options):
    metrics = score_forecasts(predictions, None, {"grade": classes_of(RATES)}, resamples=100)
    write_forecast_summary(
        folder / "summary.html", metrics=metrics, predictions=predictions, flow={"All": 1}, **options
    )
    return (folder / "summary.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def predictions():
    return true_predictions(300, RATES, horizons=(1, 3))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, predictions):
    folder = tmp_path_factory.mktemp("run")
    summarise(folder, predictions, effects=EFFECTS, methods=["It was guessed."], made_up=True)
    return folder


def test_the_tables_count_events_in_visits_and_in_people(folder, predictions):
    events = pd.read_csv(folder / "tables" / "events.csv").set_index(["event", "horizon"])
    rows = predictions.query("horizon == 3")
    died = rows.query("outcome == 'dead' and follow_up <= 3")
    known = rows.query("outcome.notna() or follow_up >= 3")
    counts = ["visits", "visits_scored", "visits_with_event", "people_with_event"]
    assert events.loc[("dead", 3), counts].tolist() == [len(rows), len(known), len(died), died["subject"].nunique()]
    risks = pd.read_csv(folder / "tables" / "subgroup_risks.csv").set_index(["group", "event", "horizon", "score"])
    women = rows.query("sex == 'F'")
    assert risks["value"]["F", "dead", 3, "expected"] == pytest.approx(women["p_dead"].mean(), abs=1e-6)
    methods = (folder / "tables" / "methods.txt").read_text(encoding="utf-8")
    assert "It was guessed." in methods and "competing risks" in methods


def test_every_figure_is_a_file_of_its_own_with_a_safe_name(folder):
    kinds = [
        f"{kind}_grade_{event}"
        for kind in ("calibration", "decision_curve")
        for event in ("dead", "dead_", "progression")
    ]
    others = ["effects", "reliability_grade_grade_known", "scores_grade_grade_known"]
    assert sorted(path.stem for path in folder.rglob("*.svg")) == kinds + others
    texts = {path.stem: "".join(ElementTree.parse(path).getroot().itertext()) for path in folder.glob("figures/*")}
    assert ODD_STATE in texts["calibration_grade_dead_"] and "=<u>age" in texts["effects"]
    assert all("made-up" in text for text in texts.values())


@pytest.mark.parametrize(("factor", "judgement"), [(0.5, "too low"), (1.6, "too high")])
def test_the_page_says_in_words_that_risks_are_wrong(tmp_path, predictions, factor, judgement):
    wrong = predictions.assign(p_dead=predictions["p_dead"] * factor)
    sentence = (
        summarise(tmp_path, wrong).split("It put the risk of reaching “dead” within 3 years")[1].split("</li>")[0]
    )
    assert f"so the risks are {judgement}" in sentence and f"At 1 year the risks are {judgement}" in sentence


def test_the_page_says_when_no_survivor_has_a_last_contact(tmp_path, folder, predictions):
    to_last_visit = predictions.groupby("subject")["time"].transform("max") - predictions["time"]
    cut_short = predictions.assign(
        follow_up=predictions["follow_up"].where(predictions["outcome"].notna(), to_last_visit)
    )
    assert "last contact" in summarise(tmp_path, cut_short)
    assert "last contact" not in (folder / "summary.html").read_text(encoding="utf-8")


def test_a_handful_of_events_is_not_judged(tmp_path):
    page = summarise(tmp_path, true_predictions(8, RATES, horizons=(1, 3)))
    assert "cannot be judged" in page and "It put the risk" not in page and "would miss" not in page


def test_participants_are_described_at_their_first_visit_and_gaps_are_counted():
    visits = pd.DataFrame(
        [
            ("a", 1.0, "train", 1.0, "dead", "high", np.nan),
            ("a", 0.0, "train", 2.0, "dead", "low", 50.0),
            ("b", 0.0, "train", 4.0, None, "high", 60.0),
            ("c", 0.0, "test", 9.0, None, None, 80.0),
        ],
        columns=["subject", "time", "split", "follow_up", "outcome", "grade", "age"],
    )
    table = participants_table(visits, {"grade": ["low", "high", "dead"]}).set_index("Characteristic")
    assert list(table) == ["Training", "Test", "All"]
    assert table["Training"].to_dict() == {
        "People": "2",
        "Visits": "3",
        "Years of follow-up, median (quartiles)": "3 (2.5 to 3.5)",
        "Reached dead, n (%)": "1 (50.0%)",
        "grade: low, n (%)": "1 (50.0%)",
        "grade: high, n (%)": "1 (50.0%)",
        "grade: missing, n (%)": "0 (0.0%)",
        "age, median (quartiles)": "55 (52.5 to 57.5)",
        "age: missing, n (%)": "0 (0.0%)",
        "age: missing, of all visits, n (%)": "1 (33.3%)",
    }
