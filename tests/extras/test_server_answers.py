"""The server, driven by MONAI Label's own client, against the bundles themselves."""

import io
import json
import shutil
import subprocess
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

import monai_climat
from monai_climat.errors import UserError
from tests.export.sources import write_dicom
from tests.extras.servers import infer, shared_server
from tests.platform.trained import table_of, trained

KNEE = {"side": "R", "kl": 2, "age": 61, "sex": "F", "bmi": 29.5, "womac": None, "injury": 1, "surgery": 0}
PLAIN_PYTHON = Path(__file__).parents[2] / ".venv/bin/python"


@pytest.fixture
def server():
    return shared_server()


def chances(rows):
    return pd.DataFrame(rows).filter(regex="^p_").to_numpy(float)


def later_visit(server):
    visits = pd.read_csv(server.studies / "visits.csv")
    return visits.query("time == 3 and kl.notna() and image.notna()").iloc[0]


def test_viewers_are_offered_a_segmentation_model_for_each_bundle_with_images(server):
    info = server.client().info()
    kinds = {name: (model["type"], model["dimension"]) for name, model in info["models"].items()}
    assert {name: kind[1] for name, kind in kinds.items() if kind[0] == "segmentation"} == {
        "knee_oa_attention": 2,
        "alzheimer_attention": 3,
        "chest_report_mask": 2,
    }
    assert set(info["trainers"]) == {"knee_oa", "trajectory", "alzheimer", "chest_report"} <= set(kinds)
    assert info["models"]["knee_oa_attention"]["config"]["sex"] == ["", "F", "M"]


@pytest.mark.parametrize("name", ["knee_oa", "trajectory"])
def test_a_listed_visit_gets_the_forecast_that_the_table_gets(server, name):
    visit = later_visit(server)
    answer = infer(server.client(), name, visit["image"], {})
    everyone = monai_climat.load(trained(name)).predict(server.studies / "visits.csv")
    expected = everyone.query("subject == @visit.subject and side == @visit.side and time == 3")
    assert answer["earlier_visits"] > 0
    np.testing.assert_allclose(chances(answer["predictions"]), chances(expected), atol=1e-5)


def test_any_horizon_up_to_the_longest_is_answered(server):
    case = {"kl": 2, "age": 61, "sex": "F"}
    expected = monai_climat.load(trained("trajectory")).predict(case, horizons=[0.25, 0.5])
    for horizons in ([0.5, 0.25], "0.25, 0.5"):
        answer = infer(server.client(), "trajectory", "-", case | {"horizons": horizons})
        assert {0.25, 0.5} <= {row["horizon"] for row in answer["predictions"]}
        np.testing.assert_allclose(chances(answer["predictions"]), chances(expected), atol=1e-6)


def test_an_upload_and_a_session_get_the_forecast_of_that_case(server):
    client, image = server.client(), str(server.studies / later_visit(server)["image"])
    expected = chances(monai_climat.load(trained("knee_oa")).predict(KNEE | {"image": image}))
    session = client.create_session(image)["session_id"]
    for source in ({"file": image}, {"session_id": session}):
        mask, answer = client.infer("knee_oa_attention", "", dict(KNEE), **source)
        np.testing.assert_allclose(chances(answer["predictions"]), expected, atol=1e-6)
        assert nibabel.load(mask).shape == (96, 96, 1)
        assert np.unique(nibabel.load(mask).dataobj).tolist() == [0, 1]


def test_a_volume_gets_its_forecast_and_a_mask_on_its_own_grid(server):
    forecaster, scan = monai_climat.load(trained("alzheimer")), next(server.studies.glob("brain*"))
    values = pd.read_csv(table_of("alzheimer"), dtype=str).query("ptraccat == 'White'").iloc[0]
    values = {name: None if pd.isna(values[name]) else values[name] for name in forecaster.schema.columns}
    mask, answer = server.client().infer("alzheimer_attention", "brain", dict(values))
    expected = forecaster.predict(values | {"image": str(scan)})
    np.testing.assert_allclose(chances(answer["predictions"]), chances(expected), atol=1e-6)
    assert nibabel.load(mask).shape == nibabel.load(scan).shape
    np.testing.assert_allclose(nibabel.load(mask).affine, nibabel.load(scan).affine)


