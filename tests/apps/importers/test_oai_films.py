import numpy as np
import pytest
from PIL import Image

from tests.apps.importers import made_up_oai
from tests.apps.importers.made_up_oai import CENTRES, film, write_film, write_points
from tests.apps.importers.running import reasons, run_import, values

FIRST_FILM = "0.C.2/9000001/20050101/10000001"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oai")
    made_up_oai.write_films(made_up_oai.write_tables(folder / "download"))
    return run_import("oai", folder / "download", folder / "out")


@pytest.fixture
def download(tmp_path):
    return made_up_oai.write_tables(tmp_path / "download")


def likeness(result, subject, side, time):
    """The correlation of a cut knee with that knee as it was drawn on the film."""
    (path,) = values(result, "image", subject=subject, side=side, time=time)
    with Image.open(result.folder / path) as cut:
        assert cut.size == (700, 700)
        small = np.asarray(cut.resize((100, 100)), float)
    x, y = CENTRES[side]
    return np.corrcoef(small.ravel(), film()[y - 50 : y + 50, x - 50 : x + 50].ravel())[0, 1]


def test_exactly_these_knees_get_an_image(result):
    assert [f"{row['subject']} {row['side']} {row['time']}" for row in result.rows if row["image"]] == [
        *("9000001 L 0.0", "9000001 L 1.0", "9000001 R 0.0", "9000001 R 1.0", "9000001 R 2.0"),
        *("9000002 L 1.0", "9000004 L 0.0"),
    ]
    assert len(result.rows) == 22
    assert values(result, "image", subject="9000004")[0].endswith("download/cut/9000004_00_L.png")
    assert len(list(result.folder.glob("contact_sheets/*.png"))) == 1


@pytest.mark.parametrize("side", "LR")
def test_points_cut_the_knee_unmirrored_and_bone_bright_from_an_inverted_film(result, side):
    assert likeness(result, "9000001", side, "1.0") > 0.99


@pytest.mark.parametrize("knee", ["9000001 L 0.0", "9000001 R 0.0", "9000001 R 2.0", "9000002 L 1.0"])
def test_the_localiser_cuts_bilateral_films_single_knees_and_the_fellow_of_a_replaced_knee(result, knee):
    assert likeness(result, *knee.split()) > 0.8


def test_films_that_are_not_used_are_listed(result):
    assert reasons(result, "10000002") == "not a fixed-flexion knee film: PA Bilateral Hand"
    assert reasons(result, "10000005").count("cannot find two knee joints with confidence") == 2
    assert reasons(result, "10000007") == "no reading of this visit"
    assert "cannot be read as an archive" in reasons(result, "10000008")


def test_a_rerun_cuts_only_what_has_changed(download, tmp_path):
    write_film(tmp_path / "films" / FIRST_FILM, film(), packed=True)
    write_points(tmp_path / "points" / FIRST_FILM, "L")
    boxes, out = tmp_path / "boxes.csv", tmp_path / "out"
    options = ("--images", tmp_path / "films", "--points", tmp_path / "points", "--boxes", boxes)

    def run(box):
        boxes.write_text(f"Subject;Months;Side;x1;y1;x2;y2\n9000001;0;right;{box}\n9000002;0;L;1;1;9;9\n")
        return run_import("oai", download, out, *options), {path: path.stat().st_ino for path in out.rglob("*.png")}

    first, files = run("50;120;110;180")
    assert min(likeness(first, "9000001", side, "0.0") for side in "LR") > 0.99
    assert reasons(first, "9000002 L month 0") == "no film of this visit"
    assert run("50;120;110;180")[1] == files
    moved, later = run("50;140;110;200")
    assert likeness(moved, "9000001", "R", "0.0") < 0.9
    assert sorted(path.name[:10] for path in later.keys() - files.keys())[0] == "9000001_00"
    assert len(later.keys() - files.keys()) == 2  # that knee, and the sheet
    assert len(list(out.glob("contact_sheets/*"))) == 1


def test_without_an_index_the_film_says_what_it_is_and_a_bad_retake_gives_way(download, tmp_path):
    write_film(download / "00m/0.C.2/9000001/20050101", film())  # unpacked in place
    write_film(download / "00m/0.C.2/9000001/20050102/10000002", np.zeros((330, 300)))
    write_film(download / "00m/0.C.2/9000001/20050103/10000003", film()[::-1], description="AP Pelvis")
    (download / "knee.dcm").write_bytes(b"")
    result = run_import("oai", download, tmp_path / "out")
    assert likeness(result, "9000001", "L", "0.0") > 0.8
    assert reasons(result, "10000003") == "not a fixed-flexion knee film: AP Pelvis"
    assert reasons(result, "10000002")
    assert reasons(result, "knee.dcm").startswith("looks like an image")


def test_a_folder_without_images_and_bad_boxes_are_refused(download, tmp_path):
    error = run_import("oai", download, tmp_path / "out", "--images", download / "General_ASCII").error
    assert "Looked for ID/YYYYMMDD/BARCODE.tar.gz" in error
    assert "Enrollees.txt" in error
    (tmp_path / "boxes.csv").write_text("subject,months,side,x1,y1,x2,y2\n9000001,0,both,1,1,9,9\n")
    error = run_import("oai", download, tmp_path / "out", "--boxes", tmp_path / "boxes.csv").error
    assert "row 2, column SIDE: 'both' is not a side" in error
