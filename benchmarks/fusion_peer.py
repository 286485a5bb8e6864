"""Patches placed as a mosaic usually is: SimpleITK registers pairs, and one fit joins the pairs."""

from __future__ import annotations

from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy import sparse
from scipy.optimize import least_squares
from scipy.sparse.csgraph import minimum_spanning_tree

from distalign.data.patches import Patch
from distalign.fusion.registration import rigid

# On another seed, these and mean squares erred less than 4 pairs, 3 levels or correlation did.
NEIGHBORS = 12
POINTS = 3000
LEVELS = [2, 1], [2, 0.5]
_TRACKER = 0.02  # the weight of a patch's given place, beside a pair's


def placed(patches: list[Patch]) -> np.ndarray:
    """(patch, 4, 4) transforms of [col, row, depth, 1], on one thread."""
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    images = [sitk.GetImageFromArray(patch.values) for patch in patches]
    starts = np.array([patch.start[::-1] for patch in patches], float)
    stops = starts + [patch.mask.shape[::-1] for patch in patches]
    for image, start in zip(images, starts, strict=True):
        image.SetOrigin(start)
    low, high = np.maximum(starts[:, None], starts), np.minimum(stops[:, None], stops)
    links = []
    for a, b in _pairs(np.maximum(high - low, 0).prod(axis=2)):
        corners = np.array(list(product(*zip(low[a, b], high[a, b], strict=True))))
        centre = corners.mean(axis=0)
        if transform := _registered(images[a], images[b], centre):
            points = centre + (corners - centre) / np.sqrt(3)
            links += [(a, b, *point, *transform.TransformPoint(point)) for point in points]
    return _joined(np.array(links), (starts + stops) / 2, float(np.mean(stops - starts)))


def _pairs(overlap: np.ndarray) -> list[tuple[int, int]]:
    """Each patch with some that it overlaps by half or more, and whatever else joins them all."""
    share = overlap / overlap.diagonal()[:, None] - np.eye(len(overlap))
    chosen = minimum_spanning_tree(-share).toarray() != 0
    rng = np.random.default_rng(0)
    for own, row in zip(chosen, share, strict=True):
        own[rng.permutation(np.flatnonzero(row >= 0.5))[:NEIGHBORS]] = True
    return np.argwhere(np.triu(chosen | chosen.T)).tolist()


def _registered(fixed: sitk.Image, moving: sitk.Image, centre: np.ndarray) -> sitk.Transform | None:
    transform = sitk.Euler2DTransform() if len(centre) == 2 else sitk.Euler3DTransform()
    transform.SetCenter(centre)
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMeanSquares()
    if (pixels := fixed.GetNumberOfPixels()) > POINTS:
        method.SetMetricSamplingStrategy(method.REGULAR)
        shares = [min(1, POINTS * shrink ** len(centre) / pixels) for shrink in LEVELS[0]]
        method.SetMetricSamplingPercentagePerLevel(shares, seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(1.0, 0.01, 60, gradientMagnitudeTolerance=1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel(LEVELS[0])
    method.SetSmoothingSigmasPerLevel(LEVELS[1])
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(fixed, moving)
    except RuntimeError:  # the two have drifted apart
        return None
    return transform


def _joined(links: np.ndarray, centres: np.ndarray, side: float) -> np.ndarray:
    """The corrections that bring linked points together, by robust least squares."""
    pivots, axes = rigid.Pivots(centres, side / np.sqrt(12)), centres.shape[1]
    ends, points = links[:, :2].astype(int).T, np.split(links[:, 2:], 2, axis=1)
    count, numbers = pivots.zeros().shape

    def residuals(flat: np.ndarray) -> np.ndarray:
        matrices = pivots.matrices(flat.reshape(count, numbers))
        a, b = (rigid.applied(matrices[end], at) for end, at in zip(ends, points, strict=True))
        return np.r_[(a - b).ravel(), _TRACKER * flat]

    each = sparse.eye_array(count, format="csr")
    touched = sparse.kron(each[ends[0]] + each[ends[1]], np.ones((axes, numbers)))
    pattern = sparse.vstack([touched, sparse.eye_array(count * numbers)])
    flat = pivots.zeros().ravel()
    for loss in ("soft_l1", "cauchy"):
        flat = least_squares(
            residuals, flat, jac_sparsity=pattern, loss=loss, f_scale=0.5, max_nfev=20
        ).x
    corrections = pivots.centred(flat.reshape(count, numbers), np.ones(count, bool))
    transforms, own = np.tile(np.eye(4), (count, 1, 1)), np.array([*range(axes), 3])
    transforms[:, own[:, None], own] = pivots.matrices(corrections)
    return transforms