def test_a_chest_gets_its_draft(server):
    expected = monai_climat.load(trained("chest_report")).explain({"image": str(server.studies / "chests/3.png")})
    mask, answer = server.client().infer("chest_report_mask", "chests/3.png", {})
    assert answer["report"] == expected.report
    assert [(row["sentence"], row["finding"]) for row in answer["sentences"]] == [
        (row.sentence, row.finding) for row in expected.sentences
    ]
    assert answer["states"] == expected.states
    assert expected.report.startswith(answer["starting_text"])
    assert "not assessed" not in answer["starting_text"].lower()
    assert answer["findings"] == pytest.approx(expected.probabilities, abs=1e-6)
    assert nibabel.load(mask).get_fdata().mean() == pytest.approx(expected.mask.mean(), abs=0.03)


def test_installing_the_server_changes_no_prediction(server):
    """.venv is this environment as it was before `install-label`."""
    write_dicom(server.studies / later_visit(server)["image"], server.folder / "knee.dcm", inverted=True)
    case = KNEE | {"image": str(server.folder / "knee.dcm")}
    script = (
        "import importlib.util, json, sys, monai_climat; assert not importlib.util.find_spec('monailabel');"
        "print(monai_climat.load(sys.argv[1]).predict(json.loads(sys.argv[2])).to_csv())"
    )
    before = subprocess.check_output([PLAIN_PYTHON, "-c", script, trained("knee_oa"), json.dumps(case)], text=True)
    after = infer(server.client(), "knee_oa", "", dict(KNEE), file=case["image"])
    expected = pd.read_csv(io.StringIO(before), float_precision="round_trip")
    np.testing.assert_array_equal(chances(after["predictions"]), chances(expected))
    assert find_spec("itk") is None


def test_the_next_studies_are_the_most_uncertain_unlabelled_ones(server):
    client, reporter, scores = server.client(), monai_climat.load(trained("chest_report")), {}
    unlabelled = [id for id, study in client.datastore()["objects"].items() if not study["labels"]]
    for id in unlabelled:
        with suppress(UserError):
            (p,) = chances(reporter.predict({"image": str(server.studies / id)}))
            scores[id] = np.nanmean(entropy([p, 1 - p], base=2))
    first, second, third = sorted(scores.items(), key=lambda pair: -pair[1])[:3]

    counts = server.request("POST", "/scoring/uncertainty?run_sync=true", json={"model": "chest_report"}).json()
    assert counts["chest_report"] == {
        "scored": len(scores),
        "unanswerable": len(unlabelled) - len(scores),
        "not_yet_scored": 0,
    }
    (server.folder / "report.txt").write_text("The heart is enlarged.")
    client.save_label(first[0], str(server.folder / "report.txt"))
    for _, score in (second, third):
        sample = client.next_sample("uncertainty", {"model": "chest_report"})
        assert sample["id"] != first[0]
        assert sample["uncertainty"] == pytest.approx(score, abs=1e-6)
        assert scores[sample["id"]] == score
    saved = json.loads(Path(client.download_label(first[0], "final")).read_text())
    assert saved["submitted"][0]["report"] == "The heart is enlarged."


def test_a_forecasters_uncertainty_is_the_entropy_of_todays_grade(server):
    today = monai_climat.load(trained("knee_oa")).predict(server.studies / "visits.csv").query("horizon == 0")
    server.request("POST", "/scoring/uncertainty?run_sync=true", json={"model": "knee_oa"})
    scores = json.loads(next(server.studies.glob("monai_label/models/knee_oa-*/uncertainty.json")).read_text())
    visit = later_visit(server)
    (p,) = chances(today.query("subject == @visit.subject and side == @visit.side and time == 3"))
    assert scores[visit["image"]]["uncertainty"] == pytest.approx(entropy(p, base=len(p)), abs=1e-5)
    assert all("uncertainty" not in scores[id] for id in scores if not (server.studies / id).exists())
    assert "volume" in next(score["problem"] for id, score in scores.items() if id.startswith("brain"))


def test_images_that_differ_only_in_suffix_or_folder_stay_apart(server):
    (server.studies / "more").mkdir()
    for name in ("b.PNG", "b.jpeg"):
        shutil.copy(server.studies / later_visit(server)["image"], server.studies / "more" / name)
    assert infer(server.client(), "knee_oa", "more/b.PNG", dict(KNEE))["predictions"]
    assert {"more/b.PNG", "more/b.jpeg"} <= set(server.client().datastore()["objects"])
    assert "could mean more/b.PNG or more/b.jpeg" in server.request("POST", "/infer/knee_oa?image=more/b").text
