"""A report labeller."""

from collections.abc import Sequence

import numpy as np

from monai_climat.data.reports.findings import FINDINGS, no_finding


class KeywordLabeller:
    """Takes a finding as present wherever its name appears. It knows nothing of negation, so it is only an example."""

    def __call__(self, reports: Sequence[str]) -> np.ndarray:
        labels = np.array([[name.replace("_", " ") in text.lower() for name in FINDINGS] for text in reports], np.int8)
        labels[:, -1] = no_finding(labels)
        return labels
