"""Varied phantom scans, from easy to hopeless, each decided by its seed."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.public_data import thoraxes, traces
from distalign.phantoms import ORIENTATIONS, PROTOCOLS

HOPELESS: tuple[dict[str, Any], ...] = (
    {"depth_mm": 0, "heartbeat": 0, "drift_mm": 0.05},
    {"noise": 2.0, "depth_mm": 4},
    {"depth_mm": 0.5, "noise": 0.3},
    {"depth_mm": 0, "heartbeat": 2, "drift_mm": 0.05},
    {"orientation": "axial", "slices": 10, "timed": False},
    {"protocol": "sequential", "frames": 8},
    {"protocol": "sequential", "drift_mm": 40, "depth_mm": 6},
    {"protocol": "sequential", "period_s": 14, "irregularity": 2.5},
    {"protocol": "interleaved", "slices": 20, "period_s": 3.6, "irregularity": 0.1},
    {"noise": 1.0, "timed": False},
)


def varied(seed: int, data: Path | None = None) -> dict[str, Any]:
    """Options for `torso`, and `timed`. One scan in five is given a hopeless trait."""
    rng = np.random.default_rng(seed)
    options: dict[str, Any] = {
        "seed": seed,
        "slices": int(rng.integers(8, 26)),
        "frames": int(rng.choice([20, 30, 40, 60])),
        "size": int(rng.choice([64, 80, 96])),
        "protocol": str(rng.choice(PROTOCOLS)),
        "orientation": str(rng.choice(ORIENTATIONS, p=[0.55, 0.2, 0.15, 0.1])),
        "upside_down": rng.random() < 0.3,
        "timed": rng.random() < 0.75,
        "noise": float(np.exp(rng.uniform(np.log(0.01), np.log(0.3)))),
        "flicker": float(rng.choice([0, 0, 0.08])),
        "depth_mm": rng.uniform(7, 25),
        "period_s": rng.uniform(3, 6),
        "irregularity": rng.uniform(0.5, 2),
        "symmetric": rng.random() < 0.2,
        "drift_mm": float(rng.choice([0, 0, 4])),
        "deep_breaths": int(rng.choice([0, 0, 1])),
        "hysteresis": rng.uniform(0, 1.5),
        "heartbeat": rng.uniform(0, 1.5),
    }
    if seed % 5 == 0:
        return options | {"deep_breaths": 0} | HOPELESS[seed // 5 % len(HOPELESS)]
    if data and seed % 3 == 0:
        options |= real_parts(rng, data)
    return options


def real_parts(rng: np.random.Generator, data: Path) -> dict[str, Any]:
    """A real chest, to be moved by a real trace."""
    chests, recordings = list(thoraxes(data).values()), list(traces(data).values())
    return {
        "anatomy": chests[rng.integers(len(chests))],
        "trace": recordings[rng.integers(len(recordings))],
    }
