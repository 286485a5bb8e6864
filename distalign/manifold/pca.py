"""Randomised principal component analysis (Halko, Martinsson and Tropp, SIAM Review 53, 2011)."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

_OVERSAMPLING = 3  # directions followed for each one wanted
_POWER_ITERATIONS = 2
_NEGLIGIBLE = 1e-6  # of the greatest variance: below it lies the rounding of float32


def principal_axes(centred: np.ndarray, components: int) -> np.ndarray:
    """Orthonormal (axis, feature) directions of greatest variance in (sample, feature) floats.

    The greatest comes first, and there are fewer than `components` if the rank is less. The cost
    is linear in both samples and features, and the samples' order does not matter.
    """
    width = _OVERSAMPLING * components
    if len(centred) <= 3 * width:  # so few samples are quicker to decompose exactly
        sketch = centred
    else:
        # The random start is drawn over features, so that the samples' order cannot matter.
        sketch = _random_start(width, centred.shape[1])
        for _ in range(_POWER_ITERATIONS):
            sketch = np.linalg.qr(centred @ sketch.T)[0].T @ centred
    power, mixes = np.linalg.eigh((sketch @ sketch.T).astype(np.float64))
    kept = np.flatnonzero(power > _NEGLIGIBLE * power[-1])[::-1][:components]
    return (mixes[:, kept] / np.sqrt(power[kept])).T.astype(centred.dtype) @ sketch


@lru_cache(maxsize=4)
def _random_start(width: int, features: int) -> np.ndarray:
    """Every slice of a scan asks for the same few, which cost a third of a decomposition."""
    return np.random.default_rng(0).random((width, features), np.float32) - 0.5
