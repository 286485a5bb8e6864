"""The breathing state of every frame: the stage whose result the later stages take."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import chain

import numpy as np
from scipy.special import ndtr

from distalign.breathing import auto, paper, rank
from distalign.breathing.amplitude import Scale, directions, from_reference, scale_of
from distalign.breathing.analysis import MovingSlice, SliceAnalysis, motion_weights
from distalign.breathing.dead_slices import dead_slices
from distalign.breathing.diagnostics import Diagnostics, diagnose
from distalign.breathing.estimate import Estimate
from distalign.breathing.limits import check_frames
from distalign.breathing.navigator import Navigated, with_navigator
from distalign.breathing.reference import most_informative, reference_slice
from distalign.breathing.review import Events, Reviewed
from distalign.breathing.settings import StateSettings
from distalign.breathing.signals import PerSlice
from distalign.breathing.slice_set import STILL, SliceSet
from distalign.breathing.surrogate import Agreement, synchronise
from distalign.breathing.timeline import breathing_period, verify_times
from distalign.breathing.uncertainty import Uncertainty, calibration_errors, noise_variances
from distalign.data.stack import Stack
from distalign.errors import DataError
from distalign.manifold.matching import Links
from distalign.motion.appearance import shrink_factor

_TOLERANCE = 0.1  # of a breath: by definition, confidence is the chance of an error below this


class Joined(StrEnum):
    """How a stack was put on the scale of another."""

    BY_PICTURES = "by their pictures"
    BY_BREATHS = "by taking their breaths to be equal"
    CONTRARY = "by their breaths, against their pictures"


@dataclass(frozen=True)
class BreathingState:
    """Where every frame of one stack stands in the breath. Floats are NaN for unusable frames."""

    coordinates: np.ndarray  # (slice, frame, component); frames that are near belong together
    amplitude: np.ndarray  # (slice, frame), mm from end-exhale
    direction: np.ndarray  # (slice, frame): 1 inhaling, -1 exhaling, 0 unknown
    left_out: np.ndarray  # (slice, frame), a `LeftOut` for each
    weight: np.ndarray  # (slice,), the paper's c
    still: np.ndarray  # (slice,), whether no motion stands out from the noise
    known: np.ndarray  # (slice,), whether its amplitudes are known, from pixels or from time
    variance_share: np.ndarray  # (slice,), of the change in the images; 0 where that is noise
    slices: dict[int, MovingSlice]  # by number, the PCA and registration of each that changes
    dead: list[int]  # the slices that should move, and do not
    reference: int  # the slice to stack around
    scale: Scale
    uncertainty: Uncertainty
    timed: bool  # whether the images bear out the frames' times
    linked: bool  # whether those times also link the slices, in a state-space model
    period_s: float | None
    signal: Agreement | None  # of a belt or navigator, with the amplitudes found without it
    events: Events
    diagnostics: Diagnostics
    checksums: list[int]  # of the slices that it was found from, and then of any navigator
    navigator: bool | None  # whether its navigator was used; None if it has none
    joined: Joined | None = None  # None if the scale is its own

    @property
    def valid(self) -> np.ndarray:
        """(slice, frame), true for the usable frames."""
        return np.isfinite(self.coordinates[..., 0])

    @property
    def breath_mm(self) -> float:
        """The amplitude of an ordinary breath."""
        return self.scale.mm_per_unit * self.scale.breath

    @property
    def confidence(self) -> np.ndarray:
        """(slice, frame), the chance that the amplitude is right to a tenth of a breath."""
        apart, sd = self.amplitude - self.uncertainty.likeliest, self.uncertainty.sd + 1e-9
        near = _TOLERANCE * self.breath_mm
        return (ndtr((apart + near) / sd) - ndtr((apart - near) / sd)).astype(np.float32)

    @property
    def variables(self) -> dict[str, np.ndarray]:
        """The arrays that are stored, by their stored names."""
        names = ("valid", "left_out", "amplitude", "direction", "confidence", "weight", "still")
        uptake = {} if self.events.enhancement is None else {"enhancement": self.events.enhancement}
        return {"state": self.coordinates} | {name: getattr(self, name) for name in names} | uptake


def breathing_state(
    reviewed: Reviewed,
    links: Sequence[Sequence[Links]],
    stack: Stack,
    settings: StateSettings,
    navigator: Navigated | None = None,
) -> BreathingState:
    """Align the analysed slices of a stack. `links` are the paper's matchings, in batches."""
    analyses = reviewed.analyses
    check_frames([len(analysis.frames) for analysis in analyses])
    reference = reference_slice(analyses, settings.reference_slice)
    variances = np.array([a.moving.variance if a.moving else 0 for a in analyses])
    weight = motion_weights(variances, settings.max_weight)
    slices = _moving_slices(analyses, weight, stack)
    # The default's estimate gives every method its scale, and is what its error is judged by.
    estimate, signal = _estimate(slices, stack)
    guided = navigator and with_navigator(estimate, slices, navigator)
    estimate = guided or estimate
    state, amplitude, linked = estimate.state, estimate.amplitude, estimate.linked
    if settings.method != "auto":
        state, linked = _embedded(slices, links, settings), False
        place = slices.numbers.tolist().index(reference)
        amplitude = from_reference(state, amplitude[place], place)
    elif settings.reference_slice is None:
        reference = int(slices.numbers[most_informative(slices, state)])

    reliability = slices.reliability(estimate.own)
    clear = (reliability > STILL) | (reliability == reliability.max())
    known, scale = clear | linked, scale_of(slices, estimate, clear | estimate.linked)
    times = verify_times(slices.times, amplitude, known.astype(float))
    shown = clear * [own.appearance.denoised.var(axis=0).sum() for own in slices.slices]
    share, grid = shown / shown.sum(), _Grid(analyses, stack.shape[1])
    still = grid.by_slice(reliability <= STILL, True)
    return BreathingState(
        coordinates=grid.by_frame(state),
        amplitude=grid.by_frame(mm := scale.mm(amplitude), np.concatenate(mm).mean()),
        direction=np.nan_to_num(grid.by_frame(directions(state, times, known))).astype(np.int8),
        left_out=np.stack([analysis.left_out for analysis in analyses]),
        weight=weight,
        still=still,
        known=grid.by_slice(known),
        variance_share=grid.by_slice(share),
        slices=dict(zip(slices.numbers.tolist(), slices.slices, strict=True)),
        dead=dead_slices(analyses, grid.by_slice(slices.change(estimate.own)), still),
        reference=reference,
        scale=scale,
        uncertainty=_uncertainty(slices, estimate, scale, grid),
        timed=times is not None,
        linked=linked,
        period_s=breathing_period(times, amplitude, known) if times else None,
        signal=signal and replace(signal, values=[]),
        events=reviewed.events,
        diagnostics=diagnose(slices, state, amplitude, share, times, scale.head_foot),
        checksums=[own.checksum for own in (*analyses, navigator) if own],
        navigator=bool(guided) if navigator else None,
    )


