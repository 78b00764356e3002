import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_climat.data.cohort.history import history_width, summarise_history


def test_values_by_hand():
    grades, numbers = np.array([[3], [-1], [1], [1], [2]]), np.array([[10], [20], [np.nan], [60], [5]])
    found = summarise_history(np.array([0, 0, 0, 0, 1]), np.array([0, 1, 2, 5, 9.0]), grades, numbers)
    assert found.shape == (5, history_width(1, 1))
    np.testing.assert_allclose(found[3], [np.log(6), np.log(4), 0, 1, 2, np.log(4), -45], rtol=1e-6)
    np.testing.assert_allclose(found[2], [np.log(3), np.log(3), 2, 2, 2, 0, 0], rtol=1e-6)
    assert not found[[0, 4]].any()


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 9999), st.integers(1, 11))
def test_later_visits_and_other_people_change_nothing(seed, kept):
    random = np.random.default_rng(seed)
    tracks = np.sort(random.integers(3, size=12))
    parts = tracks, random.random(12).cumsum(), random.integers(-1, 4, (12, 2)), random.normal(size=(12, 2))
    own = np.flatnonzero(tracks[:kept] == tracks[kept - 1])
    np.testing.assert_allclose(summarise_history(*(p[own] for p in parts)), summarise_history(*parts)[own], atol=1e-6)
