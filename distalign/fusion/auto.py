"""The default fusion: whichever of stillness, sudden motion and continuous motion fits best."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from distalign.fusion.continuous import continuous_motion
from distalign.fusion.distinct import SUDDEN, distinct_poses, held_out_error
from distalign.fusion.model import Fusion
from distalign.fusion.moments import plain_average
from distalign.fusion.sketch import Sketch
from distalign.fusion.variance import VarianceMap, informative_pixels, variance_map

_PATCHES_FOR_A_POSE = 4
_MOST_POSES = 64
_LEAST_OVERLAP = 0.2  # the share of the covered pixels that two patches must have seen
# Models are compared by the share of the variance that they leave. These adjust it, empirically.
_COST_OF_A_POSE = 0.002
_CONTINUOUS_PENALTY = 0.05
_STABLE_GAIN, _STABLE_BELOW = 3, 0.4  # it is so many times less for stable poses that leave less
_AS_MANY = 1 / 8  # two counts of poses are alike if they differ by no more than this share
_UNRELATED = 0.15  # of the picture's variance; unrelated pictures have a median difference of 0.9
_USEFUL = 0.85  # a model that leaves more of the variance than this has found no motion


def most_poses(patches: int) -> int:
    """How many distinct poses so many patches can support."""
    return min(max(patches // _PATCHES_FOR_A_POSE, 2), _MOST_POSES)


def fit(sketch: Sketch) -> Fusion:
    """Find the poses."""
    pixels = variance_map(sketch)
    shared, covered = (pixels.count > 1).sum(), max((pixels.count > 0).sum(), 1)
    if len(sketch.values) > 1 and shared < _LEAST_OVERLAP * covered:
        doubt = "the patches overlap too little to show motion, so they are averaged"
        return replace(_still(sketch, pixels), doubts=(doubt,))
    most = most_poses(len(sketch.values))
    change, seen = informative_pixels(sketch, pixels)
    sudden = [one for one in distinct_poses(sketch, pixels, most) if len(one.poses) > 1]
    counts = np.array([len(one.poses) for one in sudden])
    errors, found = np.array([held_out_error(one, change, seen) for one in sudden]), []
    for one, count, error in zip(sudden, counts, errors, strict=True):
        # True poses stay as many when the tolerance doubles, or gain nothing from being split.
        # Slices of a continuum do neither.
        finer = errors[counts > count]
        as_many = (abs(counts - count) <= _AS_MANY * counts).sum() > 1
        stable = as_many or (pixels.mostly_still and len(finer) and (finer >= error).all())
        left = error + _COST_OF_A_POSE * count
        found.append((one, left / _STABLE_GAIN if stable and left < _STABLE_BELOW else left))
    if smooth := continuous_motion(sketch.shape, change, seen):
        # Its error is taken within patches that it has fitted, which flatters it.
        found.append((smooth[0], smooth[1] + _CONTINUOUS_PENALTY))
    best, left = min(found, key=lambda one: one[1], default=(None, 1.0))
    if not best or left >= _USEFUL:
        return _still(sketch, pixels)
    if best.summary == SUDDEN and _has_unrelated_poses(best, sketch, pixels):
        doubt = "some poses have little in common with the rest, and may be of something else"
        return replace(best, doubts=(doubt,))
    return best


def _has_unrelated_poses(fusion: Fusion, sketch: Sketch, pixels: VarianceMap) -> bool:
    """Patches of another scene agree with each other as a pose's do, but hardly with the others."""
    limit = _UNRELATED * pixels.mean[pixels.count > 0].var() + np.median(pixels.noises)
    for own in (fusion.pose_of == pose for pose in range(len(fusion.poses))):
        mean, count = plain_average(sketch.values[own], sketch.mask[own])
        both = (count > 0) & (pixels.count > count)
        # The difference from the mean of the other poses follows from that from the mean of all.
        apart = ((mean - pixels.mean) * pixels.count)[both] / (pixels.count - count)[both]
        if both.any() and np.median(apart**2) > limit:
            return True
    return False


def _still(sketch: Sketch, pixels: VarianceMap) -> Fusion:
    """One pose, which is the plain average."""
    found = distinct_poses(sketch, replace(pixels, moving=np.zeros_like(pixels.moving)), 1)
    return replace(found[0], summary="no motion found")
