"""Which samples of two datasets were taken at the same time. Times are rising seconds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distalign.alignment.links import PARTNERS, to_match
from distalign.errors import UsageError

_REACH = 0.55  # of the finer step: a little over half, so that a sample midway has a partner
_GAP = 1.5  # steps between two samples, beyond which at least one is missing
_FEWEST_PAIRS = 3  # fewer are a coincidence, as of clocks in different units that both start at 0
_TOLD_S = 3600


def step_of(seconds: np.ndarray) -> float:
    """The usual time from one sample to the next."""
    return float(np.median(np.diff(seconds)))


def nearest_in_time(seconds: np.ndarray, wanted: np.ndarray, reach: float) -> np.ndarray:
    """For each wanted time the number of the nearest sample, or -1 if none is within `reach`."""
    nearest = np.searchsorted((seconds[1:] + seconds[:-1]) / 2, wanted)
    return np.where(np.abs(seconds[nearest] - wanted) <= reach, nearest, -1)


def simultaneous(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(pair, 2) sample numbers: each sample of the slower dataset, and the other's nearest."""
    if step_of(first) < step_of(second):
        return simultaneous(second, first)[:, ::-1]
    partner = nearest_in_time(second, first, _REACH * step_of(second))
    return np.c_[np.arange(len(first)), partner][partner >= 0]


def pairs_by_time(
    times: Sequence[np.ndarray], names: Sequence[str]
) -> dict[tuple[int, int], np.ndarray]:
    """The pairs between datasets that overlap. Of very many, each keeps only some partners."""
    starts, ends = (np.array([own[end] for own in times]) for end in (0, -1))
    wanted = set(to_match(len(times)))
    if len(times) > PARTNERS + 1:
        # Random partners may not overlap. The one that has run the longest by then does, if any.
        order = np.argsort(starts).tolist()
        longest = order[0]
        for n in order[1:]:
            wanted.add((min(longest, n), max(longest, n)))
            longest = n if ends[n] > ends[longest] else longest
    found = {(n, m): simultaneous(times[n], times[m]) for n, m in sorted(wanted)}
    pairs = {key: own for key, own in found.items() if len(own) >= _FEWEST_PAIRS}
    if alone := set(range(len(times))).difference(*pairs):
        n, lasts = min(alone), ends - starts
        m = int(n == 0)
        raise UsageError(
            f"the times of {names[n]} do not overlap those of the other datasets: it lasts "
            f"{lasts[n]:.6g} s, and {names[m]} lasts {lasts[m]:.6g} s and starts "
            f"{_apart(starts[m] - starts[n])}; give all times on one clock, and in seconds"
        )
    return pairs


def _apart(seconds: float) -> str:
    """A great difference is not spelt out, since beside a clock from 0 it is the time of day."""
    side = "later" if seconds > 0 else "earlier"
    return f"{abs(seconds):.6g} s {side}" if abs(seconds) < _TOLD_S else f"over an hour {side}"


def covered(seconds: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Whether each wanted time lies between two samples that have no gap between them."""
    after = np.clip(np.searchsorted(seconds, wanted), 1, len(seconds) - 1)
    before_s, after_s = seconds[after - 1], seconds[after]
    return (
        (before_s <= wanted) & (wanted <= after_s) & (after_s - before_s < _GAP * step_of(seconds))
    )


def interpolated(seconds: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """(sample, ...) values at other times, by a cubic spline; outside them, the nearest value."""
    from scipy.interpolate import CubicSpline  # slow to import, and only times need it

    found = CubicSpline(seconds, values)(wanted)
    outside = ~covered(seconds, wanted)
    found[outside] = values[nearest_in_time(seconds, wanted[outside], np.inf)]
    return found
