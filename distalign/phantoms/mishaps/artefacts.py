"""Mishaps that spoil some of the frames. Strengths are in the liver's brightness, unless said."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from distalign.phantoms.acquisition import BRIGHTEST, FIELD_OF_VIEW_MM, LIVER_BRIGHTNESS
from distalign.phantoms.options import require

PHASE_AXES = ("row", "col")
TRANSIENT_DECAYS = 3.0  # time constants, after which 5% is left and the state counts as steady


class Artefact(ABC):
    """A fault that acts on the signal before noise is added, or on the image after."""

    @abstractmethod
    def spoilt(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Which frames of a scan of this (slice, frame) shape it acts on."""

    def received(self, signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The (row, col) signal of a spoilt frame, which may be complex."""
        return signal

    def stored(
        self, image: np.ndarray, earlier: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The (row, col) image of a spoilt frame, given the slice's earlier ones."""
        return image


@dataclass(frozen=True, kw_only=True)
class _Sporadic(Artefact):
    """Strikes a random `share` of the frames, one at least, or the (slice, frame) pairs `at`."""

    strength: float = 1.0
    share: float = 0.03
    at: tuple[tuple[int, int], ...] | None = None

    def __post_init__(self) -> None:
        require(self, "strength", 0 < self.strength < np.inf, "positive")
        require(self, "share", 0 < self.share <= 1, "above 0 and at most 1")

    def spoilt(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        spoilt = np.zeros(shape, bool)
        if self.at is None:
            count = max(round(self.share * spoilt.size), 1)
            spoilt.flat[rng.choice(spoilt.size, count, replace=False)] = True
        for index, frame in self.at or ():
            require(self, "at", 0 <= index < shape[0] and 0 <= frame < shape[1], f"within {shape}")
            spoilt[index, frame] = True
        return spoilt


@dataclass(frozen=True, kw_only=True)
class Spikes(_Sporadic):
    """A spark adds to one sample of k-space, and so lays a plane wave over the image.

    `frequency` is (row, col) cycles per pixel. By default each spike lies anywhere in k-space.
    """

    strength: float = 0.6
    frequency: tuple[float, float] | None = None

    def received(self, signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size = len(signal)
        frequency = self.frequency or rng.choice(np.fft.fftfreq(size), 2)
        cycles = np.add.outer(*np.outer(frequency, np.arange(size))) + rng.uniform()
        return signal + self.strength * LIVER_BRIGHTNESS * np.exp(2j * np.pi * cycles)


@dataclass(frozen=True, kw_only=True)
class HotPixels(_Sporadic):
    """`count` pixels, anywhere in the image, are far too bright."""

    strength: float = 20.0
    count: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "count", self.count >= 1, "1 or more")

    def stored(
        self, image: np.ndarray, earlier: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        hot = image.astype(float)
        hot.flat[rng.integers(hot.size, size=self.count)] += self.strength * LIVER_BRIGHTNESS
        return np.minimum(hot, BRIGHTEST)


@dataclass(frozen=True, kw_only=True)
class Zippers(_Sporadic):
    """Stray RF of one frequency draws a line of noise along `phase_axis`.

    The frequency sets the line's `position`, as a share of the field of view along the readout.
    """

    strength: float = 1.5
    position: float = 0.6
    phase_axis: str = "col"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "position", 0 <= self.position <= 1, "from 0 to 1")
        require(self, "phase_axis", self.phase_axis in PHASE_AXES, f"one of {PHASE_AXES}")

    def received(self, signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size = len(signal)
        # The source is not locked to the scanner, so every line of k-space meets it at a new phase.
        along = np.fft.ifft(np.exp(2j * np.pi * rng.uniform(size=size)), norm="ortho")
        across = np.sinc(np.arange(size) - self.position * (size - 1))
        line = self.strength * LIVER_BRIGHTNESS * np.outer(across, along)
        return signal + (line if self.phase_axis == "col" else line.T)


@dataclass(frozen=True, kw_only=True)
class Dropouts(_Sporadic):
    """A "band" or "blob" in the body, `width_mm` across, loses the share `strength` of signal."""

    strength: float = 0.8
    shape: str = "band"
    width_mm: float = 60.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "strength", self.strength <= 1, "at most 1")
        require(self, "shape", self.shape in ("band", "blob"), "'band' or 'blob'")
        require(self, "width_mm", self.width_mm > 0, "positive")

    def received(self, signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        magnitude = np.abs(signal)
        centre = rng.choice(np.argwhere(magnitude >= np.percentile(magnitude, 80)))
        offset_mm = (np.indices(signal.shape).T - centre).T * FIELD_OF_VIEW_MM / len(signal)
        if self.shape == "band":
            angle = rng.uniform(0, np.pi)
            distance_mm = np.cos(angle) * offset_mm[0] + np.sin(angle) * offset_mm[1]
        else:
            distance_mm = np.hypot(*offset_mm)
        return signal * (1 - self.strength * 0.5 ** ((2 * distance_mm / self.width_mm) ** 4))


@dataclass(frozen=True, kw_only=True)
class Ghosts(_Sporadic):
    """Lines of k-space that differ periodically repeat the body evenly along `phase_axis`.

    Each of the `copies` has the share `strength` of the signal. One copy is a Nyquist ghost.
    """

    strength: float = 0.3
    copies: int = 2
    phase_axis: str = "col"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "copies", self.copies >= 1, "1 or more")
        require(self, "phase_axis", self.phase_axis in PHASE_AXES, f"one of {PHASE_AXES}")

    def received(self, signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shifts = len(signal) * np.arange(1, self.copies + 1) // (self.copies + 1)
        copies = [np.roll(signal, shift, PHASE_AXES.index(self.phase_axis)) for shift in shifts]
        phases = np.exp(2j * np.pi * rng.uniform(size=self.copies))
        return signal + self.strength * np.tensordot(phases, copies, 1)


@dataclass(frozen=True, kw_only=True)
class Transient(Artefact):
    """Each slice's first `frames` are taken before steady state, and are too bright.

    In the first, tissue of long T1 has the share `strength` more signal; fat has hardly any more.
    """

    strength: float = 1.0
    frames: int = 3

    def __post_init__(self) -> None:
        require(self, "strength", 0 < self.strength < np.inf, "positive")
        require(self, "frames", self.frames >= 1, "1 or more")

    def excess(self, count: int) -> np.ndarray:
        """The share of signal that tissue of long T1 gains, in each of `count` frames."""
        elapsed = np.arange(count) / self.frames
        return self.strength * np.exp(-TRANSIENT_DECAYS * elapsed) * (elapsed < 1)

    def spoilt(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return np.broadcast_to(self.excess(shape[1]) > 0, shape)


@dataclass(frozen=True, kw_only=True)
class _WholeSlice(Artefact):
    """Strikes one `slice`, by default the middle one, in every frame from `start` on."""

    slice: int | None = None
    start: int = 0

    def spoilt(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        index = shape[0] // 2 if self.slice is None else self.slice
        require(self, "slice", 0 <= index < shape[0], f"from 0 to {shape[0] - 1}")
        require(self, "start", 0 <= self.start < shape[1], f"from 0 to {shape[1] - 1}")
        spoilt = np.zeros(shape, bool)
        spoilt[index, self.start :] = True
        return spoilt


@dataclass(frozen=True, kw_only=True)
class DeadSlice(_WholeSlice):
    """A slice loses the share `strength` of its signal, and without `noise` as much of that."""

    strength: float = 1.0
    noise: bool = True

    def __post_init__(self) -> None:
        require(self, "strength", 0 < self.strength <= 1, "above 0 and at most 1")

    def received(self, signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (1 - self.strength) * signal if self.noise else signal

    def stored(
        self, image: np.ndarray, earlier: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return image if self.noise else (1 - self.strength) * image


@dataclass(frozen=True, kw_only=True)
class FrozenSlice(_WholeSlice):
    """From frame `start` on, a slice repeats the frame before that, noise and all."""

    start: int = 1

    def __post_init__(self) -> None:
        require(self, "start", self.start >= 1, "1 or more")

    def stored(
        self, image: np.ndarray, earlier: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return earlier[-1]
