"""Explains the blocks' shifts by a rigid error of each patch and a few modes of motion.

For patch i and block b, shift = -rigid(i, b) + mean(b) + modes(b) @ state(i) + own(i, b). It is
factor analysis with missing data, fitted by expectation-maximisation. The rigid errors and the own
motion have Student's t distributions, whose scales are fitted too.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from distalign.fusion import latent
from distalign.fusion.registration.blocks import Blocks, Shifts
from distalign.fusion.registration.rigid import Pivots, limited

_ROUNDS = 3  # for each measurement of the shifts
_GRADIENT_STEPS = 25
_FREEDOM = 4  # of the t distributions
_FINEST = 0.02  # no scale falls below this, which interpolation alone may cause
_CLEAR = 0.5  # pixels: a shift that is known to within this is clear
_LAST_SCALE = 0.1  # observations that the last scale counts as, for blocks that show nothing
_FREE = 1e-2  # the precision of a block's mean, which the shifts are to decide

_Linear = Callable[[np.ndarray], np.ndarray]


@dataclass
class Factors:
    """The state of the fit."""

    pivots: Pivots
    blocks: Blocks
    corrections: np.ndarray  # (patch, number)
    uncertainty: np.ndarray  # (patch, number, number), their covariance
    error_variance: np.ndarray  # (number,): the scale of the corrections, squared
    state: np.ndarray  # (patch, mode)
    state_covariance: np.ndarray  # (patch, mode, mode)
    modes: np.ndarray  # (block, axis, mode)
    mode_covariance: np.ndarray  # (mode, mode), of any block along any direction
    own: np.ndarray  # (patch, block, axis)
    own_variance: np.ndarray  # (block,)
    directions: np.ndarray  # (block, direction, axis)
    evidence: np.ndarray  # (block, direction): the precision of its modes
    shown: np.ndarray  # (block, direction): how many patches show a shift there clearly

    @classmethod
    def at_rest(cls, pivots: Pivots, blocks: Blocks, likely_error: float) -> Factors:
        (patches, numbers), (count, axes) = pivots.zeros().shape, blocks.centres.shape
        return cls(
            pivots,
            blocks,
            corrections=pivots.zeros(),
            uncertainty=np.zeros((patches, numbers, numbers)),
            error_variance=np.full(numbers, likely_error**2, float),
            state=np.zeros((patches, 0)),
            state_covariance=np.zeros((patches, 0, 0)),
            modes=np.zeros((count, axes, 0)),
            mode_covariance=np.zeros((0, 0)),
            own=np.zeros((patches, count, axes), np.float32),
            own_variance=np.full(count, (likely_error / 4) ** 2),
            directions=np.zeros((count, axes, axes)),
            evidence=np.zeros((count, axes)),
            shown=np.zeros((count, axes)),
        )

    def displaced(self) -> np.ndarray:
        """(patch, block, axis): where each patch has each block, once corrected."""
        return np.tensordot(self.state, self.modes, (1, 2)).astype(np.float32) + self.own

    def position_uncertainty(self) -> np.ndarray:
        """(patch,): the uncertainty of each one's place, in pixels."""
        return self.pivots.distances(np.sqrt(np.einsum("pnn->pn", self.uncertainty)))

    def quantile(self, values: np.ndarray, share: float) -> float:
        """Of (block x direction,) values, among those that the patches show clearly."""
        weights = self.shown.ravel() + 1e-12
        return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))

    def rigid_fields(self) -> np.ndarray:
        """(block x direction, number)."""
        fields = self.directions @ self.pivots.fields(self.blocks.centres)
        return fields.reshape(-1, fields.shape[2])

    def unexplained_states(self, count: int) -> np.ndarray:
        """(patch, count) guesses at more modes, from the motion that is left."""
        own = self.own.reshape(len(self.own), -1)
        return latent.first_guess(own, (own != 0).astype(np.float32), count)

    def add_modes(self, states: np.ndarray) -> None:
        """Start modes that have these (patch, mode) states, of unit variance."""
        self.state = np.c_[self.state, states]
        (patches, total), count = self.state.shape, states.shape[1]
        self.state_covariance = np.tile(0.05 * np.eye(total), (patches, 1, 1))
        self.modes = np.pad(self.modes, [(0, 0), (0, 0), (0, count)])
        self.mode_covariance = np.eye(total) * (self.blocks.side / 5) ** 2 / total

    def update(self, shifts: Shifts, longest_step: float, least_error: float) -> None:
        """Fit the shifts, which were measured under the present corrections and displacements."""
        patches, before = len(self.state), self.corrections
        self.directions = shifts.directions
        problem = _Problem(
            self.rigid_fields().astype(np.float32), self.pivots.about_origin(self.corrections)
        )
        assumed = np.einsum("bda,pba->pbd", self.directions, self.displaced(), optimize=True)
        observed = problem.moved(before) - (shifts.shift + assumed).reshape(patches, -1)
        loose = np.tile(self.own_variance.astype(np.float32), (patches, 1))[..., None]
        for _ in range(_ROUNDS):
            weights = shifts.precision / (1 + shifts.precision * loose)
            loadings, left = self._solve(
                problem, observed, weights.reshape(patches, -1), least_error
            )
            own = -loose * weights * left.reshape(weights.shape)
            loose = self._own_scale(own, loose * weights, loose)
        self.evidence = weights.sum(axis=0)
        self.shown = (shifts.precision > _CLEAR**-2).sum(axis=0)
        self.modes = -self.directions.mT @ loadings.reshape(*self.evidence.shape, -1)
        own = np.einsum("bda,pbd->pba", self.directions, own, optimize=True)
        self.own = np.clip(own, -self.blocks.side / 2, self.blocks.side / 2)
        self.corrections = before + limited(self.corrections - before, longest_step)

    def _solve(
        self, problem: _Problem, observed: np.ndarray, weights: np.ndarray, least_error: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """One round. It gives the (block x direction, mode) loadings, and what is left."""
        normal = problem.normal(weights) + self._error_precision(least_error)
        terms = np.c_[np.ones(len(observed)), self.state].astype(np.float32)
        ridge = np.diag(np.full(terms.shape[1], _FREE))
        ridge[1:, 1:] = np.linalg.inv(self.mode_covariance)
        moments = latent.second_moments(terms, self.state_covariance)
        inverse = np.linalg.inv(np.tensordot(weights.T, moments, 1) + ridge).astype(np.float32)

        def loadings_of(values: np.ndarray) -> np.ndarray:
            return (inverse @ ((weights * values).T @ terms)[..., None])[..., 0]

        def explained(values: np.ndarray) -> np.ndarray:
            return problem.projected(weights * (terms @ loadings_of(values).T))

        # The loadings are eliminated, so that a slow bend of the whole picture converges too.
        self.uncertainty = np.linalg.inv(normal)
        self.corrections = _conjugate_gradients(
            lambda x: _each(normal, x) - explained(problem.moved(x)),
            problem.projected(weights * observed) - explained(observed),
            self.corrections,
            self.uncertainty,
        )
        fitted = loadings_of(observed - problem.moved(self.corrections))
        observed, loadings = observed - fitted[:, 0], fitted[:, 1:]
        if loadings.size:
            second = loadings[:, :, None] * loadings[:, None] + inverse[:, 1:, 1:]
            self._solve_states(problem, observed, weights, loadings, second)
        left = observed - problem.moved(self.corrections) - self.state.astype("f4") @ loadings.T
        if loadings.size:
            self.state, self.state_covariance, root = latent.whitened(
                self.state, self.state_covariance
            )
            counts = (weights > 0).sum(axis=0)
            self.mode_covariance = root.T @ np.tensordot(counts / counts.sum(), second, 1) @ root
            loadings = loadings @ root
        return loadings, left

    def _solve_states(
        self,
        problem: _Problem,
        observed: np.ndarray,
        weights: np.ndarray,
        loadings: np.ndarray,
        second: np.ndarray,
    ) -> None:
        """States and corrections together: one moving organ alone cannot tell them apart."""
        both = problem.fields[:, :, None] * loadings[:, None]
        cross = problem.levers.mT @ np.tensordot(weights, both, 1)
        traded, projected = self.uncertainty @ cross, problem.projected(weights * observed)
        self.state, self.state_covariance = latent.chain_posterior(
            np.tensordot(weights, second, 1) - cross.mT @ traded,
            (weights * observed) @ loadings - _each(traded.mT, projected),
            latent.autoregression(self.state),
        )
        self.corrections = _each(self.uncertainty, projected) - _each(traded, self.state)
        self.uncertainty = self.uncertainty + traded @ self.state_covariance @ traded.mT

    def _error_precision(self, least: float) -> np.ndarray:
        """(patch, number, number) of the prior, once its scales have been fitted again."""
        squares = self.corrections**2 + np.einsum("pnn->pn", self.uncertainty)
        numbers, axes = squares.shape[1], self.pivots.axes
        share = (_FREEDOM + numbers) / (_FREEDOM + (squares / self.error_variance).sum(axis=1))
        if squares.any():
            for kind in (slice(axes), slice(axes, None)):  # shifts, then turns
                mean = np.average(squares[:, kind].mean(axis=1), weights=share)
                self.error_variance[kind] = mean + _FINEST**2
        return share[:, None, None] * np.diag(1 / np.maximum(self.error_variance, least**2))

    def _own_scale(self, own: np.ndarray, decided: np.ndarray, loose: np.ndarray) -> np.ndarray:
        """(patch, block, 1) variances of own motion, by MacKay's update."""
        squares, decided = (own**2).sum(axis=2), decided.sum(axis=2)
        share = self.own_variance / loose[..., 0]
        total = (share * squares).sum(axis=0) + _LAST_SCALE * self.own_variance
        self.own_variance = np.clip(
            total / (decided.sum(axis=0) + _LAST_SCALE), _FINEST**2, self.blocks.side**2 / 4
        )
        loose = (_FREEDOM * self.own_variance + squares) / (_FREEDOM + decided)
        return loose[..., None].astype(np.float32)


@dataclass(frozen=True)
class _Problem:
    """The linear map from (patch, number) corrections to (patch, block x direction) shifts."""

    fields: np.ndarray  # (block x direction, number)
    levers: np.ndarray  # (patch, number, number)

    def moved(self, corrections: np.ndarray) -> np.ndarray:
        return _each(self.levers, corrections).astype(np.float32) @ self.fields.T

    def projected(self, shifts: np.ndarray) -> np.ndarray:
        return _each(self.levers.mT, shifts @ self.fields)

    def normal(self, weights: np.ndarray) -> np.ndarray:
        fields = self.fields.astype(float)  # long levers cancel, which float32 would not survive
        summed = np.tensordot(weights, fields[:, :, None] * fields[:, None], 1)
        return self.levers.mT @ summed @ self.levers


def _each(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("pab,pb->pa", matrices, vectors)


def _conjugate_gradients(
    times: _Linear, target: np.ndarray, start: np.ndarray, inverse: np.ndarray
) -> np.ndarray:
    """Solve times(x) = target. `inverse` is nearly that of each patch's own equations."""

    def operator(function: _Linear) -> LinearOperator:
        return LinearOperator(
            (start.size,) * 2, lambda x: function(x.reshape(start.shape)).ravel(), dtype=float
        )

    step, _ = cg(
        operator(times),
        (target - times(start)).ravel(),
        rtol=1e-2,
        maxiter=_GRADIENT_STEPS,
        M=operator(lambda x: _each(inverse, x)),
    )
    return start + step.reshape(start.shape)
