import struct

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom import uid

from monai_climat.data.images.files import ImageInfo, probe_image
from monai_climat.data.images.radiograph import read_radiograph
from monai_climat.errors import UserError
from monai_climat.transforms import LoadRadiographd, map_to_original
from tests.data.image_writers import dataset, write_deep_png, write_dicom, write_nifti, write_png_chunks

GREY = np.random.default_rng(0).permutation(np.arange(40 * 48) % 256).reshape(40, 48).astype(np.uint8)
DEEP = GREY.astype(np.uint16)
RGB = np.dstack([GREY, GREY[::-1], 255 - GREY])


def picture(path, image, kind="PNG", **options):
    image.save(path, kind, **options)
    return path


def tiff(path, values, **options):
    tifffile.imwrite(path, values, **options)
    return path


def palette(path):
    image = Image.fromarray(255 - GREY)
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    return picture(path, image)


def turned(path, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return picture(path, Image.fromarray(np.rot90(GREY)), kind, exif=exif)


def lut(values):
    return [dataset(LUTDescriptor=[len(values), 0, 16], LUTData=values.astype("<u2").tobytes())]


def with_lut(path, keyword):
    scrambled = np.random.default_rng(1).permutation(256)
    made = pydicom.dcmread(write_dicom(path, np.argsort(scrambled)[GREY].astype(np.uint8)))
    setattr(made, keyword, lut(scrambled * 200))
    made.save_as(path)
    return path


def dicom_palette(path):
    table = (np.arange(255, -1, -1) * 257).astype("<u2").tobytes()
    elements = {}
    for colour in ("Red", "Green", "Blue"):
        elements[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        elements[f"{colour}PaletteColorLookupTableData"] = table
    return write_dicom(path, 255 - GREY, "PALETTE COLOR", **elements)


def without_preamble(path):
    made = pydicom.dcmread(write_dicom(path, DEEP))
    pydicom.dcmwrite(path, pydicom.Dataset(made), implicit_vr=True, little_endian=True)
    return path


def lossless_jpeg(path):
    import gdcm

    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(write_dicom(path, DEEP * 16)))
    reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
    change.SetInput(reader.GetImage())
    change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    writer.Write()
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID == uid.JPEGLosslessSV1
    return path


ENCODINGS = {
    "8-bit": lambda p: picture(p, Image.fromarray(GREY)),
    "16-bit": lambda p: picture(p, Image.fromarray(DEEP * 257)),
    "12 bits in 16": lambda p: picture(p, Image.fromarray(DEEP * 16)),
    "palette": palette,
    "RGB": lambda p: picture(p, Image.fromarray(GREY).convert("RGB")),
    "RGBA": lambda p: picture(p, Image.fromarray(GREY).convert("RGBA")),
    "grey and alpha": lambda p: picture(p, Image.fromarray(GREY).convert("LA")),
    "16-bit grey and alpha": lambda p: write_deep_png(p, np.dstack([DEEP * 3, DEEP * 0 + 65535])),
    "16-bit RGB": lambda p: write_deep_png(p, np.dstack([DEEP * 3] * 3)),
    "16-bit RGBA": lambda p: write_deep_png(p, np.dstack([DEEP * 3] * 3 + [DEEP * 0 + 65535])),
    "16-bit RGB TIFF": lambda p: tiff(p, np.dstack([DEEP * 3] * 3), photometric="rgb"),
    "16-bit RGB TIFF, deflated": lambda p: tiff(p, np.dstack([DEEP * 3] * 3), photometric="rgb", compression="zlib"),
    "TIFF, white is zero": lambda p: tiff(p, 255 - GREY, photometric="miniswhite"),
    "16-bit TIFF, white is zero": lambda p: tiff(p, 4095 - DEEP * 16, photometric="miniswhite"),
    "float TIFF": lambda p: tiff(p, GREY.astype(np.float32) / 7),
    "EXIF rotation": lambda p: turned(p, "PNG"),
    "TIFF rotation": lambda p: turned(p, "TIFF"),
    "MONOCHROME2": lambda p: write_dicom(p, DEEP * 16, bits=12),
    "MONOCHROME1": lambda p: write_dicom(p, 4095 - DEEP * 16, "MONOCHROME1", bits=12),
    "MONOCHROME1, INVERSE": lambda p: write_dicom(p, 255 - GREY, "MONOCHROME1", PresentationLUTShape="INVERSE"),
    "signed": lambda p: write_dicom(p, GREY.astype(np.int16) * 8 - 1000),
    "negative slope": lambda p: write_dicom(
        p, 255 - GREY, RescaleSlope=-1, RescaleIntercept=255, WindowCenter=128, WindowWidth=256
    ),
    "empty window": lambda p: write_dicom(p, GREY, WindowCenter=0, WindowWidth=0),
    "modality LUT": lambda p: with_lut(p, "ModalityLUTSequence"),
    "VOI LUT": lambda p: with_lut(p, "VOILUTSequence"),
    "RGB DICOM": lambda p: write_dicom(p, np.dstack([GREY] * 3), "RGB"),
    "palette DICOM": dicom_palette,
    "RLE": lambda p: write_dicom(p, DEEP, syntax=uid.RLELossless),
    "JPEG 2000": lambda p: write_dicom(p, DEEP, syntax=uid.JPEG2000Lossless),
    "JPEG-LS": lambda p: write_dicom(p, DEEP, syntax=uid.JPEGLSLossless),
    "lossless JPEG": lossless_jpeg,
    "no preamble": without_preamble,
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_same_image_without_an_extension(tmp_path, encoding):
    path = ENCODINGS[encoding](tmp_path / "001")
    pixels = read_radiograph(path).pixels
    assert pixels.dtype == np.float32
    np.testing.assert_allclose(pixels, GREY[None] / 255, atol=1e-5)
    assert probe_image(path) == ImageInfo(2, False, GREY.shape)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_the_first_window_applies_after_rescaling_and_before_inverting(tmp_path, photometric):
    window = {"WindowCenter": [150.5, 9], "WindowWidth": [101, 9], "RescaleSlope": 2, "RescaleIntercept": -50}
    expected = ((2.0 * GREY - 50 - 100) / 100).clip(0, 1)
    pixels = read_radiograph(write_dicom(tmp_path / "a", GREY, photometric, **window)).pixels[0]
    np.testing.assert_allclose(pixels, 1 - expected if photometric == "MONOCHROME1" else expected, atol=1e-5)


@pytest.mark.parametrize(
    ("elements", "spacing"),
    [
        ({}, None),
        ({"PixelSpacing": [0, 0]}, None),
        ({"PixelSpacing": [0.2, 0.3]}, (0.2, 0.3)),
        ({"PixelSpacing": [0.2, 0.3], "ImagerPixelSpacing": [0.1, 0.15]}, (0.1, 0.15)),
    ],
)
def test_spacing(tmp_path, elements, spacing):
    assert read_radiograph(write_dicom(tmp_path / "a", GREY, **elements)).spacing == spacing


@pytest.mark.parametrize("write", [lambda p: picture(p, Image.fromarray(RGB)), lambda p: write_dicom(p, RGB, "RGB")])
def test_colour_is_kept_on_request(tmp_path, write):
    path = write(tmp_path / "a")
    assert probe_image(path).colour
    np.testing.assert_allclose(read_radiograph(path, colour=True).pixels, RGB.transpose(2, 0, 1) / 255, atol=1e-6)
    assert read_radiograph(path).pixels.shape == (1, *GREY.shape)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kept", [0, 0.03, 0.3, 0.8])
@pytest.mark.parametrize("encoding", ["JPEG", "8-bit", "float TIFF", "MONOCHROME2", "JPEG 2000", "lossless JPEG"])
def test_a_truncated_file_is_refused_by_name(tmp_path, encoding, kept):
    path = ENCODINGS.get(encoding, lambda p: picture(p, Image.fromarray(GREY), "JPEG"))(tmp_path / "short")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(UserError, match="short: "):
        read_radiograph(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    png = write_png_chunks(tmp_path / "a.png", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0), b"")
    made = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", GREY))
    made.Rows = made.Columns = side
    made.save_as(tmp_path / "a.dcm")
    for path in (png, tmp_path / "a.dcm"):
        for read in (probe_image, read_radiograph):
            with pytest.raises(UserError, match="limit of 100,000,000 pixels"):
                read(path)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda p: p, "no such image"),
        (lambda p: p.parent, "no DICOM slices"),
        (lambda p: write_dicom(p, np.stack([GREY] * 3)), "volume or several frames"),
        (lambda p: write_nifti(p.with_suffix(".nii"), RGB, np.eye(4)), "volume or several frames"),
        (lambda p: tiff(p, np.stack([GREY] * 5)), "several frames"),
        (lambda p: tiff(p, np.full((4, 4), np.nan, np.float32)), "not numbers"),
    ],
)
def test_what_is_not_one_image_is_refused(tmp_path, write, message):
    with pytest.raises(UserError, match=message):
        read_radiograph(write(tmp_path / "a"))


