"""Small statistics of signals whose first axis is the frame."""

from __future__ import annotations

import numpy as np

PerSlice = list[np.ndarray]  # an array for each moving slice, whose first axis is the frame

# The quantiles between which it runs: a convention, which leaves a few deep breaths out.
ORDINARY_BREATH = (0.05, 0.95)


def standardised(values: np.ndarray) -> np.ndarray:
    """With zero mean and unit standard deviation along the first axis."""
    centred = values - values.sum(axis=0) / len(values)  # `mean` and `std` take thrice as long
    return centred / (np.sqrt((centred * centred).sum(axis=0) / len(values)) + 1e-12)


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's r, and 0 if either is constant."""
    return float(standardised(first) @ standardised(second) / len(first))


def linear_fit(predictors: np.ndarray, values: np.ndarray) -> np.ndarray:
    """What least squares makes of `values` from a constant and (frame, predictor) predictors."""
    design = np.c_[predictors, np.ones(len(values))]
    return design @ np.linalg.lstsq(design, values)[0]


def breath_limits(amplitudes: PerSlice) -> np.ndarray:
    """The amplitudes of end-exhale and end-inhale, over all slices."""
    return np.quantile(np.concatenate(amplitudes), ORDINARY_BREATH)
