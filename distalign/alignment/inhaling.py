"""Which end of a dataset's state is inhaled, if its samples are pictures of breathing.

The pictures at the two ends are compared by optical flow. How long breathing dwells at either end
is no evidence: most people dwell at end-exhale, but not all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from distalign.alignment.pictures import axes_of
from distalign.alignment.rotation import turn_towards
from distalign.alignment.scores import Scores
from distalign.breathing.head_foot import VISIBLE_MM
from distalign.breathing.signals import correlation
from distalign.data.geometry import FEET
from distalign.manifold.sampling import evenly_spaced
from distalign.motion.appearance import blurred, shrink_factor, shrunk
from distalign.motion.body_wall import inside_wall
from distalign.motion.registration import optical_flows

UNKNOWN = "The sign of component 1 is unknown: no dataset shows which way is inhaling."
_BY_GEOMETRY = "Component 1 rises on inhaling: in {}, the organs then move towards the feet."
_BY_LUNG = "Component 1 rises on inhaling: in {}, the organs then move away from the dark lung."

# Empirical, from development on phantoms and cines.
_LEAST_RELIABILITY, _LEAST_CORRELATION = 0.2, 0.7  # of the state: in itself, and with the signal
_WORTH_TURNING = 0.1  # a gain in that correlation
_LEAST_SIDE, _MOST_PLANES = 8, 8
_END_SHARE, _MOST_AVERAGED = 0.2, 100  # of the samples, at each end of the state
_WALL_WEIGHT = 0.03  # beside that of the organs, as the ribs rise on inhaling
_TISSUE_QUANTILE = 0.7  # brighter pixels are clipped, as blood and fat would outweigh the organs
_LEAST_PIXELS = 0.25  # of motion
_LEAST_HEAD_FOOT = 0.5  # of the motion's length
_COHERENT, _VERY_COHERENT = 0.5, 0.8  # the mean flow's length, over the mean of its lengths
_LUNG_CONTRAST = 1.65  # across the moving edge; a coil's shading alone gave up to 1.5
_NOISE_FLOOR = 0.02  # of the brightest pixels


@dataclass(frozen=True)
class Inhaling:
    """What one dataset's pictures say."""

    sign: int  # 1 if its state rises on inhaling, and -1 if it falls
    by_geometry: bool


@dataclass(frozen=True)
class _Motion:
    """How the organs move along one axis of the samples, as the state rises."""

    pixels: float
    coherence: float
    contrast: float  # the log of how much brighter it is ahead of the moving edge than behind it


def inhaling_of(samples: np.ndarray, scores: Scores, steps: np.ndarray | None) -> Inhaling | None:
    """`steps` holds the (axis, 3) LPS mm from one value of a sample to the next, if known."""
    if scores.reliability < _LEAST_RELIABILITY:
        return None
    order = np.argsort(scores.state)
    count = max(1, round(_END_SHARE * len(order)))
    some = evenly_spaced(count, _MOST_AVERAGED)
    ends = [samples[own[some]].mean(axis=0, dtype=float) for own in (order, order[::-1])]
    shape, axes = axes_of(ends[0] + ends[1]), np.flatnonzero(np.array(samples.shape[1:]) > 1)
    if len(shape) not in (2, 3):
        return None
    motions = _motions(np.reshape(ends, (2, *shape)) - np.min(ends))
    if not motions:
        return None
    main = max(motions.values(), key=lambda one: abs(one.pixels))
    if steps is not None and len(axes) == len(shape) and main.coherence > _COHERENT:
        moved = sum(one.pixels * steps[axes[axis]] for axis, one in motions.items())
        footward = float(np.dot(moved, FEET))
        if abs(footward) > max(VISIBLE_MM, _LEAST_HEAD_FOOT * float(np.linalg.norm(moved))):
            return Inhaling(int(np.sign(footward)), True)
    # Any axis with much of the motion may be the head-foot one. Along another, the organs move
    # towards the dark air in front of the body, which gives the opposite sign.
    least = _LEAST_HEAD_FOOT * abs(main.pixels)
    signs = {_sign_by_lung(one) for one in motions.values() if abs(one.pixels) >= least}
    return Inhaling(signs.pop(), False) if signs in ({1}, {-1}) else None


def _sign_by_lung(motion: _Motion) -> int:
    """1 if the organs move away from a dark lung, -1 if towards it, and 0 if neither is plain."""
    plain = motion.coherence > _VERY_COHERENT and abs(motion.pixels) > _LEAST_PIXELS
    shown = plain and abs(motion.contrast) > np.log(_LUNG_CONTRAST)
    return int(np.sign(motion.contrast)) if shown else 0


