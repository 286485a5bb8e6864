"""What the report shows of one fused subject."""

from __future__ import annotations

from functools import partial

import numpy as np
import xarray as xr

from distalign.data.patches import IN_PIXELS
from distalign.data.schema import selected_affine
from distalign.manifold.sampling import evenly_spaced
from distalign.reporting.layers import MOST_VOXELS, anatomy, reduced_shape, scaled_map
from distalign.reporting.panel import Measure, Panel, Section, each_result, numbers
from distalign.reporting.planes import grid_space
from distalign.store.reading import loaded
from distalign.verbs.fuse.settings import FuseSettings

_MOST_POSES = 24
_MAP_SHARE = 1 / 8  # of the voxels, for each of the two maps
_COVERED = 0.95  # the quantile of coverage that is white; a sweep's apex has far more
_NOISES, _AVERAGES = 4, 2  # white is so many times the noise, or the plain average's error
_MEASURES = (
    Measure("held_out_error", "held-out error", decimals=None),
    Measure("noise", "noise", decimals=None),
    Measure("average_error", "plain average's error", decimals=None),
)


def _section(result: xr.Dataset) -> Section:
    quality, count = result.attrs["quality"], result.sizes["pose"]
    small = loaded(result[["pose_of", "embedding"]])
    shown = evenly_spaced(count, _MOST_POSES)
    poses, pose_of = result["pose"].values[shown].tolist(), small["pose_of"].values
    fused = _thinned(result["fused"], shown, 1 - 2 * _MAP_SHARE)
    coverage = _thinned(result["coverage"], shown, _MAP_SHARE)
    disagreement = _thinned(result["disagreement"], shown, _MAP_SHARE)
    covered = float(np.ceil(np.quantile(np.r_[coverage[coverage > 0], 1], _COVERED)))
    white = float(np.nanquantile(disagreement, 0.998))
    # On its own scale, a map of nothing but noise would look the worst of all.
    if quality.get("average_error"):
        white = max(_NOISES * quality["noise"], _AVERAGES * quality["average_error"])
    in_pixels = any(IN_PIXELS in note for note in result.attrs["notes"])
    shape = (1, *result["fused"].shape[1:])[-3:]
    patches = [int((pose_of == pose).sum()) for pose in poses]
    return {
        "warnings": [f"The pixel size is unknown. {IN_PIXELS}"] * in_pixels,
        "view": {
            "space": grid_space(shape, selected_affine(result), "pixels" if in_pixels else "mm"),
            "layers": [
                anatomy("Fused", fused),
                scaled_map("Coverage", coverage, covered, unit=" patches"),
                scaled_map("Disagreement", disagreement, white, hidden=shape[0] > 1),
            ],
            "steps": [
                f"Pose {pose} · {own} patch{'es' * (own != 1)}"
                for pose, own in zip(poses, patches, strict=True)
            ],
            "start": _fullest(fused[0], shape),
        },
        "count": count,
        "poses": poses,
        "poseOf": pose_of.tolist(),
        "points": numbers(small["embedding"].values[:, :2], 5),
    }


def _thinned(pictures: xr.DataArray, shown: np.ndarray, share: float) -> np.ndarray:
    """(pose, depth, row, col) values at even steps. Each chunk is read once, and let go."""
    shape = pictures.shape[1:]
    reduced = reduced_shape(shape, share * MOST_VOXELS / len(shown))
    taken = (evenly_spaced(*sides, midpoints=True) for sides in zip(shape, reduced, strict=True))
    values = loaded(pictures.variable[(shown, *taken)]).values
    return values.reshape(len(shown), -1, *reduced[-2:])


def _fullest(volume: np.ndarray, shape: tuple[int, ...]) -> list[int]:
    """The voxel at the middle of what was seen, which need not be the middle of a sweep's box."""
    seen = np.argwhere(volume != 0)
    middle = np.median(seen, axis=0) + 0.5 if len(seen) else np.divide(volume.shape, 2)
    return (middle * shape / volume.shape).astype(int).tolist()


PANEL = Panel(
    "fused",
    __package__,
    partial(each_result, _section),
    _MEASURES,
    FuseSettings,
    tuple(measure.key for measure in _MEASURES),
)
