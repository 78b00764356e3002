import os
from pathlib import Path

import numpy as np
import pytest
from monai.transforms import Compose, Lambda
from PIL import Image

from monai_climat.data.images.cache import ImageCache
from monai_climat.transforms import PrepareImage


@pytest.fixture
def case(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(16, 16), dtype=np.uint8)).save(tmp_path / "a.bmp")
    return {"image": str(tmp_path / "a.bmp"), "side": "R"}


def cached(case, transform):
    images = ImageCache(Path(case["image"]).parent / "cache", transform).prepare([case])
    return images.read([0])[0], Path(images.files[0])


def test_an_image_is_decoded_once(case):
    array, file = cached(case, PrepareImage(16))
    written = file.stat().st_ino
    assert array.dtype == np.uint8 and np.array_equal(array, PrepareImage(16)(case))
    assert cached(case, PrepareImage(16))[1].stat().st_ino == written


def test_a_changed_image_is_noticed_even_with_its_old_size_and_time(case):
    before, stat = cached(case, PrepareImage(16))[0], os.stat(case["image"])
    Image.fromarray(before[0, ::-1]).save(case["image"])
    os.utime(case["image"], ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert np.array_equal(cached(case, PrepareImage(16))[0], before[:, ::-1])


def test_a_changed_transform_or_side_never_gets_a_stale_entry(case):
    def then(function):
        return Compose([PrepareImage(16), Lambda(function, track_meta=False)])

    mirror = PrepareImage(16, mirror_right=True)
    transforms = [PrepareImage(16), PrepareImage(8), mirror, then(lambda x: x // 2), then(lambda x: x // 3)]
    for transform in [*transforms, *(then(lambda x, by=by: x // by) for by in (4, 5))]:
        assert np.array_equal(cached(case, transform)[0], transform(case))
    assert np.array_equal(cached(case | {"side": "L"}, mirror)[0], PrepareImage(16)(case))


@pytest.mark.parametrize("kept", [0, 50, 200])
def test_an_entry_that_was_cut_short_is_made_again(case, kept):
    array, file = cached(case, PrepareImage(16))
    file.write_bytes(file.read_bytes()[:kept])
    assert np.array_equal(cached(case, PrepareImage(16))[0], array)


def test_unreadable_images_are_listed_and_the_rest_kept(case, tmp_path):
    cases = [case | {"image": str(tmp_path / "gone.png")}, case | {"image": ""}, case]
    images = ImageCache(tmp_path / "cache", PrepareImage(16)).prepare(cases)
    assert list(images.errors) == [0] and "gone.png" in images.errors[0]
    assert images.present.tolist() == [False, False, True]
