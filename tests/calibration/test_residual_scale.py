import numpy as np

from monai_climat.calibration.residual_scale import fit_residual_scale


def test_a_true_correction_is_kept_and_noise_is_dropped():
    random = np.random.default_rng(0)
    truth = 2 * random.normal(size=(3000, 2, 1, 2, 3))
    labels = (truth + random.gumbel(size=truth.shape)).argmax(-1)
    labels[:, 1, :, 0] = -1
    start, corrected = np.zeros_like(truth), truth.copy()
    start[:, 1], corrected[:, 1] = truth[:, 1], truth[:, 1] + random.normal(size=truth[:, 1].shape)
    scales = fit_residual_scale(start, corrected, labels, np.arange(3000), [3])
    assert scales[0].min() >= 0.9 and scales[1, 0].tolist() == [1, 0]
