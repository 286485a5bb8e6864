"""The kicking fetus of Gomez et al. (2019), in 2D and 3D. The drawing is ours."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from distalign.errors import UsageError
from distalign.phantoms.misplacing import misplaced

_DEFAULTS = {2: (280, 128, 40), 3: (240, 40, 24)}  # patches, the grid's side, a patch's side
_PLAIN_CONTRAST, _PLAIN_PIXELS = 50, 20  # what a window must show to tell two poses apart


@dataclass(frozen=True)
class KickingFetus:
    """Noisy patches of a fetus in several poses, and the truth."""

    dataset: xr.Dataset  # `patches` and `mask`, over (patch, [depth,] row, col)
    truths: np.ndarray  # (pose, [depth,] row, col)
    pose: np.ndarray  # (patch,)
    transforms: np.ndarray  # (patch, 4, 4): those that put the patches right, as `fuse` gives them

    @cached_property
    def whole(self) -> np.ndarray:
        """(patch, [depth,] row, col): the picture that each patch was cut from."""
        return self.truths[self.pose]

    def ghosting(self, fused: np.ndarray) -> float:
        """The mean RMS distance from each picture to the nearest true pose, in grey levels."""
        return float(self._distances(fused).min(axis=1).mean())

    def poses_kept(self, fused: np.ndarray) -> float:
        """Of the patches that plainly show one pose, the share whose picture is in that pose.

        `fused` has one picture for each patch. NaN if no patch plainly shows a pose.
        """
        plain = np.zeros(len(self.pose), bool)
        for patch, window in enumerate(self.dataset["mask"].values):
            views, own = self.truths[:, window], self.pose[patch]
            differing = (np.abs(views - views[own]) > _PLAIN_CONTRAST).sum(axis=1)
            plain[patch] = (np.delete(differing, own) >= _PLAIN_PIXELS).all()
        kept = self._distances(fused).argmin(axis=1) == self.pose
        return float(kept[plain].mean()) if plain.any() else float("nan")

    def _distances(self, fused: np.ndarray) -> np.ndarray:
        """(picture, pose) RMS differences, where any patch looked."""
        seen = self.dataset["mask"].values.any(axis=0)
        truths = self.truths[:, seen]
        return np.sqrt([np.square(truths - picture[seen]).mean(axis=1) for picture in fused])


def kicking_fetus(
    ndim: int = 2,
    *,
    seed: int = 0,
    patches: int | None = None,
    size: int | None = None,
    window: int | None = None,
    poses: int = 8,
    noise: float = 5.0,
    shift: float = 0.0,
    degrees: float = 0.0,
) -> KickingFetus:
    """Simulate noisy, overlapping patches of a fetus whose leg kicks (Gomez et al., 2019).

    Parameters
    ----------
    ndim : {2, 3}
    seed : int
        Decides the drawing, the patches' places and poses, and the noise.
    patches, size, window : int, optional
        The number of patches, the side of the grid and the side of a patch. By default they are
        280, 128 and 40 in 2D, and 240, 40 and 24 in 3D.
    poses : int
        The number of positions of the leg.
    noise : float
        A standard deviation, in grey levels of 8-bit range.
    shift, degrees : float
        The standard deviations of the errors in the patches' positions, along and about each axis.
        The shift is in pixels.

    Returns
    -------
    KickingFetus
        The patches, as ``dataset``, and the truth behind them.

    Examples
    --------
    >>> from distalign.phantoms import kicking_fetus
    >>> fetus = kicking_fetus(patches=20, size=64, poses=4)
    >>> fetus.dataset["patches"].shape, fetus.ghosting(fetus.truths)
    ((20, 64, 64), 0.0)
    """
    if ndim not in _DEFAULTS:
        raise UsageError(f"the fetus is drawn in 2 or 3 dimensions, not {ndim}")
    count, side, width = _DEFAULTS[ndim]
    patches = count if patches is None else patches
    size = side if size is None else size
    window = round(width * size / side) if window is None else window
    if not (1 <= window <= size and 1 <= poses <= patches):
        raise UsageError("the window must fit in the grid, and every pose needs a patch")
    rng = np.random.default_rng(seed)
    truths = _drawn(ndim, size, poses, rng)
    pose = rng.permutation(np.arange(patches) % poses)
    # Windows pile up against the edges, which would otherwise hardly be seen.
    starts = rng.integers(-(window // 3), size - window + window // 3 + 1, (patches, ndim))
    values = np.zeros((patches, *truths.shape[1:]), np.float32)
    mask = np.zeros(values.shape, bool)
    for patch, start in enumerate(starts.clip(0, size - window)):
        box = tuple(slice(first, first + window) for first in start)
        values[patch][box], mask[patch][box] = rng.normal(0, noise, (window,) * ndim), True
    seen, transforms = misplaced([truths[one] for one in pose], mask, shift, degrees, rng)
    dims = ("patch", *("depth", "row", "col")[-ndim:])
    dataset = xr.Dataset({"patches": (dims, values + seen), "mask": (dims, mask)})
    return KickingFetus(dataset, truths, pose, transforms)


def _drawn(ndim: int, size: int, poses: int, rng: np.random.Generator) -> np.ndarray:
    """(pose, [depth,] row, col). Points are row + 1j * col, in a field from -1 to 1."""
    axis = (np.arange(size) + 0.5) * 2 / size - 1
    field = axis[:, None] + 1j * axis
    depth = axis[:, None, None] if ndim == 3 else np.zeros(())
    shift, turn = complex(*rng.uniform(-0.03, 0.03, 2)), np.exp(1j * rng.uniform(-0.15, 0.15))
    plane = (field - shift) * turn / rng.uniform(0.95, 1.04)
    stout = 1.5 if ndim == 3 else 1.0  # limbs must span a few of the coarser voxels

    def paint(picture: np.ndarray, a: complex, b: complex, radius: float, grey: float) -> None:
        """A rod with round ends from a to b."""
        along = (((plane - a) * np.conj(b - a)).real / max(abs(b - a) ** 2, 1e-9)).clip(0, 1)
        distance = np.hypot(np.abs(plane - a - along * (b - a)), depth / stout)
        picture += (0.5 + (radius - distance) * size / 2).clip(0, 1) * (grey - picture)

    def near(point: complex) -> complex:
        return point + complex(*rng.uniform(-0.02, 0.02, 2))

    ripple = np.sin(rng.uniform(6, 9) * field.real + 3 * depth) * np.sin(7 * field.imag + turn.imag)
    wall = np.hypot(np.hypot(field.real / 0.88, field.imag / 0.97), depth / 0.85)
    still = 15 + (0.5 + (wall - 1) * size / 2).clip(0, 1) * (75 + 20 * ripple)
    head, chest, hip = near(0.08 - 0.56j), near(0.33 - 0.14j), near(0.33 + 0.2j)
    paint(still, chest, hip, 0.24, rng.uniform(120, 140))
    paint(still, head, head, 0.28, 230)  # skull
    paint(still, head, head, 0.235, rng.uniform(95, 115))
    for offset, radius, grey in ((-0.26 + 0.11j, 0.045, 210), (-0.14 + 0.03j, 0.04, 35)):
        paint(still, head + offset, head + offset, radius, grey)  # nose, eye
    paint(still, chest - 0.02, chest - 0.02 + 0.04j, 0.065, 45)  # heart
    for share in np.linspace(-0.3, 1.3, 9):
        vertebra = chest + share * (hip - chest) + 0.18 - 0.09 * (share - 0.5) ** 2
        paint(still, vertebra, vertebra, 0.027 * stout, 245)
    elbow, hand = near(-0.06 - 0.04j), near(-0.3 - 0.2j)
    paint(still, chest - 0.16, elbow, 0.05 * stout, 175)
    paint(still, elbow, hand, 0.04 * stout, 190)

    pictures = np.repeat(still[None], poses, axis=0)
    kick = (np.arange(poses) + rng.uniform(-0.15, 0.15, poses)) / max(poses - 1, 1)
    for picture, phase in zip(pictures, kick, strict=True):
        knee = hip - 0.08 + 0.42 * np.exp(1j * (3.15 - 0.65 * phase))
        shin = np.exp(1j * (1.0 + 1.9 * phase))
        ankle = knee + 0.36 * shin
        paint(picture, hip - 0.08, knee, 0.08 * stout, 180)
        paint(picture, knee, ankle, 0.055 * stout, 205)
        paint(picture, ankle, ankle + 0.14j * shin, 0.04 * stout, 225)
    return pictures.astype(np.float32)