def rising_on_inhaling(
    embeddings: Sequence[np.ndarray],
    found: Sequence[Inhaling | None],
    scores: Sequence[Scores],
    names: Sequence[str],
) -> tuple[list[np.ndarray], str]:
    """The embeddings, all turned alike so that the first component rises on inhaling; and what
    decided that, or `UNKNOWN`. Geometry is believed first, and then the clearest pictures."""
    shown = [(one.by_geometry, scores[n].reliability, n, one) for n, one in enumerate(found) if one]
    for by_geometry, reliability, n, one in sorted(shown, reverse=True):
        own, inhaled = embeddings[n], one.sign * scores[n].state
        turn = np.eye(own.shape[1])
        turn[0, 0] = -1 if correlation(own[:, 0], inhaled) < 0 else 1
        # Very regular breaths form a loop, whose first component may lie any way round.
        turned = turn_towards(own, inhaled)
        as_is, best = (correlation(own @ each[:, 0], inhaled) for each in (turn, turned))
        if best > as_is + _WORTH_TURNING:
            turn, as_is = turned, best
        if as_is > _LEAST_CORRELATION * np.sqrt(reliability):
            words = (_BY_GEOMETRY if by_geometry else _BY_LUNG).format(names[n])
            return [each @ turn for each in embeddings], words
    return list(embeddings), UNKNOWN


def _motions(ends: np.ndarray) -> dict[int, _Motion]:
    """The motion along each axis that is long enough, from (2, ...) pictures or volumes."""
    sides = ends.shape[1:]
    long = [axis for axis in np.argsort(sides)[::-1].tolist() if sides[axis] >= _LEAST_SIDE]
    motions = {}
    for axis in long if len(long) > 1 else ():
        across = next(other for other in long if other != axis)
        planes = np.moveaxis(ends, (1 + axis, 1 + across), (-2, -1))
        planes = planes.reshape(2, -1, *planes.shape[-2:])
        planes = planes[:, evenly_spaced(planes.shape[1], _MOST_PLANES, midpoints=True)]
        if (top := np.quantile(planes, 0.995)) > 0:
            motions[axis] = _down_the_rows(planes / top)
    return motions


def _down_the_rows(planes: np.ndarray) -> _Motion:
    """The motion from the first to the second of (2, plane, row, col) pictures, from 0 to 1."""
    factor = min(shrink_factor(*planes.shape[2:]), min(planes.shape[2:]) // _LEAST_SIDE)
    low, high = (shrunk(own, factor) for own in planes)
    mean = (low + high) / 2
    both = np.array(
        [optical_flows(m, np.array(two)) for m, *two in zip(mean, low, high, strict=True)]
    )
    flow = both[:, 1] - both[:, 0]
    tissue = max(float(np.quantile(mean, _TISSUE_QUANTILE)), _NOISE_FLOOR)
    clipped = np.minimum(np.array([low, high]), tissue)
    organs = np.array([inside_wall(own) for own in clipped.mean(axis=0)]) + _WALL_WEIGHT
    weights = organs * blurred(blurred(clipped[1] - clipped[0], 1) ** 2, 2) + 1e-30
    moved = (flow * weights[:, None]).sum(axis=(0, 2, 3)) / weights.sum()
    length = (np.linalg.norm(flow, axis=1) * weights).sum() / weights.sum()
    contrast = _edge_contrast(low, high, organs) * np.sign(moved[0])
    return _Motion(float(factor * moved[0]), float(np.linalg.norm(moved) / (length or 1)), contrast)


def _edge_contrast(low: np.ndarray, high: np.ndarray, organs: np.ndarray) -> float:
    """The log of the brightness below the broad edges that move, over that above them.

    The diaphragm is the one edge that is broad, and has a deep dark region on one side.
    """
    _, rows, cols = low.shape
    reach, breadth = max(2, rows // 6), max(1, cols // 5)
    broad = ndimage.uniform_filter1d((low + high) / 2, breadth, axis=2) + _NOISE_FLOOR
    below, above = (
        ndimage.correlate1d(broad, np.arange(-reach, reach + 1) * side > 0, axis=1, mode="nearest")
        for side in (1, -1)
    )
    step = np.log(below / above)
    change = ndimage.uniform_filter1d(np.log((low + _NOISE_FLOOR) / (high + _NOISE_FLOOR)), breadth)
    moving = organs * step * ndimage.gaussian_filter1d(change, rows / 40, axis=1)
    # An edge that moves down darkens the pixels that it crosses if it is brighter below.
    weights = np.maximum(moving * np.sign((moving * np.abs(moving)).sum()), 0) ** 2
    return float((weights * step).sum() / (weights.sum() or 1))
