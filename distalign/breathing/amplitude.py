"""From any method's state to each frame's amplitude in mm, and its direction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.breathing.domes import Domes, dome_descents
from distalign.breathing.estimate import Estimate
from distalign.breathing.signals import PerSlice, breath_limits, linear_fit
from distalign.breathing.slice_set import STILL, SliceSet, main_slices
from distalign.breathing.timeline import VerifiedTimes
from distalign.manifold.nearest import nearest_points

# Empirical, from development on phantoms and cines.
_HEAD_FOOT_SHARE = 0.4  # of all motion, above which it is called head-foot
_MOVING_MOST = 5  # where no dome shows, the one slice in this many that moves most stands for it
_LEAST_SD = 0.3  # of an estimate's amplitudes


@dataclass(frozen=True)
class Scale:
    """What an estimate's amplitudes mean in the body."""

    mm_per_unit: float
    exhaled: float  # the amplitude of end-exhale
    breath: float  # an ordinary breath's
    head_foot: bool  # false where the main motion is in another direction, as in a heart
    domes: Domes

    def mm(self, amplitude: PerSlice) -> PerSlice:
        """From end-exhale."""
        return [self.mm_per_unit * (own - self.exhaled) for own in amplitude]

    def breath_mm(self, mm_per_unit: float | None) -> float | None:
        """How far something that moves at this rate goes in an ordinary breath."""
        return None if mm_per_unit is None else mm_per_unit * self.breath


def scale_of(slices: SliceSet, estimate: Estimate, known: np.ndarray) -> Scale:
    """The scale of the dome that moves more. The (slice,) `known` amplitudes make the breath."""
    amplitude = estimate.amplitude
    main = main_slices(known * (slices.change(amplitude) + 1e-30))
    low, high = breath_limits([amplitude[n] for n in main])
    domes = dome_descents(slices, amplitude) if estimate.head_foot else Domes()
    if domes.greater is not None and domes.greater > 0:
        return Scale(domes.greater, float(low), float(high - low), True, domes)
    deviation = np.maximum([z.std() for z in amplitude], _LEAST_SD)
    per_unit = (slices.reliability(amplitude) > STILL) / deviation
    footward = _of_those_moving_most(slices.footward_mm(amplitude) * per_unit)
    motion = _of_those_moving_most(slices.motion_mm(amplitude) * per_unit)
    head_foot = estimate.head_foot and footward > _HEAD_FOOT_SHARE * motion
    return Scale(
        footward if head_foot else motion, float(low), float(high - low), head_foot, Domes()
    )


def from_reference(states: PerSlice, amplitude: np.ndarray, reference: int) -> PerSlice:
    """Amplitudes for a method that gives only states: the `reference` slice's, at each state."""
    return [amplitude[nearest_points(state, states[reference])] for state in states]


def directions(states: PerSlice, times: VerifiedTimes | None, known: np.ndarray) -> PerSlice:
    """1 for each frame that is inhaling, -1 exhaling, and 0 where that is not known."""
    if times is None:
        return [np.zeros(len(state)) for state in states]
    rate = times.rate
    if not times.dense:
        # Frames a heartbeat apart give a rough slope; what the state shows of it refines that.
        rate = rate + linear_fit(np.concatenate(states), rate)
    return times.timeline.split(np.sign(rate) * known[times.timeline.slice_of])


def _of_those_moving_most(values: np.ndarray) -> float:
    return float(np.sort(values)[-max(1, len(values) // _MOVING_MOST) :].mean())
