import json
import re

import numpy as np
import pandas as pd
import pytest

from monai_climat.data.cohort.people import PeopleRecord
from monai_climat.data.cohort.visits import Cohort, read_cohort
from tests.data.cohorts import made_up

TABLE = made_up(150)
USED = ["grade", "marker", "age", "sex", "bmi", "platelets"]


def record_of(cohort, **options):
    return PeopleRecord.from_dict(json.loads(json.dumps(PeopleRecord.fit(cohort, **options).to_dict())))


@pytest.fixture(scope="module")
def record():
    return record_of(read_cohort(TABLE.assign(unused=np.arange(len(TABLE)))), columns=USED)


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


def test_one_repeated_image_is_found_under_any_id():
    def studies(subjects):
        return Cohort.of_rows("studies", pd.DataFrame({"subject": subjects, "report": "Clear lungs."}))

    record = record_of(studies(["1", "2", "3"]), columns=["report"], images=[b"a", "b", None])
    assert record.overlap(studies(["1", "2", "9"]), images=["", b"x", b"a"]) == ["9"]
    assert record.overlap(studies(["1", "2", "3"])) == []


def test_the_record_holds_no_ids_and_an_id_alone_matches_nothing(record):
    assert not re.search(r"\d", json.dumps(record.to_dict()))
    assert record.overlap(read_cohort(TABLE[["subject"]].drop_duplicates())) == []


def test_digests_stay_the_same_so_that_older_bundles_keep_refusing():
    rows = [{"subject": f"p{n}", "time": n / 8, "a": n, "b": n * 1.5, "c": f"X{n}", "d": -n} for n in range(64)]
    record = PeopleRecord.fit(read_cohort(rows), images=["x"] * 64)
    assert record.images.values.tolist() == [1071179358026]
    assert record.visits[0].values[:2].tolist() == [61702402, 76621801]
