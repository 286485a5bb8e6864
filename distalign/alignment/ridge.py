"""Kernel ridge regression whose held-out errors are exact, and cost no further fit."""

from __future__ import annotations

import numpy as np

_PENALTIES = np.logspace(-5, 3, 25)  # of the mean eigenvalue


class Ridge:
    """Regression on one (sample, sample) kernel, with a free intercept."""

    def __init__(self, kernel: np.ndarray) -> None:
        self._means = kernel.mean(axis=0, dtype=float)
        centred = kernel - self._means - self._means[:, None] + self._means.mean()
        scale = np.trace(centred) / len(kernel) or 1.0
        # Pushed below the rest, the constant is the first eigenvector, and can be left out.
        values, vectors = np.linalg.eigh(centred - scale / len(kernel))
        self._vectors = vectors[:, 1:]
        self._inverses = 1 / (np.maximum(values[1:, None], 0) + scale * _PENALTIES)
        self._diagonals = self._vectors**2 @ self._inverses

    def left_out(self, target: np.ndarray) -> np.ndarray:
        """(sample,) predictions, each by the fit to all other samples."""
        weights, best = self._fit(target)
        return target - weights / self._diagonals[:, best]

    def stretches_left_out(self, target: np.ndarray, length: int) -> np.ndarray:
        """(sample,) predictions, each by a fit without its whole stretch of samples."""
        weights, best = self._fit(target)
        errors = []
        for start in range(0, len(target), length):
            own = self._vectors[start : start + length]
            block = own * self._inverses[:, best] @ own.T
            errors.append(np.linalg.solve(block, weights[start : start + length]))
        return target - np.concatenate(errors)

    def error(self, target: np.ndarray) -> float:
        return unexplained(target, self.left_out(target))

    def predicted(self, target: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        """(new,) predictions from a (new, sample) kernel."""
        return (kernel - self._means) @ self._fit(target)[0] + target.mean()

    def _fit(self, target: np.ndarray) -> tuple[np.ndarray, int]:
        """The dual weights at the penalty of least leave-one-out error, and its number."""
        weights = self._vectors @ (self._inverses * (target @ self._vectors)[:, None])
        best = int(((weights / self._diagonals) ** 2).sum(axis=0).argmin())
        return weights[:, best], best


def unexplained(target: np.ndarray, predicted: np.ndarray) -> float:
    """The mean squared error as a share of the target's variance."""
    return float(np.mean((target - predicted) ** 2) / (target.var() or 1.0))
