"""A Gaussian belief about every slice's gain and offset, and how evidence changes it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from distalign.breathing.signals import PerSlice

_SCALES = np.geomspace(1e-4, 3, 19)  # that a noise of unknown size may have
_STUDENT_FREEDOM, _REWEIGHTINGS = 4, 3


@dataclass(frozen=True)
class Gains:
    """amplitude = gain * z + offset, for the standardised z of each slice."""

    mean: np.ndarray  # (slice, 2): gain, offset
    covariance: np.ndarray  # (2 x slice, 2 x slice), in the order of `mean.ravel()`

    @classmethod
    def mixed(cls, beliefs: Iterable[Gains], chances: np.ndarray) -> Gains:
        """The belief with the mean and covariance of their mixture, in which they may disagree."""
        each, within = [], np.zeros(())
        for chance, one in zip(chances, beliefs, strict=True):
            each.append(one.mean.ravel())
            within = within + chance * one.covariance
        means = np.array(each)
        apart = means - chances @ means
        return cls((chances @ means).reshape(-1, 2), within + chances * apart.T @ apart)

    @property
    def own_covariances(self) -> np.ndarray:
        """(slice, 2, 2)"""
        own = np.arange(len(self.mean))
        return self.covariance.reshape(len(own), 2, len(own), 2)[own, :, own]

    def applied(self, signals: PerSlice) -> PerSlice:
        return [gain * z + offset for z, (gain, offset) in zip(signals, self.mean, strict=True)]

    def variances(self, signals: PerSlice) -> PerSlice:
        """The variance of each calibrated amplitude."""
        pairs = zip(signals, self.own_covariances, strict=True)
        return [c[0, 0] * z**2 + 2 * c[0, 1] * z + c[1, 1] for z, c in pairs]

    def observed(self, design: np.ndarray, values: np.ndarray, noise: np.ndarray) -> Gains:
        """The Kalman update by `values` = `design` @ (gains and offsets), with this covariance."""
        spread = design @ self.covariance
        step = np.linalg.solve(spread @ design.T + noise, spread).T
        mean = self.mean + (step @ (values - design @ self.mean.ravel())).reshape(-1, 2)
        return Gains(mean, self.covariance - step @ spread)

    def observed_robustly(self, design: np.ndarray, values: np.ndarray, shape: np.ndarray) -> Gains:
        """The same, for independent Student's t noise whose variances are a multiple of `shape`.

        The multiple is the likeliest, so evidence that fits badly has little effect.
        """
        surprise, expected = (
            values - design @ self.mean.ravel(),
            design @ self.covariance @ design.T,
        )
        variances = shape
        for _ in range(_REWEIGHTINGS):
            unit = np.sqrt(variances)
            power, axes = np.linalg.eigh(expected / np.outer(unit, unit))
            along, total = axes.T @ (surprise / unit), np.maximum(power, 0) + _SCALES[:, None]
            best = int((np.log(total) + along**2 / total).sum(axis=1).argmin())
            share = _SCALES[best] / total[best]  # of each direction that is noise
            squares = (axes @ (share * along)) ** 2 / _SCALES[best] + axes**2 @ (1 - share)
            variances = (_STUDENT_FREEDOM * shape + variances * squares) / (_STUDENT_FREEDOM + 1)
        return self.observed(design, values, np.diag(_SCALES[best] * variances))

    def with_offsets_varying(self, covariance: np.ndarray) -> Gains:
        """With a further (slice, slice) uncertainty of the offsets."""
        total = self.covariance.copy()
        total[1::2, 1::2] += covariance
        return Gains(self.mean, total)


def wandering(turn: np.ndarray, sd: float, memory: float) -> np.ndarray:
    """The covariance of an Ornstein-Uhlenbeck process at each slice's turn."""
    return sd**2 * np.exp(-np.abs(turn[:, None] - turn) / memory)


def of_each(gains: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The design that weighs the gains and the offsets by two (observation, slice) arrays."""
    return np.stack(np.broadcast_arrays(gains, offsets), axis=-1).reshape(len(gains), -1)
