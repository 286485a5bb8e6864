"""How a report names the volumes or bins of a result."""

from __future__ import annotations

import numpy as np
import xarray as xr

from distalign.stacking.bins import bin_phases, bin_title

_DIRECTIONS = {1: "inhaling", 0: "", -1: "exhaling"}


def volume_titles(result: xr.Dataset) -> list[str]:
    """Such as "Bin 0 · 0% phase · end-inhale · 14.2 mm"."""
    numbers, settings = result["volume"].values.tolist(), result.attrs["settings"]
    amplitude, direction = result["volume_amplitude"].values, result["volume_direction"].values
    names = [f"Volume {number}" for number in numbers]
    stages = [_DIRECTIONS[own] for own in direction.tolist()]
    if count := settings.get("bins"):
        phases = bin_phases(numbers, count, settings["bin_by"], bool(direction.any()))
        names = [
            f"Bin {number} · {bin_title(phase, settings['bin_by'])}"
            for number, phase in zip(numbers, phases, strict=True)
        ]
        if len(numbers) == count:  # a selection may lack either end
            stages[np.nanargmin(amplitude)], stages[0] = "end-exhale", "end-inhale"
    levels = [f"{mm:z.1f} mm" if np.isfinite(mm) else "never seen" for mm in amplitude]
    return [" · ".join(filter(None, parts)) for parts in zip(names, stages, levels, strict=True)]
