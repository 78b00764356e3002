import numpy as np
import pytest
from monai.transforms import Compose

from monai_climat.apps.demos.knees import draw_knee
from monai_climat.data.images.radiograph import resize
from monai_climat.errors import UserError
from monai_climat.transforms import CutJointd, NormalizeLocalContrastd
from tests.data.image_writers import draw_film

CUT = CutJointd("image", (32, 96))
STEPS = Compose([CUT, NormalizeLocalContrastd("image")])
KNEE = draw_knee(1, "L", np.random.default_rng(0), size=200).astype(np.float32)


def band(pixels, side="", transform=STEPS):
    return transform({"image": pixels[None], "side": side})["image"].numpy()[0]


def centre_of_band(pixels, side=""):
    """The (x, y) on the original image of the middle of what was cut."""
    data = STEPS({"image": pixels[None], "side": side})
    data["image"][:] = 1
    rows, columns = np.nonzero(STEPS.inverse(data)["image"].numpy()[0])
    return columns.mean(), rows.mean()


@pytest.mark.parametrize(
    "change",
    [
        lambda knee: knee[50:150],
        lambda knee: knee[:, 25:175],
        lambda knee: resize(knee, 470, 470),
        lambda knee: np.pad(knee, ((300, 100), (20, 330))),
        lambda knee: 0.4 + 0.2 * knee * np.linspace(0.8, 1.2, 200, dtype=np.float32),
        lambda knee: 1 - knee,
    ],
    ids=["strip", "tight", "large", "to one side of a film", "faint and unevenly lit", "negative"],
)
def test_one_knee_gives_the_same_band_however_it_is_framed_or_exposed(change):
    expected = band(KNEE)[:, 8:-8]
    found = band(change(KNEE))[:, 8:-8]
    assert np.corrcoef(expected.ravel(), found.ravel())[0, 1] > 0.85
    assert found.std() == pytest.approx(expected.std(), rel=0.1)


def test_each_side_is_cut_from_a_film_of_both_and_maps_back_to_its_place():
    film = draw_film({(70, 120): ("R", 0), (220, 140): ("L", 3)})
    assert centre_of_band(film, "R") == pytest.approx((70, 118), abs=5)
    assert centre_of_band(film, "L") == pytest.approx((220, 138), abs=5)
    with pytest.raises(UserError, match="both knees"):
        band(film, transform=CUT)


def test_the_other_knee_never_stands_in_for_one_whose_joint_is_not_found():
    film = draw_film({(70, 120): ("R", 1)})
    film[:, 200:260] = 0.9  # a leg without a joint
    assert centre_of_band(film, "R") == pytest.approx((70, 118), abs=5)
    with pytest.raises(UserError, match="no knee joint was found on side L"):
        band(film, "L", CUT)


@pytest.mark.parametrize("shape", [(200, 200), (1, 900), (900, 2), (20, 20)])
def test_an_image_without_a_joint_is_refused(shape):
    with pytest.raises(UserError, match="no knee joint"):
        band(np.linspace(0, 1, shape[0] * shape[1], dtype=np.float32).reshape(shape), transform=CUT)


def test_local_contrast_is_a_z_score_in_which_padding_plays_no_part():
    stripes = np.tile(np.float32([0.3, 0.5]), (40, 50))
    stripes[:, :20] = 0
    result = band(stripes, transform=NormalizeLocalContrastd("image"))
    assert not result[:, :20].any()
    np.testing.assert_allclose(result[:, 20:], np.tile([0.5 - 1 / 6, 0.5 + 1 / 6], (40, 40)), atol=0.02)


def test_a_joint_that_is_too_small_for_the_band_is_refused():
    film = draw_film({(70, 120): ("R", 0), (220, 140): ("L", 3)})
    assert band(film, "R", CutJointd("image", (112, 384))).shape == (112, 384)
    with pytest.raises(UserError, match=r"a tibia of \d\d pixels, and 107 are needed"):
        band(film, "R", CutJointd("image", (224, 768)))
