import nibabel
import numpy as np
import pytest

from monai_climat.data.images.files import ImageInfo, probe_image
from monai_climat.data.images.volume import normalise, read_volume, resample
from monai_climat.errors import UserError
from tests.data.image_writers import AXIAL, dataset, write_dicom, write_nifti, write_series

# The slices differ greatly in brightness and pass 65,535, so a shared slope or a 16-bit result would show.
VALUES = (np.random.default_rng(0).uniform(0.1, 1, (6, 7, 5)) * [1, 10, 70_050, 300, 4]).astype(np.float32)
AFFINE = np.diag([2.0, 3, 4, 1])


def assert_is_the_volume(path, values=VALUES):
    read, affine = read_volume(path)
    np.testing.assert_allclose(read, values, rtol=3e-4)
    np.testing.assert_allclose(affine, AFFINE, atol=1e-4)


def test_a_series_is_ordered_by_position_and_scaled_slice_by_slice(tmp_path):
    write_series(tmp_path, VALUES)
    (tmp_path / "notes.xml").write_text("<notes/>")
    assert_is_the_volume(tmp_path)
    assert probe_image(tmp_path) == ImageInfo(3, False, VALUES.shape)


def test_an_enhanced_multi_frame_file_is_a_volume(tmp_path):
    stored = np.arange(VALUES.size, dtype=np.uint16).reshape(VALUES.shape)
    frames = [
        dataset(
            PlanePositionSequence=[dataset(ImagePositionPatient=[-10, -18, 4 * z])],
            PixelValueTransformationSequence=[dataset(RescaleSlope=z + 1, RescaleIntercept=1)],
        )
        for z in range(4, -1, -1)
    ]
    shared = dataset(
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=AXIAL)],
        PixelMeasuresSequence=[dataset(PixelSpacing=[3, 2])],
    )
    groups = {"PerFrameFunctionalGroupsSequence": frames, "SharedFunctionalGroupsSequence": [shared]}
    path = write_dicom(tmp_path / "a", stored[::-1, ::-1, ::-1].T, **groups)
    assert_is_the_volume(path, stored * np.arange(1, 6) + 1)


def test_a_nuclear_medicine_stack_is_a_volume(tmp_path):
    stored = np.arange(VALUES.size, dtype=np.uint16).reshape(VALUES.shape)
    detector = dataset(ImagePositionPatient=[-10, -18, 0], ImageOrientationPatient=AXIAL)
    geometry = {"DetectorInformationSequence": [detector], "PixelSpacing": [3, 2], "SpacingBetweenSlices": 4}
    assert_is_the_volume(write_dicom(tmp_path / "a", stored[::-1, ::-1].T, **geometry), stored)


@pytest.mark.parametrize("order", [[[0, -1], [1, -1], [2, 1]], [[2, 1], [0, -1], [1, 1]]])
def test_any_stored_orientation_comes_back_as_ras(tmp_path, order):
    nibabel.save(nibabel.Nifti1Image(VALUES, AFFINE).as_reoriented(np.array(order)), tmp_path / "a.nii.gz")
    assert_is_the_volume(tmp_path / "a.nii.gz")


def test_metres_and_a_fourth_axis_of_one(tmp_path):
    image = nibabel.Nifti1Image(VALUES[..., None], np.diag([0.002, 0.003, 0.004, 1]))
    image.header.set_xyzt_units("meter")
    nibabel.save(image, tmp_path / "a.nii")
    assert_is_the_volume(tmp_path / "a.nii")


@pytest.mark.parametrize("name", ["a.hdr", "a.img"])
def test_analyze_is_stored_from_right_to_left(tmp_path, name):
    nibabel.save(nibabel.AnalyzeImage(VALUES[::-1], AFFINE), tmp_path / "a.hdr")
    np.testing.assert_array_equal(read_volume(tmp_path / name)[0], VALUES)


