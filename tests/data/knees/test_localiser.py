import numpy as np
import pytest
from PIL import Image

from monai_climat.apps.demos.knees import draw_knee
from monai_climat.data.images.radiograph import Radiograph, resize
from monai_climat.data.knees.localiser import fit_knee_span, is_bilateral, knees_on, locate_knees, measure_framing
from monai_climat.data.knees.regions import write_knee
from monai_climat.errors import UserError
from tests.data.image_writers import draw_film

BOTH = {(70, 120): ("R", 0), (220, 140): ("L", 4)}
RIBS = np.sin(np.arange(330)[:, None] / 3 + 6 * np.cos(np.arange(300) / 25), dtype=np.float32) / 2 + 0.5


def centres(knees):
    return np.array([(knees[side].x, knees[side].y) for side in "RL"])


@pytest.mark.parametrize("change", [lambda a: a, lambda a: 0.5 + 0.2 * a**2, lambda a: a[:170]])
def test_both_joints_are_found_whatever_the_exposure_or_height(change):
    knees = locate_knees(Radiograph(change(draw_film(BOTH))[None]))
    np.testing.assert_allclose(centres(knees), list(BOTH), atol=5)
    assert knees["L"].width == pytest.approx(100, rel=0.15)


def test_the_region_is_140_mm_even_with_oblong_pixels():
    knees = locate_knees(Radiograph(resize(draw_film(BOTH), 660, 300)[None], (0.625, 1.25)))
    np.testing.assert_allclose(centres(knees) / [1, 2], list(BOTH), atol=5)
    assert knees["R"].width == 112


def test_the_plateau_s_slope_is_measured():
    upright = draw_film({(80, 160): ("L", 1)}, (330, 160))
    turned = np.asarray(Image.fromarray(upright).rotate(-7, Image.Resampling.BICUBIC))
    before, after = (locate_knees(Radiograph(film[None]), "L")["L"].angle for film in (upright, turned))
    assert after - before == pytest.approx(7, abs=2.5)


@pytest.mark.parametrize(
    "pixels",
    [
        np.zeros((200, 300), np.float32),
        np.ones((1, 900), np.float32),
        np.ones((900, 2), np.float32),
        np.random.default_rng(0).random((330, 300), np.float32),
        RIBS,
        draw_film({(70, 120): ("R", 1)}),
        draw_film({(150, 70): ("R", 1), (150, 250): ("L", 1)}),
        draw_film({(50, 120): ("R", 1), (150, 120): ("R", 1), (250, 120): ("L", 1)}),
    ],
    ids=["blank", "one row", "two columns", "noise", "ribs", "one knee", "one above the other", "three knees"],
)
def test_a_film_without_exactly_two_knees_is_refused(pixels):
    with pytest.raises(UserError, match="cannot find two knee joints"):
        locate_knees(Radiograph(pixels[None]))


def test_films_and_cut_knees_are_told_apart(tmp_path):
    cut = draw_knee(2, "L", np.random.default_rng(0), size=400)
    assert knees_on(Radiograph(cut[None]), "L") == {}
    assert knees_on(Radiograph(cut[None, 80:320]), "L") == {}
    single = knees_on(Radiograph(draw_film({(80, 220): ("R", 1)}, (330, 160))[None]), "R")
    assert (single["R"].x, single["R"].y) == pytest.approx((80, 220), abs=5)
    write_knee(tmp_path / "cut.png", cut)
    write_knee(tmp_path / "square.png", draw_film(BOTH, (340, 340)))
    assert is_bilateral(tmp_path / "square.png") and not is_bilateral(tmp_path / "cut.png")


def test_a_knee_to_one_side_is_not_taken_for_the_knee_that_was_asked_for():
    with pytest.raises(UserError, match="cannot find"):
        knees_on(Radiograph(draw_film({(70, 120): ("R", 1)}, (340, 340))[None]), "L")


def test_the_span_of_a_tighter_cohort_is_measured():
    rng = np.random.default_rng(0)
    knees = np.array([draw_knee(grade, "L", rng, size=120)[None] for grade in (1, 2, 3)])
    assert fit_knee_span(knees) is None
    assert measure_framing(knees) == (None, True)
    assert fit_knee_span(knees[..., 20:100, 20:100]) == pytest.approx(80 / 66, rel=0.12)
