"""One-to-one correspondences between two datasets, by the Hungarian algorithm (section 2.3)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment


@dataclass(frozen=True)
class Links:
    """The entries of a sparsified kernel U between datasets `first` and `second`."""

    first: int
    second: int
    rows: np.ndarray  # samples of `first`
    cols: np.ndarray  # samples of `second`
    strength: np.ndarray


def best_matching(
    first: int, second: int, similarity: np.ndarray, forbidden: np.ndarray | None = None
) -> Links:
    """The matching of greatest total similarity (0 to 1) that uses no `forbidden` pair.

    Samples of the larger dataset are left over, and so is one whose every partner is forbidden.
    """
    # One forbidden pair costs more than all allowed pairs can gain.
    gain = similarity if forbidden is None else np.where(forbidden, -len(similarity), similarity)
    rows, cols = linear_sum_assignment(gain, maximize=True)
    allowed = gain[rows, cols] >= 0
    rows, cols = rows[allowed].astype(np.int32), cols[allowed].astype(np.int32)
    return Links(first, second, rows, cols, similarity[rows, cols])


def partners(datasets: int, gaps: Sequence[int] = (1, 2, 4, 8, 16)) -> list[tuple[int, int]]:
    """A bounded number of partners for each dataset; the far ones keep errors from adding up."""
    return [(n, n + gap) for gap in gaps for n in range(datasets - gap)]
