"""A cohort's sides, compared with those that its DICOM images name."""

from dataclasses import replace
from pathlib import Path

from monai_climat.data.cohort.visits import VISIT, Cohort
from monai_climat.data.images.dicom import laterality
from monai_climat.data.images.files import file_kind, open_dicom, reading, single_file
from monai_climat.data.problems import Problem, at_rows
from monai_climat.errors import UserError


def with_tagged_sides(cohort: Cohort) -> tuple[Cohort, list[Problem]]:
    """Fill blank sides from the images' laterality tags, and find the rows whose side contradicts the tag.

    If all of a person's sides are blank and their tags agree, the visits without a tag get that side too, so that
    the person's history stays whole. The result is sorted again by subject, side and time. It keeps every row.
    """
    visits = cohort.visits
    tagged = visits["image"].map({path: tagged_side(path) for path in visits["image"].unique()})
    if (tagged == "").all():
        return cohort, []
    given = visits["side"]
    problems = []
    for side in "LR":
        wrong = visits[(tagged == side) & ~given.isin([side, ""])]
        message = f"the image's DICOM laterality is {side}."
        problems += at_rows(cohort.name, wrong, "side", message, "Correct the side, or give the image of that side.")

    sides = given.where(given != "", tagged)
    known = sides.where(sides != "").groupby(visits["subject"])
    none_given = (given == "").groupby(visits["subject"]).transform("all")
    sides = sides.mask(none_given & (known.transform("nunique") == 1), known.transform("first"))
    visits = visits.assign(side=sides)
    repeated = visits[visits.duplicated(VISIT, keep=False) & (sides != given)]
    message = "by its DICOM laterality, this image is of a side that has another row at the same time."
    problems += at_rows(cohort.name, repeated, "image", message, "Give each side one row for each visit.")
    return replace(cohort, visits=visits.sort_values(VISIT, ignore_index=True)), problems


def tagged_side(image: str) -> str:
    """The side that an image's file names: "L", "R" or "". A fault in the file is left for its reader to report."""
    if not image:
        return ""
    try:
        with reading(Path(image)):
            path = single_file(Path(image))
            return laterality(path, open_dicom(path, pixels=False)) if file_kind(path) == "dicom" else ""
    except UserError:
        return ""
