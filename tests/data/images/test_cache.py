import importlib
import os
from pathlib import Path

import numpy as np
import pytest
from monai.transforms import Compose, Lambdad, LoadImaged, RandFlipd, ScaleIntensityd
from PIL import Image

from monai_climat.data.images.cache import ImageCache
from monai_climat.errors import UserError
from monai_climat.transforms import LoadRadiographd, LoadVolumed, MirrorRightd
from tests.data.image_writers import write_nifti

PIXELS = np.random.default_rng(0).permutation(256).reshape(1, 16, 16).astype(np.uint8)
LOAD = LoadRadiographd("image")
STOCK_LOAD = LoadImaged("image", ensure_channel_first=True)


@pytest.fixture
def case(tmp_path):
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.bmp")
    return {"image": str(tmp_path / "a.bmp"), "side": "R"}


def prepare(cases, transform, recipe="recipe"):
    return ImageCache(Path(cases[-1]["image"]).parent / "cache", transform, recipe=recipe).prepare(cases)


def cached(case, transform, recipe="recipe"):
    images = prepare([case], transform, recipe)
    return images.read([0])[0], Path(images.files[0])


def test_an_image_is_decoded_once(case):
    array, file = cached(case, LOAD)
    written = file.stat().st_ino
    assert array.dtype == np.uint8 and np.array_equal(array, PIXELS)
    assert cached(case, LoadRadiographd("image"))[1].stat().st_ino == written


def test_a_volume_is_kept_in_half_precision(tmp_path):
    case = {"image": str(write_nifti(tmp_path / "a.nii", PIXELS.reshape(4, 8, 8), np.eye(4)))}
    load = LoadVolumed("image", size=6)
    array = cached(case, load)[0]
    assert array.dtype == np.float16
    np.testing.assert_allclose(array, load(case)["image"], atol=1e-3)


def test_a_changed_image_is_noticed_even_with_its_old_size_and_time(case):
    cached(case, LOAD)
    stat = os.stat(case["image"])
    Image.fromarray(PIXELS[0, ::-1]).save(case["image"])
    os.utime(case["image"], ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert np.array_equal(cached(case, LOAD)[0], PIXELS[:, ::-1])


def test_a_changed_recipe_or_side_never_gets_a_stale_entry(case):
    for factor in (0, 1):
        transform = Compose([LOAD, Lambdad("image", lambda image, factor=factor: image * factor)])
        assert np.array_equal(cached(case, transform, f"times {factor}")[0], PIXELS * factor)
    mirror = Compose([LOAD, MirrorRightd("image")])
    assert np.array_equal(cached(case, mirror)[0], PIXELS[..., ::-1])
    assert np.array_equal(cached(case | {"side": "L"}, mirror)[0], PIXELS)


def test_editing_the_file_of_a_user_s_transform_renews_its_entries(case, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for body, expected in (("image", PIXELS), ("1 - image", 255 - PIXELS)):
        (tmp_path / "own_step.py").write_text(f"def step(image):\n    return {body}\n")
        module = importlib.reload(importlib.import_module("own_step"))
        assert np.array_equal(cached(case, Compose([LOAD, Lambdad("image", module.step)]))[0], expected)


@pytest.mark.parametrize("kept", [0, 50, 200])
def test_an_entry_that_was_cut_short_is_made_again(case, kept):
    array, file = cached(case, LOAD)
    file.write_bytes(file.read_bytes()[:kept])
    assert np.array_equal(cached(case, LOAD)[0], array)


@pytest.mark.parametrize("transform", [LOAD, Compose([STOCK_LOAD, ScaleIntensityd("image")])])
def test_an_image_that_fails_costs_only_its_case(case, tmp_path, transform):
    (tmp_path / "cut.bmp").write_bytes((tmp_path / "a.bmp").read_bytes()[:-100])
    Image.fromarray(PIXELS[0, :8]).save(tmp_path / "small.png")
    names = ["gone.png", "cut.bmp", "small.png"]
    cases = [*(case | {"image": str(tmp_path / name)} for name in names), case | {"image": ""}, case, case]
    images = prepare(cases, transform)
    assert list(images.errors) == [0, 1, 2]
    assert all(name in error for name, error in zip(names, images.errors.values(), strict=True))
    assert images.present.tolist() == [False, False, False, False, True, True]
    assert images.shape == (1, 16, 16)


def test_a_preprocessing_that_cannot_be_stored_is_explained(case):
    assert "from 0 to 255, not within 0 to 1" in prepare([case], STOCK_LOAD).errors[0]
    assert "EnsureChannelFirstd" in prepare([case], LoadImaged("image")).errors[0]
    with pytest.raises(UserError, match="holds RandFlipd"):
        prepare([case], Compose([LOAD, RandFlipd("image")]))
