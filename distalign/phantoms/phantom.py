"""A scan of a breathing torso, together with the truth behind it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import xarray as xr

from distalign.phantoms import scoring, tissues
from distalign.phantoms.acquisition import Acquisition
from distalign.phantoms.anatomy import LPS_TO_BODY, Anatomy, regridded
from distalign.phantoms.breathing import Breathing, Breaths, Heart, Trace
from distalign.phantoms.drawing import drawn
from distalign.phantoms.filters import slice_profile
from distalign.phantoms.mishaps import Artefact, Mishap, Transient
from distalign.phantoms.motion import ChestMotion
from distalign.phantoms.options import taken_from
from distalign.phantoms.scene import Scene

StillScan = tuple[np.ndarray, np.ndarray, np.ndarray]

REFERENCES = 4
SCORED_SIZE = 96  # larger images are scored on a regular subset of their pixels
VOXEL_RANGE_MM = (2, 4)  # of the still chest, whose voxels are otherwise as wide as the pixels


def torso(
    slices: int = 16,
    frames: int = 40,
    size: int = 96,
    *,
    seed: int = 0,
    anatomy: StillScan | None = None,
    lesion_mm: float = tissues.LESION_MM,
    protocol: str = Acquisition.protocol,
    interval_s: float = Acquisition.interval_s,
    orientation: str = Acquisition.orientation,
    upside_down: bool = Acquisition.upside_down,
    thickness_mm: float | None = None,
    noise: float = Acquisition.noise,
    flicker: float = Acquisition.flicker,
    depth_mm: float = Breathing.depth_mm,
    period_s: float = Breathing.period_s,
    irregularity: float = Breathing.irregularity,
    symmetric: bool = Breathing.symmetric,
    dwell_at_inhale: bool = Breathing.dwell_at_inhale,
    drift_mm: float = Breathing.drift_mm,
    deep_breaths: int = Breathing.deep_breaths,
    hysteresis: float = Breathing.hysteresis,
    heartbeat: float = Breathing.heartbeat,
    trace: Trace | None = None,
    mishaps: Sequence[Mishap] = (),
) -> Phantom:
    """Simulate a free-breathing 2D multi-slice MR scan of a torso, with a known breathing state.

    Parameters
    ----------
    slices, frames, size : int
        Each slice is imaged `frames` times, in `size` x `size` pixels over 400 mm.
    seed : int
        Decides the anatomy, the breaths, the heartbeats and the noise.
    anatomy : tuple of arrays, optional
        A still (slice, row, col) volume, its ``[col, row, slice, 1]`` to LPS affine and its lung
        mask, to move in place of the drawn chest.
    lesion_mm : float
        The diameter of a bright lesion in the liver, below the right dome. 0 leaves it out.
    protocol : {"interleaved", "odd-even", "sequential", "gated"}
        The order of the images. A gated scan takes one in each heartbeat.
    interval_s : float
        The time between images, unless they are gated.
    orientation : {"sagittal", "coronal", "axial", "oblique"}
    upside_down : bool
        Reverses the rows, and so the order of the slices.
    thickness_mm : float, optional
        The thickness of a slice; 0 for none. By default it is 8, or the spacing if that is less.
    noise, flicker : float
        The Rician sigma as a share of the liver's brightness, and the standard deviation of each
        frame's log brightness.
    depth_mm, period_s : float
        The amplitude and period of a typical breath.
    irregularity, hysteresis, heartbeat : float
        The strengths of variation between breaths, of the tissue's lag and of the heart's
        contraction. 0 turns each off.
    symmetric : bool
        Makes breaths sinusoidal, with no dwell at end-exhale.
    dwell_at_inhale : bool
        Makes breaths dwell at end-inhale instead. It turns a recorded trace upside down.
    drift_mm : float
        A steady change of amplitude from the first image to the last.
    deep_breaths : int
        The number of breaths of 2.3 times the amplitude.
    trace : tuple of arrays, optional
        Recorded times in seconds and amplitudes in mm, in place of simulated breaths.
    mishaps : sequence
        Any of `Spikes`, `HotPixels`, `Zippers`, `Dropouts`, `Ghosts`, `Transient`, `DeadSlice`,
        `FrozenSlice`, `BulkMotion` and `Contrast`. They leave anatomy, breaths and noise alone.

    Returns
    -------
    Phantom
        The scan, as ``dataset``, and the truth behind it.

    Examples
    --------
    >>> from distalign.phantoms import torso
    >>> phantom = torso(slices=4, frames=10, size=32, orientation="coronal")
    >>> phantom.dataset["image"].shape
    (4, 10, 32, 32)
    >>> phantom.excess_error(phantom.depth, cost="depth")
    0.0
    """
    given = locals()
    acquisition, breathing = taken_from(given, Acquisition), taken_from(given, Breathing)
    return Phantom(
        acquisition, breathing, seed=seed, anatomy=anatomy, lesion_mm=lesion_mm, mishaps=mishaps
    )


@lru_cache(maxsize=4)
def _drawn_chest(seed: int, voxel_mm: float) -> tuple[Anatomy, ChestMotion]:
    """Kept for the next scan of the same subject, since drawing takes longer than a small scan."""
    (stream,) = np.random.SeedSequence(seed).spawn(1)
    still = drawn(np.random.default_rng(stream), voxel_mm)
    return still, ChestMotion(still)


class Phantom:
    """A simulated scan and its truth.

    Attributes
    ----------
    time, depth, inhaling : (slice, frame) arrays
        The seconds from the first frame, the mm that the right dome has moved towards the feet,
        and whether that is rising.
    spoilt, enhancement : (slice, frame) arrays
        Whether an artefact struck the frame, and the share of signal that contrast has added to
        the liver.
    posture_mm : (slice, frame, 3) array
        The LPS mm by which bulk motion has shifted the body, at the centre of the field of view.
    affine : (4, 4) array
        Takes ``[col, row, slice, 1]`` to LPS mm.
    dome : (3,) array
        The LPS mm of the top of the right dome at depth 0.
    thickness_mm, lesion_mm : float
        The thickness of a slice and the diameter of the lesion. Each is 0 if there is none.
    breath_mm : float
        The range of `depth` from its 5th to its 95th percentile.
    """

    def __init__(
        self,
        acquisition: Acquisition,
        breathing: Breathing,
        *,
        seed: int = 0,
        anatomy: StillScan | None = None,
        lesion_mm: float = tissues.LESION_MM,
        mishaps: Sequence[Mishap] = (),
    ) -> None:
        if not isinstance(mishaps, Sequence) or not all(isinstance(m, Mishap) for m in mishaps):
            raise ValueError(f"mishaps must be a list such as [Spikes()], not {mishaps!r}")
        if not 0 <= lesion_mm < np.inf:
            raise ValueError(f"lesion_mm must be 0 or more, not {lesion_mm}")
        # Separate streams, so that changing one option leaves the rest of the subject alone.
        streams = np.random.SeedSequence(seed).spawn(5 + len(mishaps))
        breath_rng, heart_rng = map(np.random.default_rng, streams[1:3])  # 0 draws the chest
        self._noise_seed, self._reference_seed = streams[3:5]
        self._acquisition = acquisition

        voxel_mm = float(np.clip(acquisition.pixel_mm, *VOXEL_RANGE_MM))
        if anatomy is None:
            still, motion = _drawn_chest(seed, voxel_mm)
        else:
            still = regridded(*anatomy, voxel_mm)
            motion = ChestMotion(still)
        self._motion = motion
        self.dome = motion.dome @ LPS_TO_BODY
        self.affine = acquisition.affine(
            motion.field_centre() @ LPS_TO_BODY, motion.outline() @ LPS_TO_BODY
        )
        step = LPS_TO_BODY @ self.affine[:3, 2]
        spacing_mm = float(np.linalg.norm(step))
        self.thickness_mm, self.lesion_mm = acquisition.thickness(spacing_mm), lesion_mm
        self._lesion = tissues.lesion_centre(still, motion, lesion_mm)
        still = tissues.with_lesion(tissues.scaled(still, motion), self._lesion, lesion_mm)
        profile = slice_profile(step / spacing_mm, self.thickness_mm / still.voxel_mm)

        self._heart = Heart(breathing.heartbeat, acquisition.longest_s, heart_rng)
        instants = acquisition.instants(self._heart)
        self._start_s = instants.min()
        self.time = instants - self._start_s
        self._breaths = Breaths(breathing, self.time.max(), breath_rng)
        self.depth = self._breaths.depth(self.time)
        self.inhaling = self._breaths.inhaling(self.time)
        self.breath_mm = float(np.ptp(np.percentile(self.depth, [5, 95])))

        self._scene = Scene(
            still, motion, acquisition.pixel_mm, profile, tuple(mishaps), self.time.max()
        )
        self.posture_mm = self._scene.posture(self.time)[..., :3] @ LPS_TO_BODY
        self.enhancement = self._scene.enhancement(self.time)[0]
        self.spoilt = np.zeros(self.time.shape, bool)
        self._artefacts: list[tuple[Artefact, np.ndarray, np.random.SeedSequence]] = []
        for mishap, stream in zip(mishaps, streams[5:], strict=True):
            if isinstance(mishap, Artefact):
                when, how = stream.spawn(2)
                spoilt = mishap.spoilt(self.time.shape, np.random.default_rng(when))
                self._artefacts.append((mishap, spoilt, how))
                self.spoilt |= spoilt

    @cached_property
    def dataset(self) -> xr.Dataset:
        """The subject as the scanner gives it, in the cohort layout."""
        image = self._images()
        thickness = {"thickness_mm": float(self.thickness_mm)} if self.thickness_mm else {}
        return xr.Dataset(
            {
                "image": (("slice", "frame", "row", "col"), image),
                "time": (("slice", "frame"), self.time.copy()),
            },
            attrs={"affine": self.affine.tolist(), **thickness},
        )

    @cached_property
    def references(self) -> np.ndarray:
        """The slices that `excess_error` stacks on: a seeded few of those that move."""
        travel = np.array([self._scene.body.travel(self._points(i)) for i in range(len(self.time))])
        moving = np.flatnonzero(travel >= 0.4 * travel.max())
        return np.sort(np.random.default_rng(self._reference_seed).permutation(moving)[:REFERENCES])

    @property
    def left_dome(self) -> np.ndarray:
        """The LPS mm of the top of the left dome, beside the heart, at depth 0."""
        return self._motion.left_dome @ LPS_TO_BODY

    @property
    def left_dome_travel(self) -> float:
        """The share of `depth` by which `left_dome` descends in a breath of `breath_mm`."""
        depth, rest = max(self.breath_mm, 1.0), self._motion.left_dome
        moved = self._motion.carried(rest[None], self._motion.weights(np.array([[depth, 0, 0]])))
        return float((moved[0, 0, 0] - rest[0]) / depth)

    def path(self, points: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The LPS mm at `times` of the tissue that is at (..., 3) LPS `points` at depth 0.

        Bulk motion counts, and `points` are in the posture before it. The result's shape is that of
        `times` followed by that of `points`.
        """
        points = np.asarray(points, float)
        if points.shape[-1:] != (3,) or not np.isfinite(points).all():
            raise ValueError(f"points must be finite and (..., 3); their shape is {points.shape}")
        places = self._scene.carried(points.reshape(-1, 3) @ LPS_TO_BODY.T, *self._moments(times))
        return (places @ LPS_TO_BODY).reshape(*np.shape(times), *points.shape)

    def lesion_path(self, times: np.ndarray) -> np.ndarray:
        """The (..., 3) LPS mm of the lesion's centre at `times`."""
        if not self.lesion_mm:
            raise ValueError("the phantom has no lesion, because lesion_mm is 0")
        return self.path(self._lesion @ LPS_TO_BODY, times)

    def lesion_masks(
        self, shape: tuple[int, ...], affine: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lesion at its mean place, and all that it sweeps in the scan, taking it to be rigid.

        Both are (slice, row, col) masks on a grid with this shape and affine.
        """
        path = self.lesion_path(self.time.ravel())
        mean, swept = (
            scoring.balls(shape, np.asarray(affine), centres, self.lesion_mm / 2)
            for centres in (path.mean(axis=0, keepdims=True), path)
        )
        return mean, swept

    def render(self, slice: int, times: np.ndarray) -> np.ndarray:
        """(time, row, col) float32 frames of one slice, free of noise, flicker and artefacts."""
        return self._scene.frames(self._points(slice), *self._moments(times))

    def navigator(self, slice: int, times: np.ndarray) -> np.ndarray:
        """(time, row, col) frames of one slice as the scanner would give them, with fresh noise."""
        rng = np.random.default_rng([*self._noise_seed.generate_state(1), slice])
        frames = [self._acquisition.recorded(one, rng) for one in self.render(slice, times)]
        return np.array(frames, np.int16)

    def excess_error(self, state: np.ndarray, *, cost: str = "image") -> float:
        """Score stacking by the nearest (slice, frame, component) state: 0 best, 1 random.

        With ``cost="image"`` a wrong frame costs its squared difference from the same slice at
        the right instant, both noise-free. With ``cost="depth"`` it costs its error in depth.
        A frame that was left out has a state of NaN.
        """
        state = np.atleast_3d(np.asarray(state, float))
        if state.ndim != 3 or state.shape[:2] != self.time.shape:
            raise ValueError(f"state must be {self.time.shape} x components, not {state.shape}")
        if np.isinf(state).any():
            raise ValueError("state holds infinite values")
        if cost not in ("image", "depth"):
            raise ValueError(f"cost must be 'image' or 'depth', not {cost!r}")
        costs = self._image_costs if cost == "image" else self._depth_costs
        return scoring.excess_error(state, self.references, costs)

    def stacking_error_mm(self, source: np.ndarray, reference: int) -> float:
        """The mean error in depth of (volume, slice) frames, against slice `reference`'s."""
        stacked = self._stacked_depth(source)
        return float(np.abs(np.delete(stacked, reference, axis=0) - stacked[reference]).mean())

    def spread_mm(self, source: np.ndarray) -> float:
        """How far in depth (volume, slice) frames are from their volume's median, on average.

        Only the middle half of the slices counts, since the outer ones hardly move.
        """
        slices = len(self.depth)
        middle = self._stacked_depth(source)[slices // 4 : max(3 * slices // 4, 1)]
        return float(np.abs(middle - np.median(middle, axis=0)).mean())

    def _stacked_depth(self, source: np.ndarray) -> np.ndarray:
        """The (slice, volume) depth of (volume, slice) frames."""
        source = np.asarray(source)
        if source.ndim != 2 or source.shape[1] != len(self.depth):
            raise ValueError(f"source must be volumes x {len(self.depth)}, not {source.shape}")
        return np.take_along_axis(self.depth, source.T, axis=1)

    @cached_property
    def _image_costs(self) -> np.ndarray:
        slices, frames = self.time.shape
        stride = -(-self._acquisition.size // SCORED_SIZE)
        costs = np.empty((len(self.references), slices, frames, frames), np.float32)
        for index, own in enumerate(self.time):
            times = np.append(own, self.time[self.references])
            pictures = self._scene.frames(self._points(index, stride), *self._moments(times))
            squares = scoring.squared_differences(pictures[frames:], pictures[:frames])
            costs[:, index] = squares.reshape(-1, frames, frames)
        return costs

    @cached_property
    def _depth_costs(self) -> np.ndarray:
        return np.abs(self.depth[self.references][:, None, :, None] - self.depth[:, None, :])

    def drive(self, times: np.ndarray) -> np.ndarray:
        """The (time, 3) depth, lag and squeeze."""
        times = np.asarray(times, float).ravel()
        squeeze = self._heart.squeeze(times + self._start_s)
        return np.c_[self._breaths.depth(times), self._breaths.lag(times), squeeze]

    def _images(self) -> np.ndarray:
        """The (slice, frame, row, col) images, with their noise and artefacts."""
        scan, noise_rng = self._acquisition, np.random.default_rng(self._noise_seed)
        artefacts = [(kind, at, np.random.default_rng(seed)) for kind, at, seed in self._artefacts]
        images = np.empty((*self.time.shape, scan.size, scan.size), np.int16)
        weights = self._moments(self.time)[1].reshape(*self.time.shape, 3)
        for index, series in enumerate(images):
            for frame, signal in enumerate(self._signals(index, weights[index])):
                striking = [(kind, rng) for kind, at, rng in artefacts if at[index, frame]]
                for artefact, rng in striking:
                    signal = artefact.received(signal, rng)
                series[frame] = scan.recorded(signal, noise_rng)
                for artefact, rng in striking:
                    series[frame] = artefact.stored(series[frame], series[:frame], rng)
        return images

    def _signals(self, index: int, weights: np.ndarray) -> np.ndarray:
        """The (frame, row, col) signal that the body gives in one slice."""
        points, times = self._points(index), self.time[index]
        signals = self._scene.frames(points, times, weights)
        for artefact, spoilt, _ in self._artefacts:
            if isinstance(artefact, Transient):
                early = spoilt[index]
                added = self._scene.unsaturated(points, times[early], weights[early])
                signals[early] += artefact.excess(len(times))[early, None, None] * added
        return signals

    def _moments(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The times in a row, and the (time, 3) weights of the motion at them."""
        return np.asarray(times, float).ravel(), self._motion.weights(self.drive(times))

    def _points(self, index: int, stride: int = 1) -> np.ndarray:
        """The (3, row, col) mm along (down, left, back) of a slice's pixels."""
        size = self._acquisition.size
        row, col = np.mgrid[:size:stride, :size:stride]
        number = np.full_like(row, range(len(self.time))[index])
        return np.tensordot(LPS_TO_BODY @ self.affine[:3], [col, row, number, np.ones_like(row)], 1)
