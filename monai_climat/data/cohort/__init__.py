"""The table of visits: its people, times, grades, variables, labels and splits."""

from monai_climat.data.cohort.visits import Cohort, read_cohort

__all__ = ["Cohort", "read_cohort"]
