import numpy as np
import pytest
import torch
from scipy.special import softmax

from monai_climat.networks.climat.attention_variants import AutoCorrelation, HashedAttention, SparseQueryAttention


@pytest.fixture
def qkv():
    torch.manual_seed(0)
    return torch.randn(3, 2, 2, 12, 4).unbind()


def test_hashed_attention_stays_within_shared_buckets(qkv):
    rule = HashedAttention(4, buckets=16, rounds=2)
    result = rule(*qkv).numpy()
    rotations = np.split(rule.rotations.numpy(), 2, axis=1)
    alone = 0
    for case in np.ndindex(2, 2):
        q, _, v = (part[case].numpy() for part in qkv)
        buckets = np.array([[np.argmax([*(row @ r), *(-row @ r)]) for r in rotations] for row in q])
        for i in range(12):
            seen = [j for j in range(12) if j != i and (buckets[i] == buckets[j]).any()] or [i]
            alone += seen == [i]
            weights = softmax([q[i] @ q[j] / np.linalg.norm(q[j]) / 2 for j in seen])
            np.testing.assert_allclose(result[case][i], weights @ v[seen], atol=1e-5)
    assert 0 < alone < 24


def test_only_the_most_selective_queries_attend(qkv):
    result = SparseQueryAttention(factor=1)(*qkv).numpy()
    for case in np.ndindex(2, 2):
        q, k, v = (part[case].numpy() for part in qkv)
        scores = q @ k.T / 2
        active = np.argsort(scores.max(1) - scores.mean(1))[-3:]  # ceil(ln 12)
        expected = np.tile(v.mean(0), (12, 1))
        expected[active] = softmax(scores[active], axis=1) @ v
        np.testing.assert_allclose(result[case], expected, atol=1e-5)


def test_auto_correlation_equals_the_fourier_form(qkv):
    result = AutoCorrelation()(*qkv).numpy()
    for case in range(2):
        q, k, v = (part[case].numpy() for part in qkv)
        correlation = np.fft.irfft(np.fft.rfft(q, axis=1) * np.fft.rfft(k, axis=1).conj(), axis=1).mean((0, 2))
        delays = np.argsort(correlation)[-3:]
        expected = sum(w * np.roll(v, -d, axis=1) for w, d in zip(softmax(correlation[delays]), delays, strict=True))
        np.testing.assert_allclose(result[case], expected, atol=1e-5)
