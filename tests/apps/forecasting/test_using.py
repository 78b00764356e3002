import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import monai_climat
from monai_climat.apps.demos.chests import draw_chest
from monai_climat.errors import UserError
from tests.apps.forecasting.runs import made_up_visits, predictions, saved, train, use
from tests.data.image_writers import write_dicom
from tests.platform.trained import table_of, trained


def visits_of(name):
    table = pd.read_csv(table_of(name)).dropna(subset="image")
    return table.assign(image=f"{table_of(name).parent}/" + table["image"])


def forecast(predictor, case):
    return predictor.predict(case).filter(regex="^p_").to_numpy()


def test_evaluating_on_training_people_is_refused(run, cohort, tmp_path):
    table = pd.read_csv(cohort)
    mixed = pd.concat([table.query("split == 'test'"), table.query("split == 'val'")]).drop(columns="split")
    with pytest.raises(SystemExit, match="of the people whom this model was trained or calibrated on"):
        use(run / "bundle", "evaluating", saved(mixed, tmp_path / "mixed.csv"), tmp_path / "out")
    assert not (tmp_path / "out/metrics.json").exists()


def test_another_cohorts_equal_ids_are_not_mistaken_for_them(run, cohort, tmp_path):
    strangers = made_up_visits(60, seed=1).drop(columns="split").assign(subject=pd.read_csv(cohort)["subject"])
    assert (
        len(use(run / "bundle", "evaluating", saved(strangers, tmp_path / "new.csv"), tmp_path / "out")) == 60 * 4 * 5
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [({"sex": "X"}, "does not know this category"), ({"risk": 900}, "far outside"), ({"grade": "awful"}, "this grade")],
)
def test_a_value_unlike_training_is_never_answered(run, change, message):
    with pytest.raises(UserError, match=message):
        monai_climat.load(run).predict({"grade": "mild", "risk": 0, "dose": None, "sex": "f"} | change)


def test_a_missing_column_is_refused_but_a_missing_grade_is_just_not_known(run):
    predictor = monai_climat.load(run)
    with pytest.raises(UserError, match="'dose'.*needs this column"):
        predictor.predict({"risk": 0, "sex": "F"})
    assert predictor.predict({"risk": 0, "dose": None, "sex": "F"})["grade_known"].tolist() == [False] * 3


def test_earlier_visits_inform_only_the_forecast_that_knows_the_grade(run):
    today = {"subject": "a", "time": 2, "grade": "mild", "risk": 0, "dose": 0, "sex": "F"}
    predictor = monai_climat.load(run)
    alone, followed = predictor.predict(today), predictor.predict([today | {"time": 0, "grade": "severe"}, today])[5:]
    assert (np.abs(alone["p_mild"].to_numpy() - followed["p_mild"]) > 1e-6).tolist() == alone["grade_known"].tolist()


def test_batch_inference_lists_what_it_cannot_answer_and_answers_the_rest(tmp_path):
    table = visits_of("knee_oa")[:7].reset_index(drop=True)
    table["subject"] = ["=1+1", "b", "c", "d", "e", "f", "<script>../g"]
    (tmp_path / "broken.png").write_bytes(b"not a picture")
    chest = draw_chest(np.random.default_rng(0), large_heart=False, effusion=None, mass=None)
    Image.fromarray(np.uint8(np.clip(chest, 0, 1) * 255) if chest.dtype != np.uint8 else chest).save(
        tmp_path / "chest.png"
    )
    table.loc[1:3, "image"] = ["broken.png", "chest.png", visits_of("alzheimer")["image"].iloc[0]]
    table.loc[4, "age"] = 6100
    with pytest.raises(SystemExit, match="4 row"):
        use(trained("knee_oa"), "inference", saved(table, tmp_path / "new.csv"), tmp_path / "out", pages="true")
    assert pd.read_csv(tmp_path / "out/failed.csv")["row"].tolist() == [3, 4, 5, 6]
    assert set(predictions(tmp_path / "out")["subject"]) == {"'=1+1", "f", "<script>../g"}
    pages = sorted((tmp_path / "out/pages").iterdir())
    assert [page.name[:5] for page in pages] == ["row-2", "row-7", "row-8"]
    assert "&lt;script&gt;" in pages[2].read_text() and "<script>" not in pages[2].read_text()


