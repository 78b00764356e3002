import itertools

import numpy as np
import pytest
import torch
from scipy import ndimage

from monai_climat.errors import UserError
from monai_climat.transforms import RandBatchAugment, RandBatchAugmentd

EVERYTHING = {"rotate": 10, "zoom": 0.1, "shift": 0.1, "flip": True, "gamma": (0.5, 1.5), "contrast": 0.2, "noise": 0.1}
EVERYTHING |= {"stretch": 0.1, "blur": 1}


def batch(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def ramps(dims, side):
    """64 images whose channels hold their own coordinates, so that the output shows the mapping."""
    return torch.tensor(np.indices((side,) * dims) / side, dtype=torch.float32).expand(64, *[-1] * (dims + 1))


@pytest.mark.parametrize("shape", [(3, 2, 9, 12), (3, 2, 7, 9, 12)])
def test_it_is_repeatable_in_range_and_leaves_its_input_alone(shape):
    images = batch(*shape)
    torch.testing.assert_close(RandBatchAugment()(images), images)
    RandBatchAugment(gamma=(2, 3))(images)
    augment = RandBatchAugment(**EVERYTHING)
    first, second = augment.set_random_state(1)(images), augment(images)
    assert torch.equal(first, augment.set_random_state(1)(images)) and not torch.equal(first, second)
    assert first.shape == shape and first.min() >= 0 and first.max() <= 1 and first.stride(1) == 1
    assert torch.equal(images, batch(*shape))


@pytest.mark.parametrize("dims", [2, 3])
def test_crops_are_whole_pixels_and_reach_every_corner(dims):
    images = batch(1, 2, *[6] * dims)
    corners = list(itertools.product(range(2), repeat=dims))
    crops = torch.stack([images[(0, ..., *(slice(at, at + 5) for at in corner))] for corner in corners])
    augmented = RandBatchAugment(5).set_random_state(0)(images.expand(64, *images.shape[1:]))
    errors, chosen = (augmented[:, None] - crops).abs().flatten(2).amax(2).min(1)
    assert errors.max() < 1e-5 and len(chosen.unique()) == len(corners)


@pytest.mark.parametrize(("shape", "axis"), [((40, 1, 4, 5), -1), ((40, 1, 3, 4, 5), 2)])
def test_flipping_is_left_to_right_for_about_half(shape, axis):
    images = batch(*shape)
    augmented = RandBatchAugment(flip=True).set_random_state(0)(images)
    same, flipped = ((augmented - other).abs().flatten(1).amax(1) < 1e-5 for other in (images, images.flip(axis)))
    assert (same ^ flipped).all() and 10 < flipped.sum() < 30


@pytest.mark.parametrize("dims", [2, 3])
def test_rotation_and_zoom_stay_in_range_and_do_not_shear(dims):
    moved = RandBatchAugment(rotate=20, zoom=0.2).set_random_state(0)(ramps(dims, 9)) * 9
    middle = moved[(..., *[4] * dims)]
    steps = torch.stack([moved[(..., *(4 + row))] - middle for row in np.eye(dims, dtype=int)], dim=2)
    scale = steps[:, :, 0].norm(dim=1)
    torch.testing.assert_close(steps @ steps.mT, torch.eye(dims) * scale[:, None, None] ** 2, atol=1e-4, rtol=0)
    torch.testing.assert_close(middle, torch.full_like(middle, 4))
    assert 17 < torch.atan2(steps[:, -1, -2], steps[:, -1, -1]).rad2deg().abs().max() <= 20.01
    assert 0.17 < (1 / scale - 1).abs().max() <= 0.201


def test_gamma_contrast_and_noise_follow_the_formula():
    grey = torch.full((50, 1, 30, 30), 0.25)
    torch.testing.assert_close(RandBatchAugment(gamma=(0.5, 0.5))(grey), grey * 2)
    factors = (RandBatchAugment(contrast=0.4).set_random_state(0)(grey)[:, 0, 0, 0] - 0.5) / -0.25
    assert 0.6 <= factors.min() < 0.7 and 1.3 < factors.max() <= 1.4
    deviations = RandBatchAugment(noise=0.05).set_random_state(0)(grey).flatten(1).std(1)
    assert deviations.min() < 0.01 and 0.04 < deviations.max() < 0.055


def test_every_key_gets_the_same_draw():
    images = batch(2, 1, 8, 8)
    out = RandBatchAugmentd(["a", "b"], 6, **EVERYTHING).set_random_state(0)({"a": images, "b": images, "c": 1})
    assert torch.equal(out["a"], out["b"]) and out["a"].shape == (2, 1, 6, 6) and out["c"] == 1


def test_one_image_or_bytes_are_refused():
    for wrong in (batch(1, 8, 8), torch.zeros(1, 1, 8, 8, dtype=torch.uint8)):
        with pytest.raises(UserError, match="float batch"):
            RandBatchAugment()(wrong)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("shape", [(2, 1, 8, 8), (2, 1, 8, 8, 8)])
def test_on_a_gpu_it_never_waits_for_the_device(shape):
    images = batch(*shape).cuda()
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert RandBatchAugment(6, **EVERYTHING)(images).is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_share_of_the_images_become_their_negatives():
    images = batch(400, 1, 4, 4)
    augmented = RandBatchAugment(invert=0.25).set_random_state(0)(images)
    same, negative = (torch.isclose(augmented, wanted).flatten(1).all(1) for wanted in (images, 1 - images))
    assert (same ^ negative).all() and 70 < negative.sum() < 130
    with pytest.raises(UserError, match="invert is 5"):
        RandBatchAugment(invert=5)


def test_a_stretch_changes_the_height_alone():
    moved = RandBatchAugment(stretch=0.3).set_random_state(0)(ramps(2, 9)) * 9
    rows_a_step = moved[:, 0, 5, 4] - moved[:, 0, 4, 4]
    assert 0.25 < (1 / rows_a_step - 1).abs().max() <= 0.301
    torch.testing.assert_close(moved[:, 1, 4], torch.arange(9.0).expand(64, 9), atol=1e-5, rtol=0)


def test_reflection_leaves_no_black_edge_that_would_give_a_stretch_away():
    grey = torch.full((20, 1, 16, 16), 0.5)
    assert RandBatchAugment(stretch=0.3).set_random_state(0)(grey).min() == 0
    torch.testing.assert_close(RandBatchAugment(stretch=0.3, padding_mode="reflection")(grey), grey)


@pytest.mark.parametrize("shape", [(40, 2, 21, 21), (40, 2, 3, 21, 21)])
def test_about_half_are_blurred_as_scipy_would(shape):
    points = torch.zeros(shape)
    points[..., 10, 10] = 1
    blurred = RandBatchAugment(blur=2).set_random_state(0)(points).numpy()
    sigmas = []
    for point, image in zip(points.numpy(), blurred, strict=True):
        ratio = image[..., 10, 11].mean() / image[..., 10, 10].mean()
        sigmas.append(np.sqrt(-0.5 / np.log(ratio)) if ratio > 1e-20 else 0)
        expected = ndimage.gaussian_filter(point, sigmas[-1], radius=6, axes=(-2, -1))
        np.testing.assert_allclose(image, expected, atol=1e-5)
    assert 10 < sigmas.count(0) < 30 and 1.7 < max(sigmas) <= 2
