"""Whole commands, timed as a user would time them."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    peak_gb: float
    cpu_seconds: float


def program(*arguments: object) -> Cost:
    """The cost of one process."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    assert process.stderr
    complaints = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed:\n{complaints}")
    unit = 1 if sys.platform == "darwin" else 1024
    seconds = time.perf_counter() - start
    return Cost(seconds, usage.ru_maxrss * unit / 1e9, usage.ru_utime + usage.ru_stime)


def python(*arguments: object) -> Cost:
    """The cost of one Python process."""
    return program(sys.executable, *arguments)


def distalign(*arguments: object) -> Cost:
    """The cost of one distalign command."""
    return python("-m", "distalign", *arguments)


def xarray_copy(source: object, target: object) -> Cost:
    """The floor: copying a store with plain xarray."""
    code = (
        "import sys, xarray as xr\n"
        "tree = xr.open_datatree(sys.argv[1], engine='zarr', chunks={}, consolidated=False)\n"
        "tree.to_zarr(sys.argv[2], mode='w', consolidated=False)"
    )
    return python("-c", code, source, target)


def median(costs: list[Cost]) -> Cost:
    """The middle run by time."""
    return sorted(costs)[len(costs) // 2]
