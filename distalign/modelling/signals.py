"""The signals that drive the motion, from the breathing state. They stand in for a surrogate."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distalign.breathing.signals import linear_fit
from distalign.breathing.state import BreathingState
from distalign.data.stack import Stack

_RATE_S = 0.3  # before and after a frame; frames must be closer than twice this
_NEGLIGIBLE = 1e-6


def driving_signals(states: Sequence[BreathingState], stacks: Sequence[Stack]) -> list[np.ndarray]:
    """Each stack's (slice, frame, 2) amplitude and second signal, white over all usable frames.

    The second is the rate of breathing, which gives hysteresis. Without close times it is what a
    lone stack's state holds besides, and for several stacks the square of the amplitude.
    """
    rates = (_rate(state, stack.time) for state, stack in zip(states, stacks, strict=True))
    seconds = [rate for rate in rates if rate is not None]
    if len(seconds) < len(states):
        lone = len(states) == 1
        seconds = [_rest_of(state) if lone else state.amplitude**2 for state in states]
    both = [np.dstack([state.amplitude, one]) for state, one in zip(states, seconds, strict=True)]
    joint = np.concatenate([own[state.valid] for own, state in zip(both, states, strict=True)])
    whitening = np.linalg.inv(np.linalg.cholesky(np.cov(joint.T) + _NEGLIGIBLE * np.eye(2))).T
    return [(own - joint.mean(axis=0)) @ whitening for own in both]


def _rate(state: BreathingState, time: np.ndarray | None) -> np.ndarray | None:
    if time is None or not state.timed:
        return None
    known = state.valid & state.known[:, None]
    order = np.argsort(time[known])
    seconds, amplitude = time[known][order], state.amplitude[known][order]
    if np.median(np.diff(seconds)) >= 2 * _RATE_S:
        return None
    before, after = (np.interp(time + lag, seconds, amplitude) for lag in (-_RATE_S, _RATE_S))
    return after - before


def _rest_of(state: BreathingState) -> np.ndarray:
    """The first principal component of what the amplitude does not explain of the state."""
    coordinates, rest = state.coordinates[state.valid], np.zeros(state.valid.shape)
    left = coordinates - linear_fit(state.amplitude[state.valid], coordinates)
    rest[state.valid] = left @ np.linalg.eigh(left.T @ left)[1][:, -1]
    return rest
