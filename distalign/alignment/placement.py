"""Placing samples in a finished embedding."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist


def placed(samples: np.ndarray, embedding: np.ndarray, new: np.ndarray) -> np.ndarray:
    """(new sample, component) coordinates, learnt from (sample, ...) values and their places."""
    apart = cdist(new.reshape(len(new), -1), samples.reshape(len(samples), -1))
    return embedding[np.argsort(apart, axis=1)[:, :5]].mean(axis=1)


def refined(samples: np.ndarray, embedding: np.ndarray, paired: np.ndarray) -> np.ndarray:
    """The embedding, with its unpaired samples placed again from the `paired` ones."""
    better = embedding.copy()
    better[~paired] = placed(samples[paired], embedding[paired], samples[~paired])
    return better
