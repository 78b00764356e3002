import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import monai_climat
from monai_climat.apps.demos.knees import draw_knee
from monai_climat.cli import main
from monai_climat.data.images.folders import find_images
from tests.data.image_writers import draw_film, write_dicom, write_nifti, write_series

STORED = Path(__file__).parents[1] / "stored"
KNEE = STORED / "knee_oa/made-up-0000_L_0.png"


def predict(model, *arguments):
    """The exit status or message."""
    with pytest.raises(SystemExit) as stopped:
        main(["predict", str(STORED / model / "bundle"), *map(str, arguments)])
    return stopped.value.code


def test_a_folder_is_answered_as_python_answers_it_and_each_bad_file_is_named(tmp_path, capsys):
    folder = tmp_path / "films"
    (folder / "deeper").mkdir(parents=True)
    shutil.copy(KNEE, folder / "=a.png")
    shutil.copy(KNEE.with_name("made-up-0000_L_1.png"), folder / "deeper/no_suffix")
    (folder / "cut.png").write_bytes(KNEE.read_bytes()[:200])
    (folder / "notes.txt").write_text("no image")
    out = folder / "out"
    for _ in range(2):
        message = predict("knee_oa", folder, "--output_dir", out, "--side", "l")
        assert "1 case(s) were not answered" in message and "cut.png: the image cannot be read" in message
    printed = capsys.readouterr().out
    assert "notes.txt" in printed and "count as missing" in printed
    assert pd.read_csv(out / "failed.csv")["image"].tolist() == [str(folder / "cut.png")]

    found = pd.read_csv(out / "predictions.csv")
    assert found["subject"].unique().tolist() == ["'=a.png", "deeper/no_suffix"]
    forecaster = monai_climat.load(STORED / "knee_oa/bundle")
    blanks = {column: None for variable in forecaster.schema.variables for column in variable.columns}
    for image, rows in found.groupby("image"):
        expected = forecaster.predict({"image": image, "side": "L", **blanks})
        np.testing.assert_allclose(rows.filter(like="p_"), expected.filter(like="p_"), atol=1e-5)

    (folder / "cut.png").unlink()
    assert predict("knee_oa", folder, "--output_dir", out, "--side", "L") == 0
    assert not (out / "failed.csv").exists()
    sheet = np.asarray(Image.open(out / "sheet.png").convert("L"), float)
    knee = np.asarray(Image.open(KNEE).resize((176, 176)), float)
    assert np.corrcoef(sheet[22:198, 2:178].ravel(), knee.ravel())[0, 1] > 0.8


def test_a_film_gives_both_knees_and_a_dicom_knee_its_own_side(tmp_path):
    film = draw_film({(70, 120): ("R", 0), (220, 140): ("L", 4)})
    both = write_dicom(tmp_path / "both", (film * 255).astype(np.uint8))
    knee = draw_knee(1, "R", np.random.default_rng(0), size=96)
    right = write_dicom(tmp_path / "one", (knee * 255).astype(np.uint8), ImageLaterality="R")
    assert predict("knee_oa", both, right, "--output_dir", tmp_path / "out") == 0
    cases = pd.read_csv(tmp_path / "out/predictions.csv")[["image", "side"]].drop_duplicates()
    assert cases.to_numpy().tolist() == [[str(both), "L"], [str(both), "R"], [str(right), "R"]]


def test_a_cohort_s_table_and_a_plain_list_of_images(tmp_path):
    assert predict("knee_oa", STORED / "knee_oa/visits.csv", "--output_dir", tmp_path / "cohort") == 0
    found = pd.read_csv(tmp_path / "cohort/predictions.csv").dropna(subset="image")
    given = pd.read_csv(STORED / "knee_oa/visits.csv")
    joined = found.merge(given, on=["subject", "side", "time"])
    assert len(joined) == len(found) > 0
    assert [Path(image).name for image in joined["image_x"]] == joined["image_y"].tolist()

    (tmp_path / "list.csv").write_text(f"Image,side\n{KNEE},L\ngone.png,L\n")
    assert "gone.png: no such image" in predict("knee_oa", tmp_path / "list.csv", "--output_dir", tmp_path / "list")
    assert pd.read_csv(tmp_path / "list/failed.csv")["row"].tolist() == [3]


def test_reports_are_drafted_for_files(tmp_path):
    files = sorted((STORED / "chest_report").glob("*.png"))[:2]
    assert predict("chest_report", *files, "--output_dir", tmp_path) == 0
    found = pd.read_csv(tmp_path / "predictions.csv")
    reporter = monai_climat.load(STORED / "chest_report/bundle")
    assert found["image"].tolist() == list(map(str, files))
    assert found["generated"].tolist() == [reporter.predict({"image": file})["generated"][0] for file in files]
    assert (tmp_path / "sheet.png").is_file()


def test_images_that_are_all_refused_are_still_listed(tmp_path):
    Image.new("L", (64, 64)).save(tmp_path / "blank.png")
    (tmp_path / "empty.dcm").touch()
    assert "2 case(s) were not answered" in predict("chest_report", tmp_path, "--output_dir", tmp_path / "out")
    assert len(pd.read_csv(tmp_path / "out/failed.csv")) == 2
    assert pd.read_csv(tmp_path / "out/predictions.csv").empty


@pytest.mark.parametrize(
    ("inputs", "message"),
    [(["gone"], "does not exist"), (["."], "There is no image"), (["a.csv", KNEE], "must be the only input")],
)
def test_unusable_inputs_get_one_message_and_leave_no_folder(tmp_path, inputs, message):
    assert message in predict("knee_oa", *(tmp_path / name for name in inputs), "--output_dir", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_series_is_one_volume_and_each_image_is_found_once(tmp_path):
    values = np.ones((4, 4, 3), np.float32)
    series = write_series(tmp_path / "scans/pet", values)
    nifti = write_nifti(tmp_path / "scans/a.nii.gz", values, np.eye(4))
    (tmp_path / "scans/loop").symlink_to(tmp_path / "scans")
    assert find_images([tmp_path, nifti], volumes=True).images == [nifti, series]
    assert len(find_images([tmp_path]).images) == 4
