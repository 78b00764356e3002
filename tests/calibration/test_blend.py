import numpy as np
import pytest

from monai_climat.calibration.blend import fit_blend, follow_up_likelihood


def test_it_finds_the_shares_of_a_true_mixture_and_drops_a_useless_model():
    random = np.random.default_rng(0)
    probabilities = random.dirichlet(np.full(4, 0.3), size=(3, 8000))
    truth = 0.7 * probabilities[0] + 0.3 * probabilities[1]
    labels = (truth.cumsum(axis=1) < random.random((8000, 1))).sum(axis=1)
    likelihoods = dict(zip("abc", probabilities[:, np.arange(8000), labels], strict=True))
    assert fit_blend(likelihoods, np.arange(8000), {"c": 1.0}) == pytest.approx({"a": 0.7, "b": 0.3}, abs=0.03)


def test_few_labels_leave_the_prior_nearly_as_it_is():
    assert fit_blend({"a": np.empty(0), "b": np.empty(0)}, np.empty(0), {"a": 1.0}) == {"a": 1.0}
    assert fit_blend({"a": np.full(3, 0.3), "b": np.full(3, 0.6)}, np.zeros(3), {"a": 1.0})["a"] > 0.9


def test_a_censored_visit_counts_as_free_only_for_as_long_as_it_was_followed():
    risks = np.tile([[0, 0], [0.1, 0.2], [0.3, 0.3]], (5, 1, 1))
    years = np.array([0.5, 1.5, 0.5, 1.5, 7])
    likelihood = follow_up_likelihood(risks, np.array([0, 1, 2]), years, np.array([1, 0, -1, -1, 0]))
    np.testing.assert_allclose(likelihood, [0.2, 0.2, 0.85, 0.55, 0.4])
