"""Amplitude gates that hold equally many samples, and so about equally many PET counts."""

from __future__ import annotations

import numpy as np

NO_GATE = -1


def gate_edges(signal: np.ndarray, count: int) -> np.ndarray:
    """The (count - 1,) rising values of the paired samples' signal that part the gates."""
    return np.quantile(signal, np.arange(1, count) / count)


def gates_of(signal: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(sample,) gates. As with the bins of stacking, 0 is the highest amplitude: end-inhale."""
    gates = len(edges) - np.searchsorted(edges, signal)
    return np.where(np.isfinite(signal), gates, NO_GATE).astype(np.int16)