def test_compressed_pixels_that_stop_early_inside_a_whole_file_are_refused(tmp_path):
    made = pydicom.dcmread(ENCODINGS["JPEG-LS"](tmp_path / "a"))
    made.PixelData = pydicom.encaps.encapsulate([next(pydicom.encaps.generate_frames(made.PixelData))[:500]])
    made.save_as(tmp_path / "a")
    with pytest.raises(UserError, match="cut short"):
        read_radiograph(tmp_path / "a")


def test_a_deflated_dicom_is_read_but_measured_before_it_is_unpacked(tmp_path, monkeypatch):
    made = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", GREY))
    made.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    made.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    np.testing.assert_allclose(read_radiograph(tmp_path / "a.dcm").pixels[0], GREY / 255, atol=1e-6)
    monkeypatch.setattr("monai_climat.data.images.files.MAX_PIXELS", 100)
    with pytest.raises(UserError, match="unpacks to over 400 bytes"):
        read_radiograph(tmp_path / "a.dcm")


@pytest.mark.parametrize(
    ("orientation", "store"),
    [
        ("LF", lambda image: image),
        ("RF", np.fliplr),
        ("LH", np.flipud),
        ("RH", lambda image: np.rot90(image, 2)),
        ("FR", np.rot90),
        ("HL", lambda image: np.rot90(image, -1)),
        ("FL", np.transpose),
        ("HR", lambda image: np.rot90(image, 2).T),
        ("AF", lambda image: image),
        ("PF", lambda image: image),
        ("AH", lambda image: np.rot90(image, 2)),
        ("FP", np.rot90),
        ("HP", lambda image: np.rot90(image, -1)),
        ("AR", lambda image: image),
    ],
)
def test_patient_orientation_is_undone_and_a_map_goes_back_as_stored(tmp_path, orientation, store):
    stored = store(GREY)
    spacing = [0.1, 0.2] if stored.shape == GREY.shape else [0.2, 0.1]
    case = {"image": write_dicom(tmp_path / "a", stored, PatientOrientation=[*orientation], PixelSpacing=spacing)}
    image = read_radiograph(case["image"])
    np.testing.assert_allclose(image.pixels[0], GREY / 255, atol=1e-6)
    assert image.spacing == (0.1, 0.2)
    np.testing.assert_allclose(map_to_original(LoadRadiographd("image"), case, GREY), stored)
    np.testing.assert_allclose(map_to_original(LoadRadiographd("image"), case, GREY, upright=True), GREY)


