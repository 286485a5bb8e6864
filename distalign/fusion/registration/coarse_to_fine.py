"""The fit of corrections and motion together, from smooth pictures to sharp ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from distalign.fusion.registration import stillness
from distalign.fusion.registration.blocks import Blocks, Shifts
from distalign.fusion.registration.factors import Factors
from distalign.fusion.registration.layout import Layout
from distalign.fusion.registration.search import Mosaic, Thumbnails, turns
from distalign.fusion.registration.smoothing import Level

# For each level: its modes of motion, and its steps. The last has a width of one pixel.
_LEVELS = ((0, 3), (1, 4), (2, 3), (3, 3), (4, 5))
_SEARCHED_BEFORE = (2, 3)  # these levels
_WIDEST, _LEAST_WIDEST = 1 / 20, 2.0  # of a patch's side, and in pixels
_LIKELY_ERROR = 1 / 12  # of a patch's side, until the errors have been measured
_PATCHES_FOR_A_MODE = 5
_SUSPECT = 0.15  # the share of patches that is searched for
_FITTING = 0.25  # the share that is taken to be in the right place already
_SAME_PLACE = 2.5  # pixels of a thumbnail
_BETTER = 0.15  # the fall in the log of its misfit that keeps a patch in its new place
_EQUALISED = 0.75  # fully, it makes too much of the noise in a flat background
_STILL, _STILL_STEPS = 0.1, 4  # pixels of own motion that a still block starts with


@dataclass
class Fit:
    """The factors, and how well each patch follows them."""

    factors: Factors
    misfit: np.ndarray  # (patch, block)
    seen: np.ndarray

    @classmethod
    def at_rest(cls, layout: Layout, blocks: Blocks) -> Fit:
        pairs = len(layout.patches), len(blocks.centres)
        factors = Factors.at_rest(layout.pivots, blocks, _LIKELY_ERROR * layout.pivots.side)
        return cls(factors, np.ones(pairs), np.zeros(pairs))

    @property
    def log_misfit(self) -> np.ndarray:
        """(patch,): the mean log of each one's misfit, in which 0 is usual."""
        return (self.seen * np.log(self.misfit)).sum(axis=1) / (self.seen.sum(axis=1) + 1e-6)

    def measure(self, level: Level) -> Shifts:
        factors = self.factors
        matrices = factors.pivots.matrices(factors.corrections)
        shifts = factors.blocks.shifts(level, matrices, factors.displaced(), self.misfit)
        self.misfit, self.seen = shifts.misfit, shifts.seen
        return shifts

    def improve(self, level: Level, steps: int) -> None:
        for _ in range(steps):
            if (shifts := self.measure(level)).precision.any():
                # Errors are not known to be small until the pictures are sharp.
                self.factors.update(shifts, 2 * level.width, (level.width - 1) / 2)


def fitted(layout: Layout, tracked: bool) -> Fit:
    """The corrections here still hold any motion that is rigid; see `stillness`."""
    layout, thumbnails = _equalised(layout), None
    fit = Fit.at_rest(layout, layout.blocks())
    widths = np.geomspace(max(_WIDEST * layout.pivots.side, _LEAST_WIDEST), 1, len(_LEVELS))
    for number, (width, (modes, steps)) in enumerate(zip(widths, _LEVELS, strict=True)):
        level, factors = Level.of(layout.patches, layout.frames, width), fit.factors
        counts = fit.seen.sum(axis=0)
        afforded = int((counts**2).sum() / (counts.sum() + 1e-6) / _PATCHES_FOR_A_MODE)
        if (more := min(modes, afforded) - factors.state.shape[1]) > 0:
            factors.add_modes(factors.unexplained_states(more))
        if number == len(_LEVELS) - 1 and afforded > modes and tracked:
            # A sway leaves little unexplained, but as a mode it is measured by whatever is still.
            sway = stillness.split(factors, tracked).sway
            slowest = np.linalg.svd(sway - sway.mean(axis=0), full_matrices=False)[0][:, :1]
            factors.add_modes(slowest * np.sqrt(len(sway)))
        if number in _SEARCHED_BEFORE:
            thumbnails = thumbnails or Thumbnails.of(layout)
            fit.improve(level, 1)
            _try_other_places(fit, thumbnails, level, steps)
        else:
            fit.improve(level, steps)
    return fit


def refitted(
    layout: Layout, still: Blocks, corrections: np.ndarray, levels: Sequence[Level]
) -> Factors:
    """The fit to blocks that are known to be still, from these corrections."""
    fit = Fit.at_rest(layout, still)
    fit.factors.corrections, fit.factors.own_variance[:] = corrections, _STILL**2
    for level in levels:
        fit.improve(level, _STILL_STEPS)
    return fit.factors


def _equalised(layout: Layout) -> Layout:
    """Mostly by histogram, so that an edge in the dark counts as one in the bright does."""
    some = layout.patches[:: 1 + len(layout.patches) // 64]
    shares = np.linspace(0, 1, 17)
    levels = np.quantile(np.concatenate([one.values[one.mask][::7] for one in some]), shares)
    levels, first = np.unique(levels, return_index=True)
    if len(levels) < 4:
        return layout
    linear = (levels - levels[0]) / (levels[-2] - levels[1])
    mapped = _EQUALISED * shares[first] + (1 - _EQUALISED) * linear
    patches = [
        replace(one, values=np.interp(one.values, levels, mapped).astype(np.float32))
        for one in layout.patches
    ]
    return replace(layout, patches=patches)


def _try_other_places(fit: Fit, thumbnails: Thumbnails, level: Level, steps: int) -> None:
    """Move the worst patches to where a search puts them, and back if they fit no better."""
    factors, log_misfit = fit.factors, fit.log_misfit
    pivots, corrections = factors.pivots, factors.corrections.copy()
    suspects, others = np.split(np.argsort(-log_misfit), [int(np.ceil(_SUSPECT * len(log_misfit)))])
    # One that fits as the others do has nothing to gain.
    suspects = suspects[log_misfit[suspects] > np.quantile(log_misfit, _FITTING) + _BETTER]
    matrices = pivots.matrices(corrections)
    mosaic = Mosaic(thumbnails, [thumbnails.placed(k, matrices[k]) for k in others])
    likely = max(np.sqrt(factors.error_variance[0]), _LIKELY_ERROR * pivots.side)
    for k in suspects:
        matrices[k] = mosaic.match(k, turns(pivots.axes, 1), likely).matrix
    found = pivots.corrections(matrices)
    moved = pivots.distances(found - corrections) > _SAME_PLACE * thumbnails.pixel
    state, own = factors.state.copy(), factors.own.copy()
    factors.corrections[moved], factors.state[moved], factors.own[moved] = found[moved], 0, 0
    fit.improve(level, steps)
    back = moved & (fit.log_misfit > log_misfit - _BETTER)
    factors.corrections[back], factors.state[back] = corrections[back], state[back]
    factors.own[back] = own[back]
