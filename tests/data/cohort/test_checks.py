import shutil

import nibabel
import numpy as np
import pytest
from PIL import Image

from monai_climat import plugins
from monai_climat.apps.check import review
from monai_climat.apps.forecasting.inspection import ColumnChoice
from monai_climat.data.cohort.checks import Problem, raise_problems, run_checks
from monai_climat.data.cohort.visits import read_cohort
from monai_climat.data.images.checks import check_pixels
from monai_climat.errors import UserError
from tests.data.cohorts import save


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["a.png", "b.png", "c.png"]):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (32, 32), dtype=np.uint8)).save(name)


def found(check, *visits):
    cohort = read_cohort([dict(zip(["subject", "side", "time", "image"], visit, strict=True)) for visit in visits])
    return sorted((problem.row, problem.fatal) for problem in check(cohort))


def test_blank_images_and_one_film_for_both_knees_are_fine():
    assert (
        found(run_checks, ("1", "L", 0, "a.png"), ("1", "R", 0, "a.png"), ("2", "L", 0, None), ("3", "L", 0, "")) == []
    )


def test_every_unreadable_image_is_listed(tmp_path):
    (tmp_path / "text.png").write_text("no picture")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:400])
    visits = [(name, "L", 0, name) for name in ("b.png", "absent.png", "text.png", "cut.png")]
    assert found(run_checks, *visits) == [(2, True), (3, True)]
    assert found(check_pixels, *visits) == [(2, True), (3, True), (4, True)]


def test_the_same_image_under_two_people_is_fatal():
    shutil.copy("a.png", "copy")
    Image.open("a.png").save("a.tiff")
    visits = [(str(row), "L", 0, name) for row, name in enumerate(["a.png", "b.png", "./a.png", "copy", "a.tiff"])]
    assert found(run_checks, *visits) == [(3, True), (4, True)]
    assert found(check_pixels, *visits) == [(3, True), (4, True), (5, True)]


def test_the_same_image_at_two_times_is_a_warning():
    assert found(run_checks, ("1", "L", 0, "a.png"), ("1", "L", 1, "a.png")) == [(2, False)]


def test_volumes_are_compared_by_their_voxels_and_do_not_mix_with_pictures():
    for value, name in enumerate(["u.hdr", "v.hdr"]):
        nibabel.AnalyzeImage(np.full((4, 4, 4), value, np.int16), np.eye(4)).to_filename(name)
    assert found(run_checks, *[(name, "", 0, name) for name in ("u.hdr", "v.hdr", "a.png")]) == [(3, True)]


def test_plugins_add_checks_and_a_failing_one_leaves_the_rest(monkeypatch):
    offers = plugins.registry().offers["check"]
    assert {"splits", "images"} <= set(offers)
    monkeypatch.setitem(offers, "broken", ("theirs", lambda cohort: 1 / 0))
    monkeypatch.setitem(offers, "mine", ("theirs", lambda cohort: iter([Problem(cohort.name, 1, message="too old.")])))
    broken, mine = run_checks(read_cohort({"age": 200}))
    assert "'broken'" in broken.message and not broken.fatal and mine.fatal


def test_any_mixture_of_odd_cells_gives_problems_and_no_crash(tmp_path):
    rng = np.random.default_rng(0)
    odd = ["", "0", "1", "1e999", "1e15", '"1,234"', "x", "TKR", "L", "test", "03/04/2020", "9999-12-31", "²", "=1"]
    for _ in range(25):
        columns = ["subject", *rng.choice(["time", "date", "side", "split", "grade", "age", "row"], 4, replace=False)]
        rows = [columns, ["", *"1111"], *rng.choice(odd, (6, 5))]
        problems = review(save(tmp_path, "\n".join(",".join(row) for row in rows)), ColumnChoice([])).problems
        assert (2, "subject") in [(problem.row, problem.column) for problem in problems]


def test_problems_become_one_line_and_warnings_do_not_stop(capsys):
    warning = Problem("a.csv", 2, "age", "1\n2", "odd.", "Look.", fatal=False)
    raise_problems([warning])
    assert capsys.readouterr().err == "Warning: a.csv, row 2, column 'age', value '1\\n2': odd. Look.\n"
    with pytest.raises(UserError) as error:
        raise_problems([Problem("a.csv", row, "kl", "x", "bad.", "Fix it.") for row in (3, 4, 5)])
    assert [problem.row for problem in error.value.problems] == [3, 4, 5]
    assert str(error.value) == "a.csv, row 3, column 'kl', value 'x': bad. Fix it. (2 more like it: row 4, 5.)"
