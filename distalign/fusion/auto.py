"""The default fusion: whichever of stillness, sudden motion and continuous motion fits best."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from distalign.fusion.continuous import continuous_motion
from distalign.fusion.distinct import distinct_poses
from distalign.fusion.model import Fusion
from distalign.fusion.sketch import Sketch
from distalign.fusion.spread import Spread, spread_of

_PATCHES_FOR_A_POSE = 4
_MOST_POSES = 64
_USEFUL = 0.8  # a model that leaves more of the variance than this has found no motion


def fit(sketch: Sketch) -> Fusion:
    """Find the poses."""
    spread = spread_of(sketch)
    most = min(max(len(sketch.values) // _PATCHES_FOR_A_POSE, 2), _MOST_POSES)
    sudden = distinct_poses(sketch, spread, most)
    smooth = continuous_motion(sketch, spread)
    # The smooth model's error is taken within patches, which flatters it: it must win clearly.
    if (
        sudden
        and len(sudden[0].poses) > 1
        and sudden[1] < min(_USEFUL, 3 * smooth[1] + 0.02 if smooth else 1)
    ):
        return sudden[0]
    return smooth[0] if smooth and smooth[1] < _USEFUL else _still(sketch, spread)


def _still(sketch: Sketch, spread: Spread) -> Fusion:
    """One pose, which is the plain average."""
    found = distinct_poses(sketch, replace(spread, moving=np.zeros_like(spread.moving)), 1)
    assert found  # with nothing moving, no two patches conflict
    doubts: tuple[str, ...] = ()
    if len(sketch.values) > 1 and (spread.count > 1).sum() < 0.2 * max((spread.count > 0).sum(), 1):
        doubts = ("the patches overlap too little to show motion, so they are averaged",)
    return replace(found[0], summary="no motion found", doubts=doubts)
