"""The look that the redrawn figures share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure


@contextmanager
def figure(folder: Path, number: int, title: str, panels: int = 1) -> Iterator[Any]:
    """The axes of the paper's figure `number`, which is saved on leaving."""
    drawing = Figure((5.5 if panels == 1 else 2.7 * panels, 3.3), layout="constrained")
    drawing.suptitle(f"Fig. {number}: {title}")
    yield drawing.subplots(1, panels)
    drawing.savefig(folder / f"paper-{number:02}.png", dpi=75)


def against_weight(axes: Any, weights: Sequence[float], runs: np.ndarray, label: str) -> None:
    """Plot the mean and the range of (run, weight) scores."""
    axes.fill_between(weights, runs.min(axis=0), runs.max(axis=0), alpha=0.2)
    axes.plot(weights, runs.mean(axis=0), "o-", label=f"mean and range of {len(runs)}")
    axes.set(xscale="log", xlabel="C", ylabel=label)
    axes.set_xticks(weights, [f"{weight:g}" for weight in weights])
    axes.minorticks_off()
