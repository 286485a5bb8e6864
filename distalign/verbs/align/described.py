"""All that the joint stage needs of one dataset, from one look at its samples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from distalign.alignment.inhaling import inhaling_of
from distalign.alignment.scores import Scores, scores_of
from distalign.alignment.shape import Shape, shape_of
from distalign.alignment.trial import Side
from distalign.engine.outcome import Outcome
from distalign.errors import UsageError
from distalign.verbs.align.settings import AlignSettings
from distalign.verbs.align.volunteer import Volunteer, volunteer_of


@dataclass(frozen=True)
class Described:
    """A dataset, or a volunteer's landmark frames."""

    shape: Shape
    side: Side
    volunteer: Volunteer | None = None


def describe_dataset(
    load: Callable[[], np.ndarray],
    file: Path | None,
    seconds: np.ndarray | None,
    settings: AlignSettings,
) -> Outcome:
    """An outcome whose value is `Described`."""
    samples, steps = load(), None
    shape = shape_of(samples, settings)
    if seconds is not None and len(seconds) != shape.size:
        hint = ", under no heading that is a number" * (len(seconds) == shape.size + 1)
        raise UsageError(
            f"it has {shape.size} samples but {len(seconds)} times; give one for each{hint}"
        )
    if file:
        from distalign.formats.tables.samples import voxel_steps

        steps = voxel_steps(file)
    scores = scores_of(samples)
    found = Described(
        shape, Side(scores, shape.noise, seconds, inhaling_of(samples, scores, steps))
    )
    return Outcome("done", "", value=found)


def describe_volunteer(load: Callable[[], Any], settings: AlignSettings) -> Outcome:
    """An outcome whose value is `Described`."""
    volunteer = volunteer_of(load())
    state = volunteer.breaths.state
    shape = shape_of(state, settings)
    found = Described(shape, Side(Scores(state, ()), shape.noise), volunteer)
    return Outcome("done", "", value=found)
