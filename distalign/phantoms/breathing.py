"""How deep the breath is, and where the heart is in its beat, at any instant."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

Trace = tuple[np.ndarray, np.ndarray]  # rising times in seconds, and the mm of travel at each

SAMPLE_S = 0.02
LAG_S = 0.3  # how far tissue trails the diaphragm when `hysteresis` is 1
DEEP_BREATH = 2.3  # times the usual amplitude
SHORTEST_BEAT_S, LONGEST_BEAT_S = 0.6, 1.2


@dataclass(frozen=True, kw_only=True, eq=False)
class Breathing:
    """How the subject breathes. `torso` describes each option."""

    depth_mm: float = 15.0
    period_s: float = 4.0
    irregularity: float = 1.0
    symmetric: bool = False
    dwell_at_inhale: bool = False
    drift_mm: float = 0.0
    deep_breaths: int = 0
    hysteresis: float = 1.0
    heartbeat: float = 1.0
    trace: Trace | None = None

    def __post_init__(self) -> None:
        if not self.period_s > 0:
            raise ValueError(f"period_s must be positive, not {self.period_s}")
        for name in ("depth_mm", "irregularity", "deep_breaths", "hysteresis", "heartbeat"):
            if not getattr(self, name) >= 0:
                raise ValueError(f"{name} must be 0 or more, not {getattr(self, name)}")
        if self.trace is not None:
            time, depth = map(np.asarray, self.trace)
            paired = time.ndim == 1 and time.shape == depth.shape and len(time) > 1
            if not (paired and (np.diff(time) > 0).all() and np.isfinite(depth).all()):
                raise ValueError("trace must be rising times and as many finite depths")


class Breaths:
    """One subject's diaphragm travel through a scan; outside its record it is reflected."""

    def __init__(self, options: Breathing, duration_s: float, rng: np.random.Generator) -> None:
        trace = options.trace
        time, depth = _simulated(options, duration_s, rng) if trace is None else trace
        self._time, self._depth = np.asarray(time, float) - time[0], np.asarray(depth, float)
        if trace is not None and options.dwell_at_inhale:
            self._depth = np.percentile(self._depth, [5, 95]).sum() - self._depth
        self._drift_mm_per_s = options.drift_mm / max(duration_s, SAMPLE_S)
        self._hysteresis = options.hysteresis

    def depth(self, times: np.ndarray) -> np.ndarray:
        """The mm that the right dome has moved towards the feet."""
        end = self._time[-1]
        reflected = end - np.abs(times % (2 * end) - end)
        return np.interp(reflected, self._time, self._depth) + self._drift_mm_per_s * times

    def inhaling(self, times: np.ndarray) -> np.ndarray:
        return self.depth(times + 1e-3) > self.depth(times)

    def lag(self, times: np.ndarray) -> np.ndarray:
        """The mm by which slow tissue trails: positive on inhaling, negative on exhaling."""
        return self._hysteresis * (self.depth(times + LAG_S / 2) - self.depth(times - LAG_S / 2))


class Heart:
    """A heart whose rate wanders, independently of breathing."""

    def __init__(self, strength: float, duration_s: float, rng: np.random.Generator) -> None:
        beat = np.arange(int(duration_s / SHORTEST_BEAT_S) + 2)
        mean_s, phase, wave = rng.uniform(0.75, 1.0), rng.uniform(), rng.uniform(0.2, 0.5)
        length = mean_s * (1 + 0.05 * np.sin(wave * beat) + 0.03 * rng.normal(size=len(beat)))
        length = np.clip(length, SHORTEST_BEAT_S, LONGEST_BEAT_S)
        self._starts = np.r_[0, np.cumsum(length)] - phase * length[0]
        self._strength = strength

    def squeeze(self, times: np.ndarray) -> np.ndarray:
        """0 when the heart is full, and its strength at end-systole."""
        first, span = self._starts[0], np.ptp(self._starts)
        beats = np.interp((times - first) % span + first, self._starts, range(len(self._starts)))
        return self._strength * np.sin(np.pi * np.minimum(beats % 1 / 0.7, 1)) ** 2

    def triggers(self, count: int) -> np.ndarray:
        """The instants of the first `count` beats, each in diastole."""
        return np.interp(np.arange(count) + 1.85, range(len(self._starts)), self._starts)


def _simulated(
    options: Breathing, duration_s: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Breaths that each have their own period, depth and end-exhale level."""
    time = np.arange(0, duration_s + 2 * options.period_s, SAMPLE_S)
    shortest = 0.4
    count = int(time[-1] / (shortest * options.period_s)) + 3
    phase = rng.uniform()
    spread = options.irregularity * np.clip(rng.normal(size=(count, 3)), -2.5, 2.5).T
    period = options.period_s * np.maximum(np.exp(0.13 * spread[0]), shortest)
    peak = options.depth_mm * np.exp(0.16 * spread[1])
    rest = options.depth_mm * 0.05 * spread[2]

    starts = np.r_[0, np.cumsum(period)] - phase * period[0]
    whole = np.flatnonzero((starts[:-1] >= 0) & (starts[1:] <= duration_s))
    if options.deep_breaths > len(whole):
        raise ValueError(
            f"deep_breaths is {options.deep_breaths}, but the scan holds {len(whole)} whole breaths"
        )
    peak[rng.choice(whole, options.deep_breaths, replace=False)] = DEEP_BREATH * options.depth_mm

    number, part = np.divmod(np.interp(time, starts, np.arange(count + 1)), 1)
    breath = number.astype(int)
    # Real breaths go in faster than they go out, and dwell at end-exhale.
    skew, power = (1.0, 2.0) if options.symmetric else (0.85, 3.4)
    cycle = part**skew
    floor = np.where(cycle < 0.5, rest[breath], rest[breath + 1])
    if options.dwell_at_inhale:
        height = 1 - np.abs(np.cos(np.pi * cycle)) ** power
    else:
        height = np.sin(np.pi * cycle) ** power
    return time, floor + (peak[breath] - floor) * height
