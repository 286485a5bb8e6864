"""Simultaneous PET and MR of the breathing torso, with gaps in the MR."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.phantoms.acquisition import FIELD_OF_VIEW_MM, LIVER_BRIGHTNESS, Acquisition
from distalign.phantoms.breathing import Breathing, Trace
from distalign.phantoms.drawing import BLOOD, FAT, LIVER, LUNG, MUSCLE
from distalign.phantoms.options import taken_from
from distalign.phantoms.phantom import Phantom

SLICES, SIZE = 12, 48
PLANES, ANGLES, BINS = 24, 8, 16
VOLUME_S = 0.64
STRETCHES = 5

# A tissue is known by its brightness in MR, so the activity moves exactly as the MR does.
_UPTAKE = {0.0: 0.0, LUNG: 0.1, MUSCLE: 0.35, LIVER: 1.0, FAT: 0.3, BLOOD: 0.8}


@dataclass(frozen=True, eq=False)
class PetMr:
    """A simulated PET-MR scan and its truth. Samples are in order of time."""

    mr: np.ndarray  # (paired, slice, row, col)
    pet: np.ndarray  # (paired + unpaired, plane, angle, bin) counts
    pairs: dict[tuple[int, int], np.ndarray]  # {(0, 1): (paired, 2)}, the MR's number first
    gap: np.ndarray  # (unpaired,) numbers of the sinograms that have no MR
    depth: np.ndarray  # (paired + unpaired,) mm that the right dome has moved towards the feet
    times: list[np.ndarray]  # seconds of each MR volume, and of each sinogram
    affine: np.ndarray  # of the MR, from [col, row, slice, 1] to LPS mm


def pet_mr(
    paired: int = 450,
    unpaired: int = 50,
    *,
    counts: float = 5000,
    seed: int = 0,
    depth_mm: float = Breathing.depth_mm,
    period_s: float = Breathing.period_s,
    irregularity: float = Breathing.irregularity,
    symmetric: bool = Breathing.symmetric,
    dwell_at_inhale: bool = Breathing.dwell_at_inhale,
    drift_mm: float = Breathing.drift_mm,
    deep_breaths: int = Breathing.deep_breaths,
    hysteresis: float = Breathing.hysteresis,
    heartbeat: float = Breathing.heartbeat,
    trace: Trace | None = None,
) -> PetMr:
    """Simulate simultaneous PET and MR of a torso, as in section 3.4 of Clough et al. (2020).

    Parameters
    ----------
    paired : int
        The number of MR volumes, each with a sinogram of the same instant.
    unpaired : int
        The number of sinograms taken during the gaps in the MR.
    counts : float
        The mean number of events in a sinogram.
    seed : int
        Decides the anatomy, the breaths, the heartbeats and the noise. It and the breathing
        options that follow it are as in `torso`.

    Returns
    -------
    PetMr

    Examples
    --------
    >>> from distalign.phantoms import pet_mr
    >>> scan = pet_mr(paired=10, unpaired=5)
    >>> scan.mr.shape, scan.pet.shape
    ((10, 12, 48, 48), (15, 24, 8, 16))
    """
    breathing = taken_from(locals(), Breathing)
    if paired < 1 or unpaired < 0 or not counts > 0:
        raise ValueError(
            "paired and counts must be positive and unpaired 0 or more, "
            f"not {paired}, {counts} and {unpaired}"
        )
    total = paired + unpaired
    # Tissues are told by their brightness, which thick slices would mix and a lesion would mimic.
    scanner = Acquisition(
        slices=SLICES, frames=total, size=SIZE, interval_s=VOLUME_S / SLICES, thickness_mm=0
    )
    phantom = Phantom(scanner, breathing, seed=seed, lesion_mm=0)
    clean = np.stack([phantom.render(index, phantom.time[0]) for index in range(SLICES)], axis=1)
    mr_rng, pet_rng = map(np.random.default_rng, ([seed, 1], [seed, 2]))

    gap = _gap(paired, unpaired)
    both = np.setdiff1d(np.arange(total), gap)
    mr = np.stack([scanner.recorded(clean[number], mr_rng) for number in both])

    rays = _rays(float(np.linalg.norm(phantom.affine[:3, 2])))
    expected = np.stack([_sinogram(volume, rays) for volume in clean])
    pet = pet_rng.poisson(expected * (counts * total / expected.sum())).astype(np.int32)
    pairs, seconds = {(0, 1): np.c_[np.arange(paired), both]}, phantom.time[0]
    return PetMr(mr, pet, pairs, gap, phantom.depth[0], [seconds[both], seconds], phantom.affine)


def _gap(paired: int, unpaired: int) -> np.ndarray:
    """Sample numbers in stretches that are spread evenly through the scan."""
    own = np.arange(unpaired)
    stretch = own * STRETCHES // max(unpaired, 1)
    return own + (stretch + 1) * paired // (STRETCHES + 1)


def _rays(slice_mm: float) -> np.ndarray:
    """(slice x col, angle x bin) shares of an axial plane's voxels in parallel strips."""
    left = (np.arange(SLICES) - (SLICES - 1) / 2) * slice_mm
    back = (np.arange(SIZE) - (SIZE - 1) / 2) * FIELD_OF_VIEW_MM / SIZE
    angle = np.pi * np.arange(ANGLES) / ANGLES
    across = left[:, None, None] * np.cos(angle) + back[:, None] * np.sin(angle)
    position = across / (FIELD_OF_VIEW_MM / BINS) + (BINS - 1) / 2
    share = np.maximum(1 - np.abs(position[..., None] - np.arange(BINS)), 0)
    return share.reshape(SLICES * SIZE, -1).astype(np.float32)


def _sinogram(volume: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """The (plane, angle, bin) projections of the activity in a clean sagittal MR volume."""
    activity = np.interp(volume / LIVER_BRIGHTNESS, list(_UPTAKE), list(_UPTAKE.values()))
    planes = activity.reshape(SLICES, PLANES, -1, SIZE).sum(axis=2).swapaxes(0, 1)
    return (planes.reshape(PLANES, -1).astype(np.float32) @ rays).reshape(PLANES, ANGLES, BINS)
