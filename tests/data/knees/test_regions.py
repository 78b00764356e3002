import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_climat.data.images.radiograph import Radiograph, read_radiograph
from monai_climat.data.knees.regions import Knee, cut_knee, knee_from_box, knee_from_points, read_points, write_knee
from monai_climat.errors import UserError

FILM = Radiograph(np.zeros((1, 400, 600), np.float32), (1.0, 0.5))
# The plateau runs from (160, 96) to (240, 104) mm, through point 55 at (200, 100).
LINES = ["version: 1", "n_points: 74", "{", *(f"{200 + 5 * (i - 55)} {100 + (i - 55) / 2}" for i in range(74)), "}"]
SLOPE = np.degrees(np.arctan(0.1))


def points_file(folder, lines=LINES, end="\n"):
    (folder / "001.pts").write_bytes(end.join(lines).encode())
    return folder / "001.pts"


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(("side", "x", "angle"), [("L", 400, SLOPE), ("R", 200, -SLOPE)])
def test_points_are_in_millimetres_and_mirrored_for_the_right_knee(tmp_path, side, x, angle, end):
    knee = knee_from_points(points_file(tmp_path, end=end), FILM, side)
    assert (knee.x, knee.y, knee.width, knee.angle) == pytest.approx((x, 100, 280, angle))


@pytest.mark.parametrize(
    ("lines", "film", "message"),
    [
        (LINES[:-1], FILM, "cut short"),
        ([*LINES[:20], "}"], FILM, "17 points"),
        ([*LINES[:4], "1,5 nan", *LINES[5:]], FILM, "line 5: '1,5 nan'"),
        (LINES, Radiograph(FILM.pixels), "no pixel spacing"),
        (LINES, Radiograph(FILM.pixels, (0.1, 0.1)), "outside the film"),
    ],
)
def test_unusable_points_are_refused(tmp_path, lines, film, message):
    with pytest.raises(UserError, match=message):
        knee_from_points(points_file(tmp_path, lines), film, "L")


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    edits=st.dictionaries(
        st.sampled_from([0, 2, 3, 50, 58, 66, 77]),
        st.text(max_size=12) | st.builds("{} {}".format, st.floats(), st.floats(0, 400)),
        max_size=3,
    ),
    junk=st.binary(max_size=20),
)
def test_a_damaged_point_file_is_read_or_refused(tmp_path_factory, edits, junk):
    path = tmp_path_factory.getbasetemp() / "fuzzed.pts"
    path.write_bytes(junk + "\n".join(edits.get(index, line) for index, line in enumerate(LINES)).encode())
    with contextlib.suppress(UserError):
        assert np.isfinite(read_points(path)).all()
        assert np.isfinite(cut_knee(FILM, knee_from_points(path, FILM, "R"), 8)).all()


def test_a_box_gives_the_centre_and_without_spacing_the_size():
    assert knee_from_box(FILM, (100, 50, 200, 130)) == Knee(150, 90, 280)
    assert knee_from_box(Radiograph(FILM.pixels), (100, 50, 200, 130)) == Knee(150, 90, 100)
    for box in [(0.1, 0.1, 0.4, 0.4), (200, 50, 100, 130), (700, 0, 800, 50), (np.nan, 0, 9, 9), (0, 0, 9, np.inf)]:
        with pytest.raises(UserError, match="The box"):
            knee_from_box(FILM, box)


def test_the_cut_is_140_mm_level_and_clipped_to_its_percentiles():
    y_mm, x_mm = (np.indices((400, 600)) + 0.5) * np.reshape(FILM.spacing, (2, 1, 1))
    below_plateau = ((y_mm - 200) - 0.1 * (x_mm - 150)) / np.hypot(1, 0.1)
    film = Radiograph(np.abs(below_plateau - 70, dtype=np.float32)[None] / 300, FILM.spacing)
    cut = cut_knee(film, Knee(300, 200, 280, SLOPE), 100)
    expected = ((np.arange(99.5, 0, -1) - 5) / 94).clip(0, 1)
    np.testing.assert_allclose(cut, np.tile(expected[:, None], 100), atol=0.012)


def test_beyond_the_film_is_black_and_does_not_set_the_contrast(tmp_path):
    film = Radiograph(np.tile(np.linspace(0.6, 0.7, 100, dtype=np.float32), (1, 40, 1)))
    cut = cut_knee(film, Knee(50, 20, 100), 100)
    assert not cut[:29].any() and not cut[71:].any()
    assert cut[50, [2, 52, 99]] == pytest.approx([0, 0.5, 1], abs=0.02)
    write_knee(tmp_path / "a.png", cut)
    np.testing.assert_allclose(read_radiograph(tmp_path / "a.png").pixels[0], cut, atol=0.002)
