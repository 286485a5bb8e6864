"""Means over patches, each pixel's from the patches that saw it."""

from __future__ import annotations

import numpy as np


def plain_average(values: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (patch, ...) values that are 0 outside their masks; and how many saw each pixel."""
    count = mask.sum(axis=0)
    return values.sum(axis=0) / np.maximum(count, 1, dtype=np.float32), count


def weighted_moments(
    weights: np.ndarray, values: np.ndarray, seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (picture, pixel) total weight, mean and standard deviation of the patches that saw each.

    `weights` is (picture, patch); `values` and `seen` are (patch, pixel) float32.
    """
    weights = weights.astype(np.float32)
    # About the plain mean, or float32 would lose a small spread on a bright picture.
    centre, _ = plain_average(values, seen)
    apart = (values - centre) * seen
    total = weights @ seen
    share = np.divide(1, total, out=np.zeros_like(total), where=total > 1e-30)
    mean = (weights @ apart) * share
    variance = (weights @ np.square(apart, out=apart)) * share - mean**2
    return total, mean + centre * (share > 0), np.sqrt(np.maximum(variance, 0))
