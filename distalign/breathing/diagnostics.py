"""Signs that a breathing state is wrong, which need neither the truth nor any volume."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.breathing.signals import PerSlice, breath_limits, standardised
from distalign.breathing.slice_set import SliceSet, main_slices
from distalign.breathing.timeline import Timeline, VerifiedTimes
from distalign.manifold.embedding import separation

# Empirical, from the verdicts on phantoms.
_MIRRORED = 0.4  # of the greatest motion of any slice
_UNBROKEN = 0.1  # breaths for each frame, below which frames look like one series
_EXHALED_QUANTILE = 0.1
_LEAST_SHIFTS, _STANDARD_ERRORS = 4, 3.5  # for a mean shift to be more than chance
_LEAST_MAIN_SLICES, _LOCKSTEP_AUTOCORRELATION = 5, 0.3
_SKEWNESS_SD, _LOG_MOTION_SD = 0.5, 0.3  # between slices, at which `lockstep` is 1
_LEAST_MM = 1e-3


@dataclass(frozen=True)
class Diagnostics:
    """`docs/quality.md` says what each one means."""

    separation: float
    mirrored_slices: list[int]
    breaths_per_slice: float
    creep: float
    lockstep: float


def diagnose(
    slices: SliceSet,
    state: PerSlice,
    amplitude: PerSlice,
    variance_share: np.ndarray,
    times: VerifiedTimes | None,
    head_foot: bool,
) -> Diagnostics:
    """Judge a state by the slices whose motion stands out from the noise, and so has a share."""
    clear = np.flatnonzero(variance_share)
    shown, main = [amplitude[n] for n in clear], main_slices(variance_share)
    timeline = times.timeline if times else None
    steps = _steps(amplitude, timeline, clear) if timeline and not timeline.interleaved() else None
    footward = slices.footward_mm(amplitude)
    mirrored = head_foot & (footward < -_MIRRORED * np.abs(footward).max())
    return Diagnostics(
        separation=separation([own[:, :2] for own in state]),
        mirrored_slices=slices.numbers[mirrored].tolist(),
        breaths_per_slice=float(np.median([_breaths(z) for z in shown])),
        creep=_creep(shown, steps),
        lockstep=_lockstep(slices, amplitude, main) if steps is None else 0.0,
    )


def _breaths(amplitude: np.ndarray) -> float:
    """How many cycles a slice's frames, in their order, pass through."""
    radians = float(np.sqrt(np.mean(np.diff(standardised(amplitude)) ** 2)))
    return len(amplitude) * radians / (2 * np.pi)


def _steps(amplitude: PerSlice, timeline: Timeline, clear: np.ndarray) -> np.ndarray:
    """The step in amplitude from each slice's last frame to the next slice's first."""
    earlier, later = timeline.pairs(1)
    first, second = timeline.slice_of[earlier], timeline.slice_of[later]
    between = (first != second) & np.isin(first, clear) & np.isin(second, clear)
    joint = np.concatenate(amplitude)
    return joint[later[between]] - joint[earlier[between]]


def _creep(amplitude: PerSlice, steps: np.ndarray | None) -> float:
    """How far, in breaths, amplitude shifts from each slice to the next; 0 if it may be chance.

    It shows in the `steps` between slices taken one after another. With no times, a rise or fall
    within every slice stands in for those, if its frames look like one unbroken series.
    """
    if steps is not None:
        shifts = [steps]
    elif np.median([_breaths(z) / len(z) for z in amplitude]) < _UNBROKEN:
        slopes = [np.polyfit(np.linspace(0, 1, len(z)), z, 1)[0] for z in amplitude]
        # End-exhale shows it more clearly, if each half of the series holds one.
        ends = [np.quantile(h, _EXHALED_QUANTILE) for z in amplitude for h in np.array_split(z, 2)]
        shifts = [np.array(slopes), 2 * np.diff(ends)[::2]]
    else:
        return 0.0
    sure = [
        abs(s.mean())
        for s in shifts
        if len(s) >= _LEAST_SHIFTS and abs(s.mean()) > _STANDARD_ERRORS * s.std() / np.sqrt(len(s))
    ]
    return float(max(sure, default=0) / (np.ptp(breath_limits(amplitude)) + 1e-9))


def _lockstep(slices: SliceSet, amplitude: PerSlice, main: np.ndarray) -> float:
    """Above 1 if each slice seems to have seen only its own part of the breath.

    That happens when a round of slices takes as long as a whole number of breaths. A slice's next
    frame is then like its last, while slices differ in skewness and in how far they move.
    """
    shown = [standardised(amplitude[n]) for n in main]
    autocorrelation = np.median([z[1:] @ z[:-1] / len(z) for z in shown])
    if len(main) < _LEAST_MAIN_SLICES or autocorrelation < _LOCKSTEP_AUTOCORRELATION:
        return 0.0
    logs = np.log(slices.motion_mm(amplitude)[main] + _LEAST_MM)
    uneven = np.std(logs - np.polynomial.Polynomial.fit(main, logs, 2)(main))
    skewness = [(z**3).mean() for z in shown]
    return float(max(np.std(skewness) / _SKEWNESS_SD, uneven / _LOG_MOTION_SD))
