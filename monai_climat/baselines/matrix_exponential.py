"""The exponential of many small rate matrices at once, with its gradient."""

import math

import numpy as np

FEWEST_SQUARINGS = 5
PRECISE_SQUARINGS = 6  # more of them


class MatrixExponential:
    """exp(A) for a batch A [..., C, C] of rate matrices, each already multiplied by its time.

    It squares s times the second-order series of exp(A / 2^s). The rows sum to 1 and no entry is negative.
    `scipy.linalg.expm` is exact, but takes the matrices one by one and has no batched gradient.

    Args:
        exponent: A.
        precise: lowers the error from under 0.001 to under 0.000001, at twice the cost.

    Example:
        >>> MatrixExponential(np.array([[[-1.0, 1.0], [0.0, 0.0]]])).value[0, 0].round(2).tolist()
        [0.37, 0.63]
    """

    def __init__(self, exponent: np.ndarray, *, precise: bool = False) -> None:
        largest = np.abs(exponent).max(initial=1e-9)
        self._squarings = max(math.ceil(math.log2(largest)) + 2, FEWEST_SQUARINGS)
        if precise:
            self._squarings += PRECISE_SQUARINGS
        self._step = exponent / 2**self._squarings
        self._powers = [np.eye(exponent.shape[-1]) + self._step + self._step @ self._step / 2]
        for _ in range(self._squarings):
            self._powers.append(self._powers[-1] @ self._powers[-1])
        self.value: np.ndarray = self._powers.pop()

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        """A loss's gradient with respect to the exponent, from its gradient with respect to `value`."""
        transposed = np.ascontiguousarray(gradient.swapaxes(1, 2))
        for power in reversed(self._powers):
            transposed = power @ transposed + transposed @ power
        transposed += (self._step @ transposed + transposed @ self._step) / 2
        return transposed.swapaxes(1, 2) / 2**self._squarings
