"""Varied phantom scans, from easy to hopeless, each decided by its seed."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.public_data import thoraxes, traces
from distalign.phantoms import (
    PROTOCOLS,
    BulkMotion,
    Contrast,
    DeadSlice,
    Dropouts,
    FrozenSlice,
    Ghosts,
    HotPixels,
    Mishap,
    Spikes,
    Transient,
    Zippers,
)

PLANE_SHARES = {"sagittal": 0.4, "coronal": 0.2, "axial": 0.25, "oblique": 0.15}
THINNEST_TORSO_MM = 240  # front to back; slices that span it need not overlap

# In each, either the images do not show the breath or the slices share too few of its states.
HOPELESS: dict[str, dict[str, Any]] = {
    "no breathing": {"depth_mm": 0, "heartbeat": 0, "drift_mm": 0.05},
    "drowned in noise": {"noise": 4.0, "depth_mm": 3, "drift_mm": 0, "size": 64},
    "too few frames": {"protocol": "sequential", "frames": 4},
    "heartbeat alone": {"depth_mm": 0, "heartbeat": 2, "drift_mm": 0.05},
    "faint breathing": {"depth_mm": 0.1, "drift_mm": 0, "noise": 0.3},
    "slow breathing": {"protocol": "sequential", "frames": 12, "period_s": 16},
    "locked to the breath": {
        "protocol": "interleaved",
        "slices": 20,
        "period_s": 3.6,
        "irregularity": 0.02,
    },
}
MISHAPS = (
    "Spikes",
    "HotPixels",
    "Zippers",
    "Dropouts",
    "Ghosts",
    "Transient",
    "BulkMotion",
    "Contrast",
    "DeadSlice",
    "FrozenSlice",
)


def kind(seed: int) -> str:
    """Any 30 seeds in a row hold 3 "hopeless" scans, 10 with a "mishap" and 17 "clean" ones."""
    if seed % 10 == 0:
        return "hopeless"
    return "mishap" if seed % 10 in (1, 4, 7) or seed % 30 == 8 else "clean"


def traits(seed: int) -> tuple[str, ...]:
    """The name of the scan's hopeless trait, or those of its mishaps. A clean scan has none."""
    if kind(seed) == "hopeless":
        return (list(HOPELESS)[seed // 10 % len(HOPELESS)],)
    if kind(seed) == "clean":
        return ()
    rng = np.random.default_rng([seed, 1])
    return tuple(rng.choice(MISHAPS, 2 if rng.random() < 0.25 else 1, replace=False).tolist())


def varied(seed: int, data: Path | None = None) -> dict[str, Any]:
    """Options for `torso`, and `timed`. `kind` and `traits` say what is wrong with the scan."""
    rng = np.random.default_rng(seed)
    slices = int(rng.integers(12, 37))
    options: dict[str, Any] = {
        "seed": seed,
        "slices": slices,
        "frames": int(rng.choice([20, 30, 40, 60])),
        "size": int(rng.choice([64, 80, 96])),
        "protocol": str(rng.choice(PROTOCOLS)),
        "orientation": str(rng.choice(list(PLANE_SHARES), p=list(PLANE_SHARES.values()))),
        "thickness_mm": min(rng.uniform(4, 12), THINNEST_TORSO_MM / slices),
        "upside_down": rng.random() < 0.3,
        "timed": rng.random() < 0.75,
        "noise": float(np.exp(rng.uniform(np.log(0.01), np.log(0.3)))),
        "flicker": float(rng.choice([0, 0, 0.08])),
        "depth_mm": rng.uniform(7, 25),
        "period_s": rng.uniform(3, 6),
        "irregularity": rng.uniform(0.5, 2),
        "symmetric": rng.random() < 0.2,
        "dwell_at_inhale": rng.random() < 0.15,
        "drift_mm": float(rng.choice([0, 0, 4])),
        "deep_breaths": int(rng.choice([0, 0, 1])),
        "hysteresis": rng.uniform(0, 1.5),
        "heartbeat": rng.uniform(0, 1.5),
    }
    if kind(seed) == "hopeless":
        return options | {"deep_breaths": 0} | HOPELESS[traits(seed)[0]]
    options["mishaps"] = [_mishap(name, rng, options) for name in traits(seed)]
    if data and seed % 3 == 0:
        options |= real_parts(rng, data)
    return options


def _mishap(name: str, rng: np.random.Generator, options: dict[str, Any]) -> Mishap:
    """A mishap of this name, at a strength that a physicist would notice."""
    between, share = rng.uniform, rng.uniform(0.01, 0.08)
    phase_axis = "row" if options["orientation"] == "axial" else "col"
    inner = int(rng.integers(options["slices"] // 4, 3 * options["slices"] // 4))
    match name:
        case "Spikes":
            return Spikes(strength=between(0.4, 2), share=share)
        case "HotPixels":
            return HotPixels(strength=between(8, 60), share=share, count=int(rng.integers(1, 6)))
        case "Zippers":
            position = between(0.15, 0.85)
            return Zippers(
                strength=between(1, 4), share=share, position=position, phase_axis=phase_axis
            )
        case "Dropouts":
            shape = str(rng.choice(["band", "blob"]))
            return Dropouts(
                strength=between(0.6, 1), share=share, shape=shape, width_mm=between(50, 120)
            )
        case "Ghosts":
            copies = int(rng.integers(1, 4))
            return Ghosts(
                strength=between(0.2, 0.5), share=share, copies=copies, phase_axis=phase_axis
            )
        case "Transient":
            return Transient(strength=between(0.6, 2), frames=int(rng.integers(1, 6)))
        case "BulkMotion":
            return _bulk_motion(rng)
        case "Contrast":
            return Contrast(
                strength=between(0.4, 1.5),
                at=between(0.15, 0.7),
                uptake_s=between(8, 30),
                washout_s=between(120, 600),
            )
        case "DeadSlice":
            return DeadSlice(slice=inner, noise=rng.random() < 0.5)
        case "FrozenSlice":
            return FrozenSlice(slice=inner)
    raise ValueError(f"no mishap is named {name!r}")


def _bulk_motion(rng: np.random.Generator) -> BulkMotion:
    direction = rng.normal(size=3) * [1, 0.4, 1]  # the table hinders motion from front to back
    shift_mm = rng.uniform(5, 15) * direction / np.linalg.norm(direction)
    rotation_deg = rng.uniform(-2, 2, 3) if rng.random() < 0.5 else np.zeros(3)
    at = rng.uniform(0.15, 0.85)
    return BulkMotion(
        shift_mm=tuple(shift_mm.tolist()),
        rotation_deg=tuple(rotation_deg.tolist()),
        at=at,
        over_s=rng.uniform(1, 8) if rng.random() < 0.5 else 0.0,
        back_at=at + (1 - at) * rng.uniform(0.3, 0.8) if rng.random() < 0.25 else None,
    )


def real_parts(rng: np.random.Generator, data: Path) -> dict[str, Any]:
    """A real chest, to be moved by a real trace."""
    chests, recordings = list(thoraxes(data).values()), list(traces(data).values())
    return {
        "anatomy": chests[rng.integers(len(chests))],
        "trace": recordings[rng.integers(len(recordings))],
    }
