"""A subject's tracks as xarray, with their masks and a verdict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from distalign.breathing.signals import ORDINARY_BREATH
from distalign.data.schema import Schema, Variable
from distalign.data.verdicts import DOUBTFUL, worst
from distalign.modelling.grid import Grid
from distalign.modelling.tracking import Box, Tracked
from distalign.motion.appearance import tissue_level
from distalign.verbs.model.stored import StoredModel, variable_of
from distalign.verbs.track.inputs import Drawing, coefficients_of

_ALONG = ("structure", "axis")
TRACKS = Schema(
    "track",
    {
        "midposition": Variable(_ALONG, "time-averaged place of the centre", "mm"),
        "path": Variable(("structure", "instant", "axis"), "place in each usable frame", "mm"),
        "bin_path": Variable(("structure", "bin", "axis"), "place in each bin", "mm"),
        "peak_to_peak": Variable(_ALONG, "range over all usable frames", "mm"),
        "breath": Variable(_ALONG, "range from the 5th to the 95th percentile", "mm"),
        "volume": Variable(("structure",), "volume of the mask in the mid-position", "ml"),
        "bin_volume": Variable(("structure", "bin"), "volume of the mask in each bin", "ml"),
        "itv": Variable(("structure",), "volume swept in all usable frames", "ml"),
        "itv_of_bins": Variable(("structure",), "volume swept in the bins", "ml"),
    },
    coordinates=False,
)
_MOST_RESIZED = 1.4
# Empirical, from phantoms, a real chest and two real livers. `docs/track.md` lists them.
_MOST_STRAIN, _MOST_RESIDUAL, _LEAST_BRIGHTNESS, _NEAR_MM = 0.5, 0.12, 0.05, 10


@dataclass(frozen=True)
class Masks:
    """A structure's masks, in a box of the model's grid."""

    grid: Grid
    box: Box
    midposition: np.ndarray
    bins: np.ndarray  # (bin, z, y, x)
    itv: np.ndarray

    @classmethod
    def of(cls, tracked: Tracked, model: StoredModel) -> Masks:
        states = np.r_[0 * model.bins[:1], model.bins, tracked.extreme_states(model.coefficients)]
        box, masks = tracked.masks(states, model.grid)
        bins = masks[1 : 1 + len(model.bins)]
        return cls(model.grid, box, masks[0].copy(), bins.copy(), masks.max(axis=0))

    @property
    def kinds(self) -> dict[str, np.ndarray]:
        """Those that are one volume each, by what they are called."""
        return {
            "midposition": self.midposition,
            "ITV": self.itv,
            "ITV of bins": self.bins.max(axis=0),
        }

    def whole(self, part: np.ndarray) -> np.ndarray:
        """One of them on the whole grid."""
        volume = np.zeros(self.grid.shape, np.uint8)
        volume[self.box] = part
        return volume

    def ml(self, part: np.ndarray) -> np.ndarray:
        return part.sum(axis=(-3, -2, -1)) * self.grid.spacing**3 / 1000


def tracks_of(model: StoredModel, drawing: Drawing) -> tuple[xr.Dataset, dict[str, Masks]]:
    """The result, and the masks of each structure that is not a point."""
    drawn_at = coefficients_of(drawing.drawn_on, model)
    stacks = list(map(model.acquired, model.stacks))
    tracked = [Tracked.of(one, model.motion, drawn_at, stacks) for one in drawing.structures]
    masks = {
        one.structure.name: Masks.of(one, model)
        for one in tracked
        if one.structure.mask is not None
    }
    rows = [_row(one, masks.get(one.structure.name), model) for one in tracked]
    of_the_model = model.whole.attrs["quality"]
    doubts = [*_doubts(tracked, model), *_resized(tracked, masks)]
    quality = {
        "verdict": worst([of_the_model["verdict"], *[DOUBTFUL] * bool(doubts)]),
        "reasons": [*of_the_model["reasons"], *doubts],
        "structures": len(rows),
        "largest_range_mm": float(max(row["peak_to_peak"].max() for row in rows)),
        "largest_itv_ml": max(
            (float(r["itv"]) for r in rows if np.isfinite(r["itv"])), default=None
        ),
    }
    result = TRACKS.dataset(
        {name: np.array([row[name] for row in rows]) for name in TRACKS.variables},
        {"quality": quality, "drawn_on": drawing.drawn_on},
    )
    frames = {key: ("instant", own) for key, own in model.frames.items() if key != "coefficient"}
    names = [one.name for one in drawing.structures]
    labels = {"structure": names, "axis": ["x", "y", "z"], "bin_title": ("bin", model.bin_titles)}
    result = result.assign_coords(labels | frames | {"bin": range(len(model.bins))})
    return result.assign_attrs(summary=_summary(result)), masks


def _row(tracked: Tracked, masks: Masks | None, model: StoredModel) -> dict[str, np.ndarray]:
    path = tracked.path(model.coefficients)[:, ::-1]
    row = {
        "midposition": tracked.points.mean(axis=0)[::-1],
        "path": path,
        "bin_path": tracked.path(model.bins)[:, ::-1],
        "peak_to_peak": np.ptp(path, axis=0),
        "breath": np.ptp(np.quantile(path, ORDINARY_BREATH, axis=0), axis=0),
        "bin_volume": masks.ml(masks.bins) if masks else np.full(len(model.bins), np.nan),
    }
    volumes = map(masks.ml, masks.kinds.values()) if masks else np.full(3, np.nan)
    row |= dict(zip(("volume", "itv", "itv_of_bins"), volumes, strict=True))
    return {name: np.round(values, 3) for name, values in row.items()}


def _doubts(tracked: list[Tracked], model: StoredModel) -> Iterator[str]:
    """Where the model may be wrong, though it is right as a whole."""
    cells, residual = model.motion.grid, variable_of(model.whole, "residual")
    brightness = np.abs(model.grid.resampled(model.midposition, cells))
    around = _NEAR_MM * np.r_[np.zeros((1, 3)), np.eye(3), -np.eye(3)]
    least = _LEAST_BRIGHTNESS * tissue_level(brightness)
    for one in tracked:
        name = repr(one.structure.name)
        if cells.sampled(brightness, one.points[:, None] + around).max() < least:
            yield f"{name} lies where there is no signal, so its motion is a guess"
        elif np.median(one.strain()) > _MOST_STRAIN:
            yield f"{name} lies where organs slide, so its motion may be of either side"
        elif np.median(cells.sampled(residual, one.points)) > _MOST_RESIDUAL:
            yield f"the model does not explain the frames around {name}; is it near the heart?"


def _resized(tracked: list[Tracked], masks: dict[str, Masks]) -> Iterator[str]:
    for drawn in (one.structure for one in tracked):
        if drawn.mask is not None:
            ml, own = drawn.mask.sum() * abs(np.linalg.det(drawn.affine)) / 1000, masks[drawn.name]
            if not 1 / _MOST_RESIZED < (now := own.ml(own.midposition)) / ml < _MOST_RESIZED:
                yield (
                    f"{drawn.name!r} was drawn with {ml:.2g} ml and has {now:.2g} ml on the "
                    "model's voxels; fit the model with a finer spacing"
                )


def _summary(result: xr.Dataset) -> str:
    first, count = result.isel(structure=0), result.sizes["structure"]
    ranges = ", ".join(f"{mm:.1f}" for mm in first["peak_to_peak"].values)
    swept = f" and sweeps {first['itv']:.1f} ml" if np.isfinite(first["itv"]) else ""
    return (
        f"{first['structure'].item()!r}, drawn on {result.attrs['drawn_on']}, moves {ranges} mm "
        f"along x, y and z{swept}" + f"; and {count - 1} more" * (count > 1)
    )
