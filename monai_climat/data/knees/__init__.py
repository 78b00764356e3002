"""Finding and cutting out the knees on a film."""

from monai_climat.data.knees.regions import cut_knee

__all__ = ["cut_knee"]