def _moving_slices(analyses: Sequence[SliceAnalysis], weight: np.ndarray, stack: Stack) -> SliceSet:
    moving = {number: a.moving for number, a in enumerate(analyses) if a.moving}
    if not moving:
        raise DataError(
            "every frame of each slice is the same picture, so there is nothing to sort"
        )
    numbers, factor = np.array(list(moving)), shrink_factor(*stack.shape[2:])
    frames = [analyses[n].frames for n in numbers]
    times = None if stack.time is None else [stack.time[n, analyses[n].frames] for n in numbers]
    slices = list(moving.values())
    return SliceSet(slices, numbers, frames, weight[numbers], times, stack.affine, factor)


def _estimate(slices: SliceSet, stack: Stack) -> tuple[Estimate, Agreement | None]:
    """A trace is compared with the estimate made without it, and only then used."""
    estimate = auto.estimate(slices)
    if stack.signal is None or slices.times is None:
        return estimate, None
    known = estimate.linked | (slices.reliability(estimate.own) > STILL)
    amplitude = [np.where(one, z, np.nan) for one, z in zip(known, estimate.amplitude, strict=True)]
    agreement = synchronise(stack.signal, slices.times, amplitude)
    return auto.estimate(slices, agreement.values) if agreement.certain else estimate, agreement


def _embedded(
    slices: SliceSet, links: Sequence[Sequence[Links]], settings: StateSettings
) -> PerSlice:
    """The state by a method other than the default."""
    if len(slices.slices) == 1 or settings.method == "rank":
        return rank.embed(slices.slices)
    graphs = [own.graph for own in slices.slices if own.graph]
    return paper.embed(graphs, list(chain(*links)), slices.weights, settings)


@dataclass(frozen=True)
class _Grid:
    """Takes what is known of the moving slices and their usable frames to all of both."""

    analyses: Sequence[SliceAnalysis]
    frames: int

    def by_frame(self, values: PerSlice, unchanging: float = 0) -> np.ndarray:
        grid = np.full((len(self.analyses), self.frames, *values[0].shape[1:]), np.nan, np.float32)
        remaining = iter(values)
        for row, analysis in zip(grid, self.analyses, strict=True):
            row[analysis.frames] = next(remaining) if analysis.moving else unchanging
        return grid

    def by_slice(self, values: np.ndarray, unchanging: float = 0) -> np.ndarray:
        rows = np.full((len(self.analyses), *values.shape[1:]), unchanging, values.dtype)
        rows[[analysis.moving is not None for analysis in self.analyses]] = values
        return rows


def _uncertainty(slices: SliceSet, estimate: Estimate, scale: Scale, grid: _Grid) -> Uncertainty:
    """In mm. A slice that never changes may be anywhere in the breath."""
    mm = scale.mm(estimate.amplitude)
    draws = grid.by_slice(calibration_errors(slices, estimate).swapaxes(0, 1)).swapaxes(0, 1)
    noise_sd = scale.mm_per_unit * np.sqrt(noise_variances(slices, estimate))
    return Uncertainty(
        likeliest=grid.by_frame(mm, np.concatenate(mm).mean()),
        own=grid.by_frame(estimate.own),
        draws=scale.mm_per_unit * draws,
        noise_sd=grid.by_slice(noise_sd, np.concatenate(mm).std()),
    )
