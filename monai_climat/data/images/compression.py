"""Compressed DICOM pixels, decoded by imagecodecs, which raises on a damaged stream and does not end the process."""

import re
import struct
from typing import NamedTuple

import numpy as np

START_OF_SCAN = 0xDA
START_OF_LOSSY = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)
START_OF_LOSSLESS = (0xC3, 0xCB)
START_OF_JPEG_LS = 0xF7
END_OF_IMAGE = b"\xff\xd9"
JPEG_2000_SIZE = b"\xff\x4f\xff\x51"
END_OF_SCAN = re.compile(rb"\xff+[^\x00\xd0-\xd7\xff]")
RESTART_MARKER = re.compile(rb"\xff([\xd0-\xd7])")
PROBE = bytes(range(0x51, 0x71))  # arbitrary bytes that are no marker
ZEROED_BLOCK = bytes(64)


class JpegHeader(NamedTuple):
    """`process` is the start-of-frame marker, and `scan` the offset of the first coded byte."""

    process: int
    bits: int
    shape: tuple[int, int, int]
    is_jfif: bool
    scan: int


def decode_frame(stream: bytes, shape: tuple[int, int, int], *, bits: int, signed: bool, is_ycbcr: bool) -> np.ndarray:
    """Decode one frame of JPEG, lossless JPEG, JPEG-LS or JPEG 2000, as its stored values or as RGB.

    Args:
        stream: the compressed frame.
        shape: the rows, columns and samples that the DICOM header gives. A stream of another size is not decoded.
        bits: BitsStored.
        signed: whether the header says that the values are signed. It wins over the stream.
        is_ycbcr: whether the header says that the three samples are luminance and chrominance.
    """
    import imagecodecs
    from pydicom.pixels import convert_color_space

    if END_OF_IMAGE not in stream:  # the JPEG-LS decoder would search for it for a long time
        raise EOFError("the compressed pixels are cut short")
    if stream.startswith(b"\xff\xd8"):
        header = read_jpeg_header(stream)
        _require_shape(header.shape, shape)
        values = imagecodecs.jpegls_decode(stream) if header.process == START_OF_JPEG_LS else decode_jpeg(stream)
        is_lossy = header.process in START_OF_LOSSY
        is_ycbcr = is_ycbcr or (is_lossy and header.is_jfif)
        bits = header.bits if is_lossy and not signed else min(bits, header.bits)
    else:
        size = stream.index(JPEG_2000_SIZE) + 8
        right, bottom, left, top, samples, depth = struct.unpack_from(">4I16xHB", stream, size)
        _require_shape((bottom - top, right - left, samples), shape)
        values = imagecodecs.jpeg2k_decode(stream, verbose=0)
        bits = (depth & 0x7F) + 1

    if shape[2] == 1:
        values = values.reshape(shape[:2]).astype(np.int32) & (2**bits - 1)
        return np.where(values >= 2 ** (bits - 1), values - 2**bits, values) if signed else values
    if values.shape != shape:  # JPEG-LS may store one colour after another
        values = np.moveaxis(values, 0, -1)
    return convert_color_space(values, "YBR_FULL", "RGB") if is_ycbcr else values


def read_jpeg_header(stream: bytes) -> JpegHeader:
    """Walk the segments of a JPEG or JPEG-LS stream up to its first scan."""
    frame = None
    is_jfif = False
    offset = 2
    while True:
        offset = stream.index(b"\xff", offset)
        marker, length = struct.unpack_from(">xBH", stream, offset)
        if marker == 0xFF:  # a fill byte
            offset += 1
            continue
        is_jfif = is_jfif or stream.startswith(b"JFIF", offset + 4)
        if frame is None and marker in (*START_OF_LOSSY, *START_OF_LOSSLESS, START_OF_JPEG_LS):
            bits, *shape = struct.unpack_from(">BHHB", stream, offset + 4)
            frame = (marker, bits, tuple(shape))
        offset += 2 + length
        if marker == START_OF_SCAN:
            if frame is None:
                raise ValueError("the JPEG stream gives no size")
            return JpegHeader(*frame, is_jfif, offset)


def decode_jpeg(stream: bytes) -> np.ndarray:
    """The samples of a JPEG stream, with no colour conversion. Raises `ValueError` if its coded data is damaged.

    libjpeg decodes damaged data without an error, but then almost always needs more or fewer bytes than the scan holds.
    In an intact scan, bytes added after the end change nothing, and changing the last bytes changes the image.
    """
    import imagecodecs

    header = read_jpeg_header(stream)
    space = "RGB" if header.shape[2] == 3 else None

    def decode(data: bytes) -> np.ndarray:
        return imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space)

    def changes_image(data: bytes) -> bool:
        try:
            return not np.array_equal(decode(data), values)
        except imagecodecs.Jpeg8Error:
            return True

    values = decode(stream)
    found = END_OF_SCAN.search(stream, header.scan)
    end = found.start() if found else len(stream)
    restarts = RESTART_MARKER.findall(stream, header.scan, end)
    restart_is_lost = any(marker[0] % 8 != number % 8 for number, marker in enumerate(restarts))
    ends_early = changes_image(stream[:end] + PROBE + stream[end:])
    # Some encoders leave a few spare bytes, or pad a scan with zeros. After a block of zeros, fewer are forgiven.
    probe = PROBE[:8] if ZEROED_BLOCK in stream[header.scan : end] else PROBE
    tail = len(stream[:end].rstrip(b"\0")) - len(probe)
    ends_late = tail > header.scan and not changes_image(stream[:tail] + probe + stream[tail + len(probe) :])
    if restart_is_lost or ends_early or ends_late:
        raise ValueError("the compressed pixels are damaged")
    return values


def _require_shape(found: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if found != expected:
        raise ValueError(f"the compressed pixels have the shape {found}, but the header gives {expected}")
