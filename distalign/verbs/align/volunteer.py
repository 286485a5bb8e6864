"""A stacked subject as a dataset to align with other volunteers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from distalign.alignment.gates import gates_of
from distalign.alignment.volunteers import Breaths, breaths_of, coordinates
from distalign.errors import DataError
from distalign.store.reading import reading

_DOUBTFUL_WEIGHT = 0.3


@dataclass(frozen=True)
class Volunteer:
    """A subject's breathing, and how far it is believed."""

    breaths: Breaths
    weight: float
    doubts: tuple[str, ...]


def volunteer_of(result: xr.Dataset) -> Volunteer:
    """Landmarks among the frames of the slices that move."""
    quality = result.attrs["quality"]
    if quality["verdict"] == "failed":
        raise DataError(f"its stacking failed: {'; '.join(quality['reasons'])}")
    with reading():
        moving = result["valid"].values & ~result["still"].values[:, None]
        columns = [result[name].values[moving] for name in ("state", "amplitude", "direction")]
    weight = _DOUBTFUL_WEIGHT if quality["reasons"] else 1.0
    return Volunteer(breaths_of(*columns), weight, tuple(quality["reasons"]))


def volunteer_variables(
    load: Callable[[], xr.Dataset],
    volunteer: Volunteer,
    embedding: np.ndarray,
    levels: np.ndarray,
    edges: np.ndarray | None,
) -> dict[str, np.ndarray]:
    """Common coordinates of a subject's volumes and frames, from its landmarks' `embedding`."""
    result = load()
    with reading():
        names = ("state", "amplitude", "source", "volume_amplitude")
        state, amplitude, source, volume_amplitude = (result[name].values for name in names)
    # A volume's state is that of the reference slice, or of the first that saw it.
    reference = result.attrs["reference_slice"]
    shows = np.where(source[:, reference] >= 0, reference, (source >= 0).argmax(axis=1))
    own = state[shows, source[np.arange(len(source)), shows]]
    volumes = coordinates(volunteer.breaths, embedding, own, volume_amplitude)
    gates = {} if edges is None else {"gate": gates_of(volumes[:, 0], edges)}
    return {
        **gates,
        "embedding": volumes,
        "paired": np.ones(len(volumes), bool),
        "frame_embedding": coordinates(volunteer.breaths, embedding, state, amplitude),
        "volume_at": np.nanargmin(np.abs(volumes[:, :1] - levels), axis=0),
    }
