"""Labels and their history, and the table that is made of them, in the app itself."""

import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from monai_climat.data.cohort.visits import read_cohort
from monai_climat.errors import UserError
from tests.export.sources import write_dicom
from tests.extras.servers import app_over, film_of_both_knees, make_studies

HTTPException = pytest.importorskip("fastapi").HTTPException
collect_corrections = pytest.importorskip("monai_climat_label.corrections").collect_corrections
LabelStore = pytest.importorskip("monai_climat_label.history").LabelStore
Entry = pytest.importorskip("monai_climat_label.history").Entry
worklist = pytest.importorskip("monai_climat_label.page.worklist")


@pytest.fixture
def studies(tmp_path):
    make_studies(tmp_path / "studies", people=2)
    return tmp_path / "studies"


def first_left_knee(studies):
    return pd.read_csv(studies / "visits.csv", dtype=str).query("side == 'L' and time == '0'").iloc[0]


def submit(app, id, **label):
    app.datastore().save_label(id, "mask.nii.gz", "final", label)


def standing(app, id):
    store = app.datastore()
    return {side: reading.values["kl"] for side, reading in store.cases.readings(store.study(id)).items()}


def test_labels_in_the_first_releases_files_still_open_and_train(studies):
    knee = first_left_knee(studies)
    shutil.copy(studies / knee["image"].replace("_L_0", "_R_1"), studies / "bmi.png")
    stored = {
        knee["image"]: [{"kl": "2", "side": "L", "age": None}, {"kl": 3, "client_id": "ada"}],
        knee["image"].replace("_L_0", "_L_2"): [{"kl": 1, "side": "R"}],  # the table has that right knee too
        "bmi.png": [{"kl": 1, "side": "R", "bmi": "-5"}],
    }
    (studies / "monai_label/labels").mkdir(parents=True)
    for id, labels in stored.items():
        name = hashlib.sha256(json.dumps(id).encode()).hexdigest()[:32]
        record = {"id": id, "info": {}, "submitted": [label | {"submitted_at": 1e9} for label in labels]}
        (studies / f"monai_label/labels/{name}.json").write_text(json.dumps(record))
    app = app_over(studies, "knee_oa")
    info = app.datastore().get_label_info(knee["image"], "final")
    assert (info["kl"], info["side"], info["reader"], info["revision"]) == (3, "L", "ada", 2)
    assert standing(app, knee["image"].replace("_L_0", "_L_2")) == {"R": 1}

    corrections = collect_corrections(app.models[0], app.datastore().cases)
    reasons = {item.id: item.reason for item in corrections.left_out}
    assert "cannot be negative" in reasons["bmi.png"]
    assert "as the left side" in reasons[knee["image"].replace("_L_0", "_L_2")]
    visits = read_cohort(corrections.table).visits
    assert (visits["kl"].iloc[0], set(visits["side"])) == ("3", {"L"})

    submit(app, knee["image"], kl=4)
    assert len(list((studies / "monai_label/labels").glob("*.json"))) == 3
    assert app.datastore().get_label_info(knee["image"], "final")["revision"] == 3


def test_a_second_server_sees_a_label_and_never_replaces_it_unseen(studies):
    one = app_over(studies, "knee_oa")
    two = app_over(studies, "knee_oa")
    id = first_left_knee(studies)["image"]
    submit(one, id, kl=2, reader="Ada", revision=0)
    submit(one, id, kl=2, reader="Ada", revision=0)  # sent again, because the answer was lost
    assert two.datastore().get_labeled_images() == [id]
    with pytest.raises(HTTPException, match="409: Ada submitted KL grade 2 after you opened"):
        submit(two, id, kl=3, reader="Bo", revision=0)
    two.datastore().update_image_info(id, {"bmi": 30, "reader": "Bo", "revision": 0})  # touches nothing of Ada's
    submit(two, id, kl=3, reader="Bo", revision=1)

    one.datastore().remove_label(id, "final")
    assert not two.datastore().get_labeled_images()
    assert two.datastore().get_image_info(id)["values"]["bmi"] == 30
    with pytest.raises(HTTPException, match="withdrew"):
        submit(two, id, kl=4, reader="Bo", revision=3)
    history = [(entry.kind, entry.reader) for entry in two.datastore().labels.record(id).entries]
    assert history == [("label", "Ada"), ("values", "Bo"), ("label", "Bo"), ("withdrawal", "")]


def test_writers_at_the_same_moment_lose_nothing(tmp_path):
    stores = [LabelStore(tmp_path) for _ in range(4)]

    def write(number):
        store = stores[number % 4]
        with store.editing("a") as record:
            store.write(record.adding(Entry("label", {"kl": number})))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(24)))
    for store in stores:
        assert sorted(entry.values["kl"] for entry in store.record("a").entries) == list(range(24))


