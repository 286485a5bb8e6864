"""What the user says of which samples belong together: pairs, or times."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from distalign.alignment.links import Pairs
from distalign.alignment.timing import pairs_by_time
from distalign.errors import UsageError
from distalign.verbs.align.inputs import Datasets


@dataclass(frozen=True)
class Pairing:
    """With neither, the settings say how samples are paired."""

    pairs: Pairs | None = None
    times: list[np.ndarray] | None = None  # seconds since the first sample of any dataset

    @classmethod
    def of(cls, datasets: Datasets, pairs: Pairs | None, times: Any) -> Pairing:
        """`times` has a file or an array for each dataset."""
        if times is None:
            return cls(pairs)
        if datasets.volunteers:
            raise UsageError("volunteers were not scanned at one time; give no times")
        if isinstance(times, str | os.PathLike) or not isinstance(times, Iterable):
            raise UsageError("times must be a list, with a file or an array for each dataset")
        from distalign.formats.tables.times import times_on_one_clock

        names = list(datasets.loaders)
        seconds = times_on_one_clock(list(times), names)
        return cls(pairs_by_time(seconds, names), seconds)
