"""Lookup tables, windows, padding and markers: the anatomy must keep the whole range of greys."""

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.pixels import apply_windowing

from monai_climat.data.images.radiograph import read_radiograph
from tests.data.image_writers import dataset, write_dicom

FILM = np.random.default_rng(0).permutation(4096).reshape(64, 64).astype(np.uint16)
WINDOW = {"WindowCenter": 2048, "WindowWidth": 4096}


def read(path, values, photometric="MONOCHROME2", **elements):
    return read_radiograph(write_dicom(path / "a", values, photometric, **elements)).pixels[0]


def table(descriptor, data):
    item = dataset(LUTDescriptor=descriptor)
    item.add_new("LUTData", "OW" if isinstance(data, bytes) else "US", data)
    return [item]


@pytest.mark.parametrize(
    "store", [lambda lut: lut.tobytes(), lambda lut: lut.astype("<u2").tobytes(), np.ndarray.tolist]
)
@pytest.mark.parametrize("keyword", ["VOILUTSequence", "ModalityLUTSequence"])
def test_a_table_of_8_bit_entries_takes_12_bit_values(tmp_path, store, keyword):
    lut = np.rint(np.linspace(0, 1, 4096) ** 0.7 * 255).astype(np.uint8)
    pixels = read(tmp_path, FILM, **{keyword: table([4096, 0, 8], store(lut))})
    np.testing.assert_allclose(pixels, (FILM / 4095) ** 0.7, atol=0.002)


@pytest.mark.parametrize(
    "elements",
    [
        WINDOW | {"VOILUTFunction": ""},
        WINDOW | {"VOILUTSequence": [dataset()]},
        WINDOW | {"ModalityLUTSequence": []},
        WINDOW | {"RescaleSlope": None, "RescaleIntercept": None},
        {"WindowCenter": None, "WindowWidth": 100},
        {"ModalityLUTSequence": table([4096, 0, 12], np.arange(4096, dtype="<u2").tobytes())},
        {"RescaleSlope": "0.0002442", "WindowCenter": 0.5, "WindowWidth": 1, "VOILUTFunction": "LINEAR_EXACT"},
        {"WindowCenter": 30_000, "WindowWidth": 3000},
        {"WindowCenter": -600, "WindowWidth": 1300},
        {"WindowCenter": 5000, "WindowWidth": 2000},
        {"VOILUTSequence": table([256, 8000, 16], list(range(256)))},
    ],
)
def test_empty_tags_and_windows_that_miss_the_image_count_as_absent(tmp_path, elements):
    np.testing.assert_allclose(read(tmp_path, FILM, **elements), FILM / 4095, atol=1e-5)


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_a_window_gives_what_pydicom_gives(tmp_path, function):
    pixels = read(tmp_path, FILM, WindowCenter=1500, WindowWidth=900, VOILUTFunction=function)
    expected = apply_windowing(FILM, pydicom.dcmread(tmp_path / "a"))
    np.testing.assert_allclose(pixels, (expected - expected.min()) / np.ptp(expected), atol=1e-5)


@pytest.mark.parametrize(
    ("value", "dtype", "photometric", "elements"),
    [
        (65535, np.uint16, "MONOCHROME2", {"PixelPaddingValue": 65535}),
        (65535, np.uint16, "MONOCHROME2", WINDOW | {"PixelPaddingValue": 65535}),
        (5000, np.uint16, "MONOCHROME2", {"PixelPaddingValue": 4500, "PixelPaddingRangeLimit": 6000}),
        (-2000, np.int16, "MONOCHROME2", {"PixelPaddingValue": -2000}),
        (-2000, np.int16, "MONOCHROME1", {"PixelPaddingValue": -2000}),
        (-32768, np.int16, "MONOCHROME2", {}),
    ],
)
def test_padding_is_black_and_takes_none_of_the_range(tmp_path, value, dtype, photometric, elements):
    stored = 4095 - FILM if photometric == "MONOCHROME1" else FILM
    pixels = read(tmp_path, np.pad(stored.astype(dtype), 20, constant_values=value), photometric, **elements)
    np.testing.assert_allclose(pixels, np.pad(FILM / 4095, 20), atol=1e-5)


@pytest.mark.parametrize("marker", [[65535] * 30, [8191] * 300, [65535], [65535] * 63 + [40_000, 20_000]])
def test_a_burnt_in_marker_takes_none_of_the_range(tmp_path, marker):
    strip = np.zeros((5, 64), np.uint16)
    strip.flat[: len(marker)] = marker
    Image.fromarray(np.vstack([FILM, strip])).save(tmp_path / "a.png")
    expected = np.vstack([FILM / 4095, strip > 0])
    np.testing.assert_allclose(read_radiograph(tmp_path / "a.png").pixels[0], expected, atol=1e-5)
    np.testing.assert_allclose(read(tmp_path, np.vstack([FILM, strip])), expected, atol=1e-5)


@pytest.mark.parametrize(
    "values",
    [
        np.where(FILM < 4060, FILM, (FILM - 4000) * 200),
        np.where(FILM < 4000, 0, FILM),
        np.where(FILM < 4000, 100, 60_000),
    ],
    ids=["a hot spot", "a small bright object", "two levels"],
)
def test_other_images_keep_their_whole_range(tmp_path, values):
    expected = (values - values.min()) / np.ptp(values)
    np.testing.assert_allclose(read(tmp_path, values.astype(np.uint16)), expected, atol=1e-5)
