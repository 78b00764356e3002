import numpy as np
import pandas as pd
import pytest

from monai_climat.data.cohort.people import TrainingPeople
from monai_climat.data.cohort.visits import Cohort, read_cohort
from tests.data.cohorts import made_up

TABLE = made_up(150)
USED = ["grade", "marker", "age", "sex", "bmi", "platelets"]


def record_of(cohort):
    return TrainingPeople.of(cohort, cohort.columns)


def studies(subjects, reports="Clear lungs."):
    return Cohort.of_rows("studies", pd.DataFrame({"subject": subjects, "report": reports}))


def renamed(table):
    return table.assign(subject="new" + table["subject"])


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    TrainingPeople.of(read_cohort(TABLE.assign(unused=np.arange(len(TABLE)))), USED).write(folder)
    return TrainingPeople.read(folder)


def test_one_repeated_person_is_found_however_the_table_was_saved(record, tmp_path):
    others = made_up(100, seed=1).assign(subject=lambda table: "new" + table["subject"])
    table = pd.concat([others, TABLE[TABLE["subject"] == "17"]]).sample(frac=1, random_state=0)
    table = table.assign(sex=table["sex"].str.lower(), grade=table["grade"] * 1.0, extra=1, image="moved.png")
    table.iloc[:, ::-1].to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    assert record.overlap(read_cohort(tmp_path / "a.csv")) == ["17"]


@pytest.mark.parametrize("seed", range(1, 6))
def test_another_cohort_with_the_same_ids_and_columns_is_not_mistaken(record, seed):
    assert record.overlap(read_cohort(made_up(150, seed=seed))) == []


def test_a_cohort_with_other_columns_is_not_mistaken(record):
    assert record.overlap(read_cohort(made_up(150, seed=9)[["subject", "time", "grade"]])) == []


@pytest.mark.parametrize("until", [0, 2.5])
def test_the_same_people_at_later_visits_are_found(until):
    record = record_of(read_cohort(TABLE[TABLE["time"] <= until]))
    assert len(record.overlap(read_cohort(TABLE[TABLE["time"] > until]))) > 140


def test_grades_alone_show_the_same_cohort_but_not_another():
    def plain(table):
        return read_cohort(table[["subject", "time", "grade"]].round())

    record = record_of(plain(TABLE))
    assert len(record.overlap(plain(TABLE))) == 150
    assert record.overlap(plain(made_up(150, seed=1))) == []


def test_two_cohorts_that_are_both_sorted_by_their_first_grade_are_not_mistaken():
    def by_first_grade(seed):
        table = made_up(600, seed=seed)[["subject", "time", "grade"]].round()
        rank = table[table["time"] == 0].set_index("subject")["grade"].rank(method="first")
        return read_cohort(table.assign(subject=table["subject"].map(rank)))

    assert record_of(by_first_grade(0)).overlap(by_first_grade(1)) == []


def test_one_repeated_image_is_found_under_any_id():
    record = TrainingPeople.of(studies(["1", "2", "3"]), ["report"], [b"a", "b", None])
    assert record.overlap(studies(["1", "2", "9"]), ["", b"x", b"a"]) == ["9"]
    assert record.overlap(studies(["1", "2", "3"])) == []


def test_an_id_alone_matches_nothing(record):
    assert record.overlap(read_cohort(TABLE[["subject"]].drop_duplicates())) == []


def test_the_same_rows_are_found_under_new_ids(record):
    assert len(record.overlap(read_cohort(renamed(TABLE)))) == 150
    assert len(record.overlap(read_cohort(renamed(TABLE[TABLE["time"] == 0])))) > 140
    mixed = pd.concat([made_up(100, seed=1), renamed(TABLE[TABLE["subject"] == "17"])])
    assert record.overlap(read_cohort(mixed)) == ["new17"]


def test_columns_that_repeat_each_other_do_not_make_strangers_match():
    def scores(seed):
        table = made_up(150, seed=seed).round()
        return read_cohort(table[["subject", "time"]].assign(**dict.fromkeys("abcdef", table["bmi"])))

    assert record_of(scores(0)).overlap(scores(1)) == []


def test_the_same_reports_are_found_but_shared_templates_are_not():
    ids = [str(number) for number in range(200)]

    def reports(seed):
        return [f"Template {number}." for number in np.random.default_rng(seed).zipf(1.1, len(ids))]

    record = TrainingPeople.of(studies(ids, reports(0)), ["report"])
    assert len(record.overlap(studies(ids, reports(0)))) == 200
    assert len(record.overlap(studies([f"new{name}" for name in ids], reports(0)))) > 100
    assert record.overlap(studies(ids, reports(1))) == []


def test_a_fine_tuned_model_knows_the_people_of_both_runs(record, tmp_path):
    later = read_cohort(renamed(made_up(40, seed=3)))
    (record + record_of(later)).write(tmp_path)
    both = TrainingPeople.read(tmp_path)
    assert len(both.overlap(later)) == 40
    assert len(both.overlap(read_cohort(TABLE))) == 150


def test_a_run_without_a_record_falls_back_on_its_split(tmp_path):
    assert TrainingPeople.read(tmp_path) is None
    (tmp_path / "split.csv").write_text("subject,split,fold\nA,train,\nb,val,\nc,test,\n")
    assert TrainingPeople.read(tmp_path).overlap(studies(["a", "b", "c", "d"])) == ["a", "b"]
