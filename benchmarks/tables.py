"""Rows of figures as Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np


def show(rows: Iterable[Mapping[str, Any]], digits: int = 2) -> None:
    """Print a table whose columns are the keys of the first row, each row as it comes."""
    for number, row in enumerate(rows):
        if number == 0:
            print("\n|", " | ".join(row), "|\n" + "| --- " * len(row) + "|")
        cells = (f"{v:.{digits}f}" if isinstance(v, float) else str(v) for v in row.values())
        print("|", " | ".join(cells), "|", flush=True)


def geometric_mean(values: Sequence[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))
