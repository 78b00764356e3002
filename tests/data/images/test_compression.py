"""Compressed DICOM is read as other decoders read it, and damage is an error that names the file."""

import io
import struct
from contextlib import suppress

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import encaps, uid

from monai_climat.apps.demos.knees import draw_knee
from monai_climat.data.images.compression import decode_frame
from monai_climat.data.images.dicom import stored_pixels
from monai_climat.data.images.radiograph import read_radiograph
from monai_climat.errors import UserError
from tests.data.image_writers import write_dicom

KNEE = draw_knee(2, "L", np.random.default_rng(0), size=96)
GREY = (KNEE * 255).astype(np.uint8)
DEEP = (KNEE * 4095).astype(np.uint16)
STREAMS = {
    uid.JPEGBaseline8Bit: (GREY, imagecodecs.jpeg8_encode(GREY, 95)),
    uid.JPEGExtended12Bit: (DEEP, imagecodecs.jpeg8_encode(DEEP, 95, bitspersample=12)),
    uid.JPEGLosslessSV1: (DEEP, imagecodecs.jpeg8_encode(DEEP, lossless=True, bitspersample=12)),
    uid.JPEGLSLossless: (DEEP, imagecodecs.jpegls_encode(DEEP)),
    uid.JPEG2000Lossless: (DEEP, imagecodecs.jpeg2k_encode(DEEP, codecformat="j2k", bitspersample=12)),
}


def wrap(path, syntax, stream, values=None, photometric="MONOCHROME2"):
    made = pydicom.dcmread(write_dicom(path, STREAMS[syntax][0] if values is None else values, photometric))
    made.file_meta.TransferSyntaxUID = syntax
    made.PixelData = encaps.encapsulate([bytes(stream)])
    made["PixelData"].VR = "OB"
    made.save_as(path)
    return path


def zeroed(stream):
    middle = len(stream) // 2
    return stream[:middle] + bytes(512) + stream[middle + 512 :]


@pytest.mark.parametrize("syntax", STREAMS, ids=lambda syntax: syntax.keyword)
def test_an_intact_stream_is_read_and_one_that_stops_early_is_refused(tmp_path, syntax):
    values, stream = STREAMS[syntax]
    pixels = read_radiograph(wrap(tmp_path / "a", syntax, stream)).pixels[0]
    assert np.abs(pixels - (values - values.min()) / np.ptp(values)).mean() < 0.015
    with pytest.raises(UserError, match="short: the image cannot be read"):
        read_radiograph(wrap(tmp_path / "short", syntax, stream[: len(stream) // 2] + b"\xff\xd9"))


@pytest.mark.parametrize("syntax", [uid.JPEG2000Lossless, uid.JPEGLSLossless])
def test_signed_values_and_several_frames(tmp_path, syntax):
    signed = np.stack([DEEP, DEEP.T]).astype(np.int16) - 2000
    written = pydicom.dcmread(write_dicom(tmp_path / "a", signed, syntax=syntax, bits=12))
    np.testing.assert_array_equal(stored_pixels(written), signed)


def test_colour_jpeg_is_what_pillow_makes_of_it(tmp_path):
    rgb = np.dstack([GREY, GREY.T, 255 - GREY])
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, "JPEG")
    path = wrap(tmp_path / "a", uid.JPEGBaseline8Bit, buffer.getvalue(), rgb, "YBR_FULL")
    np.testing.assert_allclose(stored_pixels(pydicom.dcmread(path)), np.asarray(Image.open(buffer), int), atol=1)


@pytest.mark.parametrize("syntax", list(STREAMS)[:4], ids=lambda syntax: syntax.keyword)
def test_a_zeroed_block_is_refused(tmp_path, syntax):
    with pytest.raises(UserError, match="holed: the image cannot be read"):
        read_radiograph(wrap(tmp_path / "holed", syntax, zeroed(STREAMS[syntax][1])))


def test_a_zeroed_block_in_a_jpeg_file_is_refused_but_a_flat_border_is_not(tmp_path):
    (tmp_path / "holed.jpg").write_bytes(zeroed(STREAMS[uid.JPEGBaseline8Bit][1]))
    with pytest.raises(UserError, match="holed.jpg: .* damaged"):
        read_radiograph(tmp_path / "holed.jpg")
    Image.fromarray(np.pad(GREY, (0, 400))).save(tmp_path / "flat.jpg", optimize=True)
    assert bytes(64) in (tmp_path / "flat.jpg").read_bytes()
    assert read_radiograph(tmp_path / "flat.jpg").pixels.shape == (1, 496, 496)


def test_a_stream_of_another_size_than_the_header_s_is_not_decoded(tmp_path):
    stream = bytearray(STREAMS[uid.JPEG2000Lossless][1])
    struct.pack_into(">I", stream, 12, 2_000_000)
    with pytest.raises(UserError, match=r"the shape \(2000000, 96, 1\)"):
        read_radiograph(wrap(tmp_path / "a", uid.JPEG2000Lossless, stream))


@pytest.mark.parametrize("syntax", STREAMS, ids=lambda syntax: syntax.keyword)
def test_no_damaged_byte_of_a_header_ends_the_process(syntax):
    shapes = []
    for offset in range(130):
        stream = bytearray(STREAMS[syntax][1])
        stream[offset] ^= 0xFF
        with suppress(ValueError, RuntimeError, struct.error):
            shapes.append(decode_frame(bytes(stream), (96, 96, 1), bits=16, signed=False, is_ycbcr=False).shape)
    assert len(shapes) < 130 and set(shapes) <= {(96, 96)}