def test_each_side_has_its_own_label_and_the_table_takes_them_all(studies):
    knee = first_left_knee(studies)
    film_of_both_knees(studies / "film.png")
    for number in (1, 2):  # one person's right knee twice, with no time between them
        source = studies / knee["image"].replace("_L_0", f"_R_{number}")
        write_dicom(source, studies / f"{number}.dcm", PatientID="P7", ImageLaterality="R")
    write_dicom(source, studies / "copy.dcm", PatientID="P8", ImageLaterality="R")  # other bytes, the same pixels
    app = app_over(studies, "knee_oa")
    submit(app, "film.png", kl=1, side="R")
    submit(app, "film.png", kl=4, side="L")
    for id in ("1.dcm", "2.dcm", "copy.dcm"):
        submit(app, id, kl=2)
    with pytest.raises(UserError, match="Grade that side there"):
        submit(app, knee["image"], kl=1, side="R")
    assert standing(app, "film.png") == {"R": 1, "L": 4}

    corrections = collect_corrections(app.models[0], app.datastore().cases)
    rows = read_cohort(corrections.table).visits[["subject", "side", "kl"]].to_numpy().tolist()
    assert rows == [["P7", "R", "2"], ["P7 (2)", "R", "2"], ["film.png", "L", "4"], ["film.png", "R", "1"]]
    assert corrections.people["P7"] == corrections.people["P7 (2)"]
    assert [(item.id, item.reason) for item in corrections.left_out] == [
        ("copy.dcm", "It is the same image as '2.dcm'.")
    ]


def test_a_label_needs_its_side_where_training_would(studies):
    film_of_both_knees(studies / "film.png")
    app = app_over(studies, "knee_oa")
    submit(app, "film.png", kl=1)
    (left_out,) = collect_corrections(app.models[0], app.datastore().cases).left_out
    assert "names no side" in left_out.reason
    app.models[0].needs_side = True
    with pytest.raises(UserError, match="needs the side"):
        submit(app, "film.png", kl=2)


def test_a_refused_upload_leaves_nothing_and_single_dicoms_never_become_a_series(studies, tmp_path):
    app = app_over(studies, "knee_oa")
    store = app.datastore()
    before = set(studies.iterdir())
    with pytest.raises(UserError, match="knee_oa refuses this image"):
        store.add_image("chest", str(studies / "chests/0.png"), {})
    with pytest.raises(UserError, match="negative"):
        store.add_image("knee", str(studies / first_left_knee(studies)["image"]), {"bmi": -5})
    assert set(studies.iterdir()) == before

    write_dicom(studies / first_left_knee(studies)["image"], tmp_path / "knee.dcm", ImageLaterality="L")
    store.add_image("knee", str(tmp_path / "knee.dcm"), {})
    submit(app, "knee.dcm", kl=2)
    for name, tags in (("A", {"Modality": "NM"}), ("B", {"Modality": "CT", "ImagePositionPatient": [0, 0, 0]})):
        write_dicom(studies / "chests/0.png", tmp_path / "scan.dcm", **tags)
        store.add_image(name, str(tmp_path / "scan.dcm"), {"keep_refused": True})
    for store in (app.datastore(), app_over(studies, "knee_oa").datastore()):
        store.refresh()
        assert {"A.dcm", "B.dcm", "knee.dcm"} <= set(store.list_images())
        assert store.get_labeled_images() == ["knee.dcm"]


def test_the_end_of_follow_up_is_no_study_and_stays_in_the_corrections(tmp_path):
    (tmp_path / "studies").mkdir()
    table = "subject,time,kl,end_time,end_status\nA,0,1,2.5,censored\nA,1,2,2.5,censored\nB,0,1,,\n"
    (tmp_path / "studies/visits.csv").write_text(table)
    app = app_over(tmp_path / "studies", "trajectory")
    assert app.datastore().list_images() == ["A 0y", "A 1y", "B 0y"]
    submit(app, "A 1y", kl=3)
    visits = read_cohort(collect_corrections(app.models[0], app.datastore().cases).table).visits
    assert visits[["time", "kl", "end_status"]].fillna("").to_numpy().tolist() == [
        [0, "1", ""],
        [1, "3", ""],
        [2.5, "", "censored"],
    ]


def test_a_table_that_was_edited_wrongly_costs_no_study(studies):
    catalogue = app_over(studies, "knee_oa").datastore().catalogue
    before = list(catalogue.studies)
    (studies / "visits.csv").write_text("subject,side\n1,middle\n")
    catalogue.refresh()
    assert list(catalogue.studies) == before
    assert "middle" in catalogue.problem


def test_the_worklist_reaches_the_last_of_10000_studies(tmp_path):
    (tmp_path / "studies").mkdir()
    rows = {"subject": [f"P{number:05}" for number in range(10_000)], "kl": 1}
    pd.DataFrame(rows).to_csv(tmp_path / "studies/visits.csv", index=False)
    app = app_over(tmp_path / "studies", "trajectory")
    submit(app, "P09998 0y", kl=3)
    listed = worklist.Worklist(app.models[0], app.datastore().cases)
    last = listed.page(worklist.Filters(), 0, 100, around="P09999 0y")
    found = listed.page(worklist.Filters(search="p0999", status="changed"), 0, 100, around=None)
    assert listed.neighbour(worklist.Filters(status="left"), "P09997 0y", forward=True) == "P09999 0y"
    assert (last["found"], last["position"], last["done"], last["left"]) == (10_000, 9_999, 1, 9_999)
    assert [row["id"] for row in last["rows"][-2:]] == ["P09998 0y", "P09999 0y"]
    assert [(row["person"], row["label"]) for row in found["rows"]] == [("P09998", "3")]