@pytest.mark.parametrize("fault", ["cut short", "under two people"])
def test_a_bad_image_stops_the_run_before_training(tmp_path, fault):
    table = visits_of("knee_oa")
    picture = Image.open(table["image"].iloc[0])
    picture.save(tmp_path / "x.bmp")
    if fault == "cut short":
        (tmp_path / "x.bmp").write_bytes((tmp_path / "x.bmp").read_bytes()[:3000])
    table.iloc[-1, table.columns.get_loc("image")] = "x.bmp"
    table.iloc[-1, table.columns.get_indexer(["time", "side"])] = [9, table["side"].iloc[0]]
    with pytest.raises(SystemExit, match=rf"row {len(table) + 1}.*x\.bmp"):
        train(saved(table, tmp_path / "visits.csv"), tmp_path / "run", "knee_oa", backbone="tiny", image_size=32)
    assert not (tmp_path / "run/checkpoints").exists()


def test_the_same_radiograph_in_any_encoding_gives_the_same_forecast(tmp_path):
    case = visits_of("knee_oa").iloc[0].to_dict()
    picture = Image.open(case["image"])
    deep = np.asarray(picture).astype(np.uint16) * 16
    picture.convert("RGBA").save(tmp_path / "rgba.png")
    picture.convert("P").save(tmp_path / "palette.png")
    write_dicom(tmp_path / "001", deep, bits=12)
    write_dicom(tmp_path / "negative.dcm", 4095 - deep, "MONOCHROME1", bits=12)
    predictor = monai_climat.load(trained("knee_oa"))
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(forecast(predictor, case | {"image": path}), forecast(predictor, case), atol=1e-4)


def test_a_default_knee_model_gives_a_mirrored_knee_the_same_forecast_and_needs_no_side(tmp_path):
    case = visits_of("knee_oa").iloc[0].to_dict()
    Image.open(case["image"]).transpose(Image.FLIP_LEFT_RIGHT).save(tmp_path / "mirrored.png")
    predictor, mirrored = monai_climat.load(trained("knee_oa")), {"image": tmp_path / "mirrored.png", "side": None}
    np.testing.assert_allclose(forecast(predictor, case | mirrored), forecast(predictor, case), atol=1e-4)


def test_a_model_that_only_knows_left_knees_asks_for_the_side():
    stored = Path(__file__).parents[2] / "stored/knee_oa"
    case = pd.read_csv(stored / "visits.csv").iloc[0].to_dict()
    with pytest.raises(UserError, match="mirrors right knees"):
        monai_climat.load(stored).predict(case | {"image": stored / case["image"], "side": None})


def test_the_same_volume_in_another_orientation_or_unit_gives_the_same_forecast(tmp_path):
    case = visits_of("alzheimer").iloc[0].to_dict()
    turned = nibabel.load(case["image"]).as_reoriented([[2, -1], [0, 1], [1, -1]])
    nibabel.save(nibabel.Nifti1Image(turned.get_fdata() * 3700, turned.affine), tmp_path / "turned.nii")
    predictor = monai_climat.load(trained("alzheimer"))
    np.testing.assert_allclose(
        forecast(predictor, case | {"image": tmp_path / "turned.nii"}), forecast(predictor, case), atol=1e-4
    )


def test_colour_photographs_keep_their_colour_and_a_frozen_backbone_is_stored_once(cohort, tmp_path):
    table, random = pd.read_csv(cohort)[:80], np.random.default_rng(0)
    table["image"] = [f"{row}.png" if row % 3 else "" for row in range(80)]
    for name in filter(None, table["image"]):
        Image.fromarray(random.integers([100, 0, 0], [256, 60, 9], (32, 32, 3), dtype=np.uint8)).save(tmp_path / name)
    settings = {"backbone": "tiny", "folds": 2, "network_def#frozen": True, "validate#stopping#score_start": False}
    predictor = monai_climat.load(train(saved(table, tmp_path / "visits.csv"), tmp_path / "run", **settings))
    red, _, blue = predictor.explain(table.iloc[1].to_dict() | {"image": tmp_path / "1.png"}).image.mean(axis=(1, 2))
    assert red > 10 * blue and len({member.network.tokeniser.encoder for member in predictor.members}) == 1


def test_a_bundle_from_a_later_release_or_with_damaged_weights_is_refused(run, tmp_path):
    bundle = shutil.copytree(run / "bundle", tmp_path / "bundle")
    (bundle / "models/model.pt").write_bytes((bundle / "models/model.pt").read_bytes()[:5000])
    with pytest.raises(UserError, match="damaged"):
        monai_climat.load(bundle)
    metadata = json.loads((bundle / "configs/metadata.json").read_text())
    metadata["monai_climat"]["format_version"] += 1
    (bundle / "configs/metadata.json").write_text(json.dumps(metadata))
    with pytest.raises(UserError, match="Upgrade"):
        monai_climat.load(bundle)