@pytest.mark.parametrize(("row_step", "stored"), [(-0.2, GREY), (0.2, GREY[::-1])])
def test_a_radiograph_saved_as_one_nifti_slice_is_read(tmp_path, row_step, stored):
    path = write_nifti(tmp_path / "a.nii.gz", stored.T[..., None], np.diag([-0.1, row_step, 1, 1]))
    image = read_radiograph(path)
    np.testing.assert_allclose(image.pixels[0], GREY / 255, atol=1e-6)
    assert image.spacing == pytest.approx((0.2, 0.1))
    assert probe_image(path) == ImageInfo(2, False, GREY.shape)


def test_a_folder_with_one_film_is_that_film_and_its_index_is_called_an_index(tmp_path):
    film = write_dicom(tmp_path / "exam/SE0/IM0", GREY)
    for name, kind in (("SE0/SR0", uid.BasicTextSRStorage), ("DICOMDIR", uid.MediaStorageDirectoryStorage)):
        other = pydicom.dcmread(film)
        other.SOPClassUID = other.file_meta.MediaStorageSOPClassUID = kind
        other.save_as(tmp_path / "exam" / name)
    np.testing.assert_allclose(read_radiograph(tmp_path / "exam").pixels[0], GREY / 255, atol=1e-6)
    assert probe_image(tmp_path / "exam") == ImageInfo(2, False, GREY.shape)
    with pytest.raises(UserError, match="DICOMDIR: is an index"):
        read_radiograph(tmp_path / "exam/DICOMDIR")
