"""What fusing one subject will take, from its headers. `benchmarks/memory.py` checks it.

Memory is the peak above the libraries' own, on one thread. It is that of the largest stage.
"""

from __future__ import annotations

import math

from distalign.data.patches import Footprint, Patches
from distalign.engine.graph import Needs
from distalign.fusion.held_out import MOST_TESTED
from distalign.fusion.registration.groupwise import MOST_VALUES
from distalign.fusion.resemblance import BLOCK_PIXELS
from distalign.fusion.sketch import MOST_TRAINED_PIXELS, coarse_shape, sketch_factor
from distalign.fusion.variance import FITTED_PIXELS, NOISE_PATCHES
from distalign.verbs.fuse.schema import MAPS
from distalign.verbs.fuse.settings import FuseSettings
from distalign.verbs.fuse.slabs import Slabs, reading_tasks

_ANY_RUN = 10 * 2**20  # measured on the smallest scan: code paged in, and threads' buffers
_COMPILED = 50 * 2**20  # measured: what Numba takes on to run its first loop
_REGISTERING = 5 * 4  # bytes for a pixel: as it is, equalised, and at each level of smoothing
_FLOAT32, _FLOAT64 = 4, 8
_MASKED = _FLOAT32 + 1  # a value and its mask
# No header says how much of the grid moves, or how much of it a stored patch covers. Half is a
# guess, and the main reason that an estimate is off.
_SHARE = 0.5

# Arrays that the fit holds, counted in `fusion/variance.py`, `distinct.py` and `resemblance.py`.
_NOISE_BYTES, _NOISE_COVERED_BYTES = 10, 18  # for a pixel that noise is judged on, if covered
_SPREAD_BYTES = 60  # for each pixel of the coarse grid
_MOVING_COPIES = 3
_PAIR_COPIES = 7
_FITTED_COPIES = 6
_RESEMBLANCE_COPIES = 4
_TRAINED_COPIES = 8
_PLANE_BYTES, _SWEEP_BYTES, _GAP_BYTES = 16, 10, 40  # for a voxel of a frame, the grid, and a slab


def fuse_needs(
    patches: Patches, settings: FuseSettings, slabs: Slabs, pictures: int, spilled: bool
) -> Needs:
    """The memory and disk that fusing takes. `spilled` pieces go to disk, and others are held."""
    pixels = math.prod(patches.shape)
    factor = sketch_factor(patches.count, patches.shape)
    coarse = math.prod(coarse_shape(patches.shape, factor))
    count, footprint = patches.count, patches.footprint or _stored_footprint(patches)
    sketched = _MASKED * count * coarse * footprint.box / pixels
    fitting = _fitting(count, coarse, footprint.covered / pixels, settings)
    tested = min(count * pixels, MOST_TESTED)
    stages = (
        sketched + _reading(patches, footprint),
        sketched + _MASKED * count * coarse + fitting + _MASKED * 2 * tested,
        sketched + settings.refines * _REGISTERING * min(count * footprint.box, MOST_VALUES),
        _rendering(count, math.prod(slabs.size), pictures),
    )
    held = 0 if spilled else _FLOAT32 * count * footprint.covered
    return Needs(
        memory=int(_ANY_RUN + settings.refines * _COMPILED + held + max(stages)),
        disk=_FLOAT32 * len(MAPS) * pictures * pixels + spilled * _FLOAT32 * count * footprint.box,
    )


def sweep_needs(patches: Patches, slabs: Slabs, pictures: int) -> Needs:
    """The same for a sweep's average, which holds its frames' voxels and three whole grids."""
    pixels, footprint = math.prod(patches.shape), patches.footprint or _stored_footprint(patches)
    slab = math.prod(slabs.size) * (_GAP_BYTES + 2 * len(MAPS) * _FLOAT32 * pictures)
    stages = footprint.reading, _SWEEP_BYTES * pixels + slab
    return Needs(
        memory=int(
            _ANY_RUN + _COMPILED + _PLANE_BYTES * patches.count * footprint.covered + max(stages)
        ),
        disk=_FLOAT32 * len(MAPS) * pictures * pixels,
    )


def _stored_footprint(patches: Patches) -> Footprint:
    """A batch of a store's patches is held as it is decoded, and as it is handed on."""
    pixels = math.prod(patches.shape)
    together = max(len(batch.patches) for batch in patches.batches)
    return Footprint(pixels, int(_SHARE * pixels), 2 * _MASKED * pixels * together)


def _reading(patches: Patches, footprint: Footprint) -> int:
    """A batch; a patch as it is placed, cropped, padded and made coarse; a task's pieces, twice."""
    most = max(sum(len(batch.patches) for batch in task) for task in reading_tasks(patches))
    return footprint.reading + 4 * _MASKED * footprint.box + 2 * _FLOAT32 * most * footprint.covered


def _fitting(count: int, coarse: int, covered: float, settings: FuseSettings) -> float:
    """What a method holds beside the sketch, of `count` patches that cover a share of it."""
    if settings.method == "average":
        return 0
    if settings.method == "auto":
        noise = (_NOISE_BYTES + covered * _NOISE_COVERED_BYTES) * min(count, NOISE_PATCHES) * coarse
        # Motion shows only where two patches overlap.
        moving = _SHARE * min(1, covered * count / 2) * _MOVING_COPIES * count * coarse
        fitted = _FITTED_COPIES * count * min(coarse, FITTED_PIXELS)
        poses = _FLOAT32 * (moving + fitted + _PAIR_COPIES * count**2)
        return _SPREAD_BYTES * coarse + max(noise, poses)
    if settings.method == "vae":
        return _FLOAT32 * _TRAINED_COPIES * count * min(coarse, MOST_TRAINED_PIXELS)
    block = _RESEMBLANCE_COPIES * count * min(coarse, BLOCK_PIXELS)
    return _FLOAT64 * (block + _PAIR_COPIES * count**2)


def _rendering(count: int, pixels: int, pictures: int) -> int:
    """One slab: its patches with three working copies, and each map with two."""
    return pixels * (count * (_MASKED + 3 * _FLOAT32) + 3 * len(MAPS) * _FLOAT32 * pictures)
