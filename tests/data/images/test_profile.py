import numpy as np
import pytest
from scipy import ndimage

from monai_climat.apps.demos.brains import draw_brain
from monai_climat.apps.demos.knees import draw_knee
from monai_climat.data.images.profile import ImageProfile

RNG = np.random.default_rng(0)
KNEES = np.array([draw_knee(index % 5, "LR"[index % 2], RNG, size=64)[None] for index in range(70)])
BRAINS = np.array([draw_brain(index % 3, RNG)[None] for index in range(30)])
NOISE = RNG.random((60, 1, 64, 64))


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "profile.npz"
    np.savez(path, **ImageProfile.fit((KNEES[:20] * 255).astype(np.uint8)).to_arrays())
    return ImageProfile.from_arrays(np.load(path, allow_pickle=False))


def test_the_cohort_s_other_images_pass_at_any_exposure(profile):
    assert not any(map(profile.unlike, [*KNEES[20:], 0.3 + 0.4 * KNEES[0] ** 2, 1 - KNEES[0]]))


def test_other_kinds_of_image_are_unlike(profile):
    coloured = KNEES[0] * np.array([1, 0.5, 0.1])[:, None, None]
    others = [NOISE[0], KNEES[0] * 0, KNEES[0] * 0 + 0.7, KNEES[0].swapaxes(1, 2), coloured, BRAINS[0]]
    assert [profile.unlike(image) for image in others] == [True] * 6


def test_volumes():
    profile = ImageProfile.fit(BRAINS[:20])
    assert not any(map(profile.unlike, BRAINS[20:]))
    assert profile.unlike(RNG.random((1, 32, 32, 32))) and profile.unlike(np.zeros((1, 32, 32, 32)))


def test_a_grey_image_is_unlike_a_colour_cohort():
    profile = ImageProfile.fit(KNEES[:20] * np.array([1, 0.5, 0.1])[:, None, None])
    assert profile.unlike(KNEES[21].repeat(3, axis=0))


@pytest.mark.parametrize("cohort", [NOISE[:20], KNEES[:3], []], ids=["nothing in common", "too few", "none"])
def test_a_cohort_that_shows_no_pattern_refuses_only_blanks(cohort):
    profile = ImageProfile.fit(cohort)
    assert not any(map(profile.unlike, NOISE[20:]))
    assert profile.unlike(NOISE[0] * 0)


def test_it_keeps_far_less_than_an_edge_map_for_each_image(profile):
    assert sum(array.size for array in profile.to_arrays().values()) < 7 * 256


def test_it_holds_nothing_of_one_person_alone():
    odd = KNEES[0].swapaxes(1, 2)
    without = ImageProfile.fit(KNEES[:30])
    profile = ImageProfile.fit([*KNEES[:30], odd])
    own_part = profile.mean - without.mean
    assert np.abs(profile.axes @ own_part).max() < 0.7 * np.linalg.norm(own_part)
    assert not ImageProfile.fit(KNEES[:30], people=["a", "b", "c"] * 10).mean.size


def test_a_band_from_another_scanner_passes_but_a_smooth_lookalike_does_not():
    bands = KNEES[:, :, 20:44].repeat(2, axis=2).repeat(2, axis=3)
    bands = (bands + RNG.normal(0, 0.04, bands.shape)).clip(0.01, 1)
    profile = ImageProfile.fit(bands[:40])
    assert not any(profile.unlike(ndimage.gaussian_filter(band, (0, 1, 1))) for band in bands[40:])

    # A format 1 profile has no texture, and judges by the layout alone.
    layout_only = ImageProfile.from_arrays({k: v for k, v in profile.to_arrays().items() if "texture" not in k})
    lookalikes = [ndimage.gaussian_filter(band, (0, 11, 11)) for band in bands[40:]]
    assert sum(map(layout_only.unlike, lookalikes)) < 5
    assert sum(map(profile.unlike, lookalikes)) > 25
