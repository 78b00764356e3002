"""3D Slicer's calls, replayed with MONAI Label's client. SimpleITK reads and writes the files, as Slicer's ITK does."""

import base64
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid

from monai_climat.data.images.radiograph import read_radiograph
from monai_climat.data.images.volume import read_volume
from tests.export.sources import write_dicom
from tests.extras.servers import app_over, film_of_both_knees, shared_server
from tests.extras.test_server_answers import chances, later_visit

sitk = pytest.importorskip("SimpleITK")
masks = pytest.importorskip("monai_climat_label.masks")
pictures = pytest.importorskip("monai_climat_label.pictures")
Heat = pytest.importorskip("monai_climat_label.model").Heat
SEGMENTS = [{"name": "attention", "idx": 1}]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    app = app_over(tmp_path_factory.mktemp("studies"), "chest_report", "alzheimer", "knee_oa")
    return {model.name: model for model in app.models}


def options(client, model):
    """What Slicer's table of options sends while nobody has touched it."""
    config = client.info()["models"][model]["config"]
    return {name: value[0] if isinstance(value, list) else value for name, value in config.items()}


def mask_of_what_is_bright(model, image, folder):
    """The mask of a map that is the network's own input."""
    prepared = np.asarray(model.predictor.preprocessing({"image": str(image), "side": ""})["image"])[0]
    values, affine = model.on_original(str(image), Heat("", prepared, prepared.shape), upright=False)
    masks.write_mask(folder / "mask.nii.gz", str(image), values, affine)
    return sitk.ReadImage(folder / "mask.nii.gz"), Heat("", prepared, prepared.shape)


def centre_in_millimetres(image):
    values = sitk.GetArrayFromImage(image).astype(float)
    index = np.argwhere(values > (values.min() + values.max()) / 2).mean(axis=0)[::-1]
    point = image.TransformContinuousIndexToPhysicalPoint(index.tolist())
    return [*point, 0][:3]


def save_dicom(**tags):
    def save(picture, path):
        picture.save(path.with_suffix(".png"))
        write_dicom(path.with_suffix(".png"), path, **tags)

    return save


def save_turned(picture, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.save(path, exif=exif)


def save_as_slicer_does(picture, path):
    image = sitk.GetImageFromArray(np.asarray(picture)[None])
    image.SetSpacing([0.2, 0.2, 1])
    image.SetOrigin([5, -7, 3])
    sitk.WriteImage(image, path)


DX = {"SOPClassUID": uid.DigitalXRayImageStorageForPresentation, "Modality": "DX", "ImagerPixelSpacing": [0.2, 0.2]}
PLACED = {"ImagePositionPatient": [-120, 30, 45], "ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}
FORMATS = {
    "plain.png": lambda picture, path: picture.save(path),
    "dpi.png": lambda picture, path: picture.save(path, dpi=(300, 300)),
    "dpi.jpg": lambda picture, path: picture.save(path, dpi=(150, 150), quality=95),
    "turned.jpg": save_turned,
    "dpi.tif": lambda picture, path: picture.save(path, dpi=(254, 254)),
    "dpi.bmp": lambda picture, path: picture.save(path, dpi=(200, 200)),
    "cr.dcm": save_dicom(PixelSpacing=[0.3, 0.2]),
    "dx.dcm": save_dicom(**DX, **PLACED),
    "turned.dcm": save_dicom(**DX, PatientOrientation=["F", "R"]),
    "slice.nii.gz": save_as_slicer_does,
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_mask_lies_on_a_radiograph_as_itk_places_it(models, tmp_path, name):
    pixels = np.zeros((120, 200), np.uint8)
    pixels[15:45, 125:165] = 255
    FORMATS[name](Image.fromarray(pixels), tmp_path / name)
    mask, heat = mask_of_what_is_bright(models["chest_report"], tmp_path / name, tmp_path)
    source = sitk.ReadImage(tmp_path / name, sitk.sitkFloat32)
    assert mask.GetSize()[:2] == source.GetSize()[:2] == (200, 120)
    assert mask.GetSpacing()[:2] == pytest.approx(source.GetSpacing()[:2], rel=1e-5)
    two_pixels = 2 * max(source.GetSpacing()[:2])
    assert centre_in_millimetres(mask) == pytest.approx(centre_in_millimetres(source), abs=two_pixels)

    # The page shows the image upright, and its overlay must turn with it.
    upright, _ = models["chest_report"].on_original(str(tmp_path / name), heat, upright=True)
    shown = read_radiograph(tmp_path / name).pixels[0]
    assert np.argwhere(upright > 0.5).mean(axis=0) == pytest.approx(np.argwhere(shown > 0.5).mean(axis=0), abs=2)


def write_series(folder, values):
    folder.mkdir()
    series = uid.generate_uid()
    for number, plane in enumerate(values.T):
        dataset = Dataset()
        dataset.set_pixel_data(np.ascontiguousarray(plane, np.uint16), "MONOCHROME2", 16)
        dataset.update({"SOPClassUID": uid.CTImageStorage, "Modality": "CT", "SeriesInstanceUID": series})
        dataset.update({"PixelSpacing": [4, 5], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]})
        dataset.ImagePositionPatient = [-70, -60, 40 - 6 * number]
        dataset.save_as(folder / f"{number}.dcm", enforce_file_format=True)


@pytest.mark.parametrize("name", ["turned.nii.gz", "pair.hdr", "series"])
def test_a_mask_lies_on_a_volume_as_itk_places_it(models, tmp_path, name):
    values = np.zeros((30, 40, 20), np.float32)
    values[4:14, 23:35, 3:10] = 100
    affine = np.array([[0, 0, -6, 10], [5, 0, 0, -5], [0, -4, 0, 7], [0, 0, 0, 1]], float)
    path = tmp_path / name
    if name == "series":
        write_series(path, values)
        source = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)))
    elif name == "pair.hdr":
        nibabel.save(nibabel.AnalyzeImage(values, np.diag([-5.0, 4, 6, 1])), path)
    else:
        nibabel.save(nibabel.Nifti1Image(values, affine), path)
        source = sitk.ReadImage(path)
    if not masks.viewer_file(str(path)):
        masks.write_as_nifti(tmp_path / "download.nii.gz", str(path))
        download = sitk.ReadImage(tmp_path / "download.nii.gz")
        source = source if name == "series" else download
        assert centre_in_millimetres(download) == pytest.approx(centre_in_millimetres(source), abs=0.01)
    mask, heat = mask_of_what_is_bright(models["alzheimer"], path, tmp_path)
    assert centre_in_millimetres(mask) == pytest.approx(centre_in_millimetres(source), abs=4)

    # On the page, the top slice is the most superior, the top row the most anterior, and the left column the right.
    ras, _ = read_volume(path)
    right, anterior, superior = np.argwhere(ras > 50).mean(axis=0) / (np.array(ras.shape) - 1)
    shown = pictures.read_picture(str(path)).values[..., 0]
    overlay = pictures.encode_overlay(*models["alzheimer"].on_original(str(path), heat, upright=True))
    levels = np.frombuffer(base64.b64decode(overlay["values"]), np.uint8).reshape(overlay["shape"])
    for array in (shown, levels):
        centre = np.argwhere(array > array.max() / 2).mean(axis=0) / (np.array(array.shape) - 1)
        assert centre == pytest.approx([1 - superior, 1 - anterior, 1 - right], abs=0.05)


