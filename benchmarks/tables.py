"""Rows of figures as Markdown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def show(rows: Sequence[Mapping[str, Any]], digits: int = 2) -> None:
    """Print a table whose columns are the keys of the first row."""
    print("\n|", " | ".join(rows[0]), "|\n" + "| --- " * len(rows[0]) + "|")
    for row in rows:
        cells = (f"{v:.{digits}f}" if isinstance(v, float) else str(v) for v in row.values())
        print("|", " | ".join(cells), "|", flush=True)


def geometric_mean(values: Sequence[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))
