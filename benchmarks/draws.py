"""The command line of a benchmark that draws its cases from seeds."""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path


def seeds_and_data(about: str | None, first: int, cases: int) -> tuple[range, Path | None]:
    """It silences warnings too, since every verdict but `good` raises one."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--data", type=Path, help="the folder of public scans")
    parser.add_argument("--first", type=int, default=first, help="the first seed")
    parser.add_argument("--cases", type=int, default=cases)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    return range(given.first, given.first + given.cases), given.data