@pytest.mark.parametrize(("side", "columns"), [("R", slice(0, 220)), ("L", slice(220, 440))])
def test_a_knees_map_goes_back_to_its_half_of_the_film(models, tmp_path, side, columns):
    film = str(film_of_both_knees(tmp_path / "film.png"))
    grid = np.pad(np.ones((2, 2)), 1)
    values, _ = models["knee_oa"].on_original(film, Heat(side, grid, (32, 32)), upright=False)
    assert (values[:, columns] > 0.5).sum() == (values > 0.5).sum() > 100


def test_a_radiograph_is_uploaded_answered_and_labelled_as_slicer_does_it():
    server = shared_server()
    client = server.client()
    knee = server.studies / later_visit(server)["image"]
    save_as_slicer_does(Image.open(knee), server.folder / "volume.nii.gz")
    name = "1: Knee AP"  # Slicer goes on using the name of its volume, whatever the server answers
    client.upload_image(str(server.folder / "volume.nii.gz"), name)
    params = options(client, "knee_oa_attention") | {"side": "R"}
    mask, answer = client.infer("knee_oa_attention", name, dict(params))
    _, from_png = client.infer("knee_oa_attention", "", dict(params), file=str(knee))
    np.testing.assert_allclose(chances(answer["predictions"]), chances(from_png["predictions"]), atol=1e-5)
    assert sitk.ReadImage(mask).GetOrigin() == pytest.approx([5, -7, 3])

    # Submit Label sends a mask and the names of its segments. The mask is kept, and labels nothing.
    saved = client.save_label(name, mask, params={"label_info": SEGMENTS, "model": "knee_oa_attention"})
    assert "segment named 'kl VALUE'" in saved["note"]
    assert not client.datastore()["objects"][saved["label"]]["labels"]
    assert Path(client.download_label(name, "mask")).read_bytes() == Path(mask).read_bytes()

    segments = [*SEGMENTS, {"name": "KL 3", "idx": 2}, {"name": "side right", "idx": 3}]
    saved = client.save_label(name, mask, params={"label_info": segments, "model": "knee_oa_attention"})
    assert [(label["kl"], label["side"]) for label in saved["standing"]] == [("3", "R")]
    assert client.datastore()["objects"][saved["label"]]["labels"]


def test_a_series_is_offered_as_one_file():
    server = shared_server()
    write_series(server.studies / "a series", np.arange(8 * 8 * 4).reshape(8, 8, 4))
    info = server.request("GET", "/datastore/image/info", params={"image": "a series"}).json()
    assert (info["name"], info["path"]) == ("a series.nii.gz", "")
    download = server.folder / info["name"]
    download.write_bytes(server.request("GET", "/datastore/image", params={"image": "a series"}).content)
    assert sitk.ReadImage(download).GetSize() == (8, 8, 4)
