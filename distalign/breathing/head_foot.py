"""Amplitude is the part of the breathing state that moves the anatomy from head to foot.

The state's first component is whatever changes the pictures most. That mixes in the chest wall,
which lags the diaphragm, by a different amount in each slice.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from distalign.breathing.signals import PerSlice, correlation, standardised
from distalign.breathing.slice_set import SliceSet
from distalign.data.geometry import spacing
from distalign.manifold.signs import skewness_sign

# Empirical, from development on phantoms and cines.
VISIBLE_MM = 0.2  # the least standard deviation of head-foot motion that is believed
_PLAIN_QUANTILE, _BORNE_OUT = 0.75, 0.6  # of the slices' motions; of the best motion's coupling
_LEAST_SHARE, _LEAST_CORRELATION = 0.1, 0.8  # of the greatest motion; with the amplitude
_LEAST_MISFIT, _RIDGE = 0.01, 0.001  # shares of a variance
_LOCAL_MM = 80.0
_SAME_SIGNAL = 0.97  # the correlation above which a slice's own motion is taken for breathing


def inhaling_sign(slices: SliceSet, amplitude: PerSlice) -> int:
    """Inhaling moves anatomy towards the feet; failing that, breathing dwells at end-exhale."""
    footward = slices.footward_mm(amplitude)
    if np.abs(footward).max() > VISIBLE_MM:
        return -1 if footward @ slices.change(amplitude) < 0 else 1
    return int(skewness_sign(np.concatenate(amplitude)))


def plainness(slices: SliceSet) -> np.ndarray:
    """(slice,) from 0 to 1: how large each one's own head-foot motion is beside the others'."""
    sizes = np.array([own.std() for own in slices.footward])
    sizes[sizes < VISIBLE_MM] = 0
    return np.minimum(sizes / max(np.quantile(sizes, _PLAIN_QUANTILE), VISIBLE_MM), 1)


def footward_anchor(slices: SliceSet, flow: sparse.bsr_array, main: np.ndarray) -> np.ndarray:
    """(slice, feature): each slice's own head-foot motion, up to 1 long where it is plain.

    It is zero if neighbours share it far less than they share the (slice, feature, 1) `main`
    motion, as in a beating heart.
    """
    anchor = plainness(slices)[:, None] * slices.loadings(list(map(standardised, slices.footward)))
    rival = np.linalg.norm(anchor, axis=1, keepdims=True) * main[..., 0]
    own, best = (one.ravel() @ (flow @ one.ravel()) for one in (anchor, rival))
    return anchor * (own > _BORNE_OUT * best)


def head_foot_part(slices: SliceSet, states: PerSlice, amplitude: PerSlice) -> PerSlice:
    """`amplitude`, plus the linear function of the states that best gives the head-foot motion."""
    size = slices.footward_mm(amplitude)
    alike = np.array(list(map(correlation, amplitude, slices.footward)))
    shown = (size > max(_LEAST_SHARE * size.max(), VISIBLE_MM)) & (alike > _LEAST_CORRELATION)
    if not shown.any():
        return amplitude
    rows = []
    for n in np.flatnonzero(shown):
        both = np.c_[
            states[n], amplitude[n].std() * standardised(slices.footward[n]) - amplitude[n]
        ]
        rows.append((both - both.mean(axis=0)) / np.sqrt(1 - alike[n] ** 2 + _LEAST_MISFIT))
    # Where that part lies in the state drifts from slice to slice, so near slices count more.
    apart = (slices.numbers[:, None] - slices.numbers[shown]) * spacing(slices.affine)[0]
    near = 1 / (1 + (apart / _LOCAL_MM) ** 2) ** 2
    moments = np.tensordot(near, [own.T @ own for own in rows], 1)
    normal = moments[:, :-1, :-1]
    ridge = _RIDGE * np.trace(normal, axis1=1, axis2=2)[:, None, None] * np.eye(normal.shape[1])
    mixes = np.linalg.solve(normal + ridge, moments[:, :-1, -1:])[..., 0]
    centre = np.concatenate(states).mean(axis=0)
    return [
        z + (state - centre) @ mix for z, state, mix in zip(amplitude, states, mixes, strict=True)
    ]


def with_own_motion(amplitude: np.ndarray, footward: np.ndarray) -> np.ndarray:
    """Where a slice's own motion agrees, it halves what amplitude picked up of other motions."""
    if correlation(amplitude, footward) < _SAME_SIGNAL:
        return amplitude
    return (amplitude + amplitude.mean() + amplitude.std() * standardised(footward)) / 2
