import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from monai_climat.calibration.site import SiteAdjustment, cross_validated

RANDOM = np.random.default_rng(0)
LOG_PROBS = log_softmax(2 * RANDOM.normal(size=(8000, 3)), axis=1)
LABELS = RANDOM.multinomial(1, softmax(0.5 * LOG_PROBS + [0, 1, -0.5], axis=1)).argmax(axis=1)


def test_many_labels_recover_the_true_scale_and_bias():
    fitted = SiteAdjustment.fit(LOG_PROBS, LABELS)
    assert fitted.scale == pytest.approx(0.5, abs=0.03)
    np.testing.assert_allclose(fitted.bias - fitted.bias[0], [0, 1, -0.5], atol=0.1)


def test_a_persons_own_labels_never_adjust_their_held_out_probabilities():
    subjects = np.arange(40) // 2
    relabelled = np.where(subjects == 0, (LABELS[:40] + 1) % 3, LABELS[:40])
    first, second = (cross_validated(LOG_PROBS[:40], labels, subjects) for labels in (LABELS[:40], relabelled))
    np.testing.assert_array_equal(first[:2], second[:2])
    assert np.abs(first[2:] - second[2:]).max() > 0.01
