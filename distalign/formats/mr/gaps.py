"""Say which frames a scan lacks."""

from __future__ import annotations

import numpy as np

from distalign.formats.groups import grouped


def missing_notes(valid: np.ndarray) -> list[str]:
    """A sentence for each set of slices that lack the same frames of (slice, frame) `valid`."""
    short = np.flatnonzero(~valid.all(axis=1))
    return [
        f"Missing from slice {_runs(np.array(alike))}: frame "
        f"{_runs(np.flatnonzero(~valid[alike[0]]))} of {valid.shape[1]}, counting from 0."
        for alike in grouped(short, lambda index: valid[index].tobytes())
    ]


def _runs(numbers: np.ndarray) -> str:
    """As in "2, 5-9"."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
