"""How the plain models hold people out and sample them. People are numbered from 0, in a random order."""

import math

import numpy as np

FOLDS = 4  # a person's fold is their number modulo this
FEWEST_PEOPLE = 3  # behind a stored count or mean


def sample_people(person: np.ndarray, excess: float) -> np.ndarray:
    """Which rows to keep when there are `excess` times too many. It keeps whole people, evenly from all folds."""
    return person // FOLDS % max(math.ceil(excess), 1) == 0
