"""A map must come back onto the part of the original image that the network saw under it."""

import numpy as np
import pytest
from monai.bundle import ConfigParser
from monai.transforms import Compose, Flipd, LoadImaged, Resized, ScaleIntensityd
from PIL import Image
from scipy import ndimage

from monai_climat.transforms import CutKneed, LoadRadiographd, LoadVolumed, PrepareImage, map_to_original
from tests.data.image_writers import draw_film, write_dicom, write_nifti


def save_block(path, shape):
    pixels = np.zeros(shape, np.uint8)
    pixels[20:40, 70:100] = 255
    Image.fromarray(pixels).save(path)
    return pixels > 0


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.mark.parametrize("side", "LR")
@pytest.mark.parametrize("crop", [0, 4])
def test_padding_mirroring_and_cropping_are_undone(tmp_path, side, crop):
    block = save_block(tmp_path / "a.png", (120, 200))
    case = {"image": tmp_path / "a.png", "side": side}
    prepare = PrepareImage(100, mirror_right=True, percentiles=(0, 100))
    steps = ConfigParser({"it": prepare.compose_config}).get_parsed_content("it")
    seen = steps(case)["image"].numpy()[0, crop : 100 - crop, crop : 100 - crop]
    for preprocessing in (prepare, steps):
        assert np.array_equal(map_to_original(preprocessing, case, seen, seen.shape).numpy() > 0.5, block)


def test_a_stack_of_coarse_grids_covers_only_what_the_network_saw(tmp_path):
    save_block(tmp_path / "a.png", (120, 120))
    grids = np.array([[[1, 1], [1, 1]], [[0, 1], [0, 0]]])
    everything, corner = map_to_original(PrepareImage(60), {"image": tmp_path / "a.png"}, grids, (20, 40)).numpy()
    expected = np.zeros((120, 120))
    expected[40:80, 20:100] = 1
    np.testing.assert_array_equal(everything.round(), expected)
    assert (corner[41:48, 82:99] == 1).all() and not corner[72:].any() and not corner[:, :38].any()


@pytest.mark.parametrize("shape", [(120, 200), (120, 120)])
@pytest.mark.parametrize("transposes", [True, False])
def test_stock_transforms_are_undone(tmp_path, shape, transposes):
    block = save_block(tmp_path / "a.png", shape)
    load = LoadImaged("image", "PILReader", ensure_channel_first=True, reverse_indexing=transposes)
    steps = Compose([load, Flipd("image", 0), Resized("image", (60, 40)), ScaleIntensityd("image")])
    case = {"image": str(tmp_path / "a.png")}
    assert overlap(map_to_original(steps, case, steps(case)["image"][0]).numpy() > 0.5, block) > 0.8


def test_a_knee_cut_from_a_tilted_film_is_put_back(tmp_path):
    film = ndimage.rotate(draw_film({(70, 120): ("R", 0), (220, 140): ("L", 1)}), 7, reshape=False, order=1)[::2]
    marked = film.copy()
    marked[72:75, 228:233] = 0
    steps = Compose([LoadRadiographd("image"), CutKneed("image", 96)])
    seen = []
    for name, pixels in (("plain", film), ("marked", marked)):
        path = write_dicom(tmp_path / name, (pixels * 255).astype(np.uint8), ImagerPixelSpacing=[2.8, 1.4])
        case = {"image": path, "side": "L"}
        seen.append(steps(case)["image"].numpy()[0])
    change = map_to_original(steps, case, seen[0] - seen[1]).numpy()
    assert np.argwhere(change > change.max() / 2).mean(axis=0) == pytest.approx((73, 230), abs=0.7)


def test_a_volume_comes_back_on_the_file_s_own_voxels(tmp_path):
    values = np.zeros((30, 40, 20), np.float32)
    values[4:12, 25:35, 3:9] = 1
    affine = np.array([[0, 0, -3, 10], [2, 0, 0, -5], [0, -2, 0, 7], [0, 0, 0, 1]], float)
    case = {"image": write_nifti(tmp_path / "a.nii", values, affine)}
    load = LoadVolumed("image", size=48, spacing=2)
    mask = map_to_original(load, case, load(case)["image"][0])
    np.testing.assert_allclose(mask.affine, affine, atol=1e-9)
    assert overlap(mask.numpy() > 0.5, values > 0) > 0.95
