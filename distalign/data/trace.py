"""A breathing signal that was recorded beside the scan, by a belt, a marker or a navigator."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.data.digests import checksum, digest

STEP_S = 0.01  # finer samples say nothing more about breathing


@dataclass(frozen=True, eq=False)
class Trace:
    """Finite samples on the recorder's own clock, of unknown scale and polarity."""

    seconds: np.ndarray  # (sample,), rising, and not necessarily evenly
    values: np.ndarray  # (sample,)

    def digest(self) -> str:
        return digest(len(self.seconds), checksum(self.seconds), checksum(self.values))

    def thinned(self) -> Trace:
        """The means over each `STEP_S`, if that at least halves the number of samples."""
        step = ((self.seconds - self.seconds[0]) / STEP_S).astype(int)
        starts = np.flatnonzero(np.r_[True, step[1:] != step[:-1]])
        if 2 * len(starts) > len(step):
            return self
        counts = np.diff(starts, append=len(step))
        seconds, values = (
            np.add.reduceat(one, starts, dtype=float) / counts
            for one in (self.seconds, self.values)
        )
        return Trace(seconds, values)
