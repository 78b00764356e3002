"""The MONAI Label app behind `monai-climat serve`. Research software, not a medical device."""

from monai_climat_label.left_out import leave_out_unused_parts

__version__ = "0.2.0"

leave_out_unused_parts()