def test_a_nan_voxel_spoils_only_itself(tmp_path):
    values = VALUES.copy()
    values[1, 2, 3] = np.nan
    assert_is_the_volume(write_nifti(tmp_path / "a.nii", values, AFFINE), np.nan_to_num(values))


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-40])
    return path


def oversized(folder):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (folder / "a.nii").write_bytes(header.binaryblock + bytes(4))
    return folder / "a.nii"


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda p: write_series(write_series(p, VALUES), VALUES, series="1.2.4", prefix="b"), "2 DICOM series"),
        (lambda p: write_series(write_series(p, VALUES), VALUES, prefix="b"), "10 slices lie at 5 positions"),
        (lambda p: write_series(p, VALUES, skip=2), "4 mm apart, but 8 mm"),
        (lambda p: write_series(p, VALUES[..., :1]), "single slice"),
        (lambda p: write_series(p, VALUES) / "0", "2D image"),
        (lambda p: cut_short(write_series(p, VALUES) / "3").parent, "3: the image cannot be read"),
        (lambda p: write_dicom(p / "a", np.zeros((3, 4, 4), np.uint8)), "no position"),
        (lambda p: write_nifti(p / "a.nii", np.stack([VALUES] * 6, -1), AFFINE), "6 frames"),
        (lambda p: write_nifti(p / "a.nii", VALUES[..., :1], AFFINE), "single slice"),
        (lambda p: cut_short(write_nifti(p / "a.nii.gz", VALUES, AFFINE)), "cannot be read"),
        (oversized, "limit of .* voxels"),
    ],
)
def test_what_is_not_one_whole_volume_is_refused(tmp_path, write, message):
    with pytest.raises(UserError, match=message):
        read_volume(write(tmp_path))


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (37_000, 0), (2, -1000)])
def test_normalising_does_not_depend_on_units(scale, offset):
    np.testing.assert_allclose(normalise(VALUES * scale + offset), normalise(VALUES), atol=1e-5)


def test_resampling_an_oblique_scan_keeps_every_point_in_place():
    affine = nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(0.3, 0.1, -0.2) * [2, 3, 4], [5, -9, 30])

    def ramp(affine, shape):
        return nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1)) @ [1, 2, -3]

    values, target = resample(ramp(affine, (21, 15, 11)), affine, spacing=1.5, size=8)
    np.testing.assert_allclose(values, ramp(target, (8, 8, 8)), atol=1e-6)
    np.testing.assert_allclose(target @ [3.5, 3.5, 3.5, 1], affine @ [10, 7, 5, 1])
    np.testing.assert_array_equal(target[:3, :3], np.eye(3) * 1.5)


@pytest.mark.parametrize(("unit", "words"), [("meter", "2 x 3 x 4 metres"), ("micron", "2 x 3 x 4 micrometres")])
def test_millimetres_marked_as_another_unit_are_refused(tmp_path, unit, words):
    image = nibabel.Nifti1Image(VALUES, AFFINE)
    image.header.set_xyzt_units(unit)
    nibabel.save(image, tmp_path / "a.nii")
    with pytest.raises(UserError, match=words):
        read_volume(tmp_path / "a.nii")


def test_the_unit_of_time_is_ignored(tmp_path):
    image = nibabel.Nifti1Image(VALUES, AFFINE)
    image.header["xyzt_units"] = 2 + 56
    nibabel.save(image, tmp_path / "a.nii")
    assert_is_the_volume(tmp_path / "a.nii")


def test_a_qform_may_differ_from_the_sform_but_not_mirror_it(tmp_path):
    image = nibabel.Nifti1Image(VALUES, AFFINE)
    image.set_qform(nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(0.2) * [2, 3, 4]), 1, update_affine=False)
    nibabel.save(image, tmp_path / "registered.nii")
    assert_is_the_volume(tmp_path / "registered.nii")
    image.set_qform(AFFINE * [-1, 1, 1, 1], 1, update_affine=False)
    nibabel.save(image, tmp_path / "mirrored.nii")
    with pytest.raises(UserError, match="qform and its sform mirror"):
        read_volume(tmp_path / "mirrored.nii")
