import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from monai_climat.metrics.auc import binary_auc
from monai_climat.metrics.resampling import Resamples, Sample


def test_a_large_sample_is_scored_exactly_and_its_resamples_nearly_so():
    random = np.random.default_rng(0)
    risk = random.random(3000)
    positive = random.random(3000) < risk / 2
    sample = Sample(np.arange(3000) // 3, random.uniform(1, 2, 3000), 1000)
    counts = Resamples(sample.person, count=5).counts
    scores = binary_auc(sample, positive, risk)(counts.astype(float))
    for name, reference in {"auc": roc_auc_score, "average_precision": average_precision_score}.items():
        expected = [reference(positive, risk, sample_weight=sample.weight * drawn[sample.person]) for drawn in counts.T]
        assert scores[name][0] == pytest.approx(expected[0], abs=1e-12)
        assert scores[name] == pytest.approx(expected, abs=0.002)
