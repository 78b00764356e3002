import numpy as np
import pytest

from monai_climat.data.cohort.visits import read_cohort
from monai_climat.data.images.sides import with_tagged_sides
from monai_climat.errors import UserError
from monai_climat.transforms import PrepareImage
from tests.data.image_writers import write_dicom

GREY = np.arange(256, dtype=np.uint8).reshape(16, 16)


@pytest.fixture
def film(tmp_path):
    def write(**tags):
        return str(write_dicom(tmp_path / str(len(list(tmp_path.iterdir()))), GREY, **tags))

    return write


def checked(*rows):
    cohort, problems = with_tagged_sides(
        read_cohort([dict(zip(("subject", "side", "time", "image"), row, strict=True)) for row in rows])
    )
    return cohort.visits["side"].tolist(), problems


@pytest.mark.parametrize("keyword", ["ImageLaterality", "Laterality"])
def test_a_side_that_contradicts_the_tag_is_refused(film, keyword):
    left = film(**{keyword: "L"})
    both = film(ImageLaterality="B", Laterality="L")
    sides, problems = checked(("a", "R", 0, left), ("b", "L", 0, left), ("c", "R", 0, both), ("d", "R", 0, film()))
    assert sides == ["R", "L", "R", "R"]
    assert [(problem.row, problem.column, problem.fatal) for problem in problems] == [(1, "side", True)]
    with pytest.raises(UserError, match="laterality is L, but the side is R"):
        PrepareImage(16)({"image": left, "side": "R"})


def test_a_blank_side_is_filled_without_splitting_a_history(film):
    left = film(ImageLaterality="L")
    right = film(ImageLaterality="R")
    rows = [("a", "", 0, right), ("a", "", 1, ""), ("b", "", 0, right), ("b", "", 1, left), ("c", "", 0, "gone.dcm")]
    assert checked(*rows) == (["R", "R", "L", "R", ""], [])
    np.testing.assert_array_equal(PrepareImage(16, mirror_right=True)({"image": right})[0], GREY[:, ::-1])


def test_tags_that_contradict_each_other_are_refused(film):
    with pytest.raises(UserError, match="ImageLaterality is L, but its Laterality is R"):
        PrepareImage(16)({"image": film(ImageLaterality="L", Laterality="R")})
