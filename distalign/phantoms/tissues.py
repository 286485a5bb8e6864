"""The signal of a still chest: its scale, its lesion and the tissues that it comes from."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from distalign.phantoms.acquisition import LIVER_BRIGHTNESS
from distalign.phantoms.anatomy import Anatomy
from distalign.phantoms.drawing import BLOOD, FAT, LIVER, LUNG, MUSCLE
from distalign.phantoms.motion import ChestMotion

LESION_MM = 23.0
LESION_BRIGHTNESS = 2.2 * LIVER_BRIGHTNESS  # above the vessels, so that a threshold finds it
LESION_COVER_MM = 14.0  # of liver between the dome and the lesion
LESION_TRAVEL_MM = 25.0  # the room that it needs below it, to stay in view in a deep breath


class Shares(NamedTuple):
    """A property of tissues, which are told by their brightness and by whether they slide."""

    organs: dict[float, float]
    wall: dict[float, float]


_SOLID = (0.8 * LIVER, 1.3 * LIVER)  # the range of the liver, spleen and kidneys
_VESSEL = 0.85 * BLOOD  # where partial volume begins to dim blood
PERFUSED = Shares(
    organs={LUNG: 0.5, MUSCLE: 0.5, _SOLID[0]: 1, _SOLID[1]: 1, _VESSEL: 0},
    wall={MUSCLE: 0.2, FAT: 0.02},
)
BLOOD_POOL = Shares(organs={LUNG: 0.5, MUSCLE: 0, _SOLID[1]: 0, _VESSEL: 1}, wall={MUSCLE: 0})
# Roughly T1 over that of blood, at 1.5 T.
LONG_T1 = Shares(
    organs={LUNG: 0.85, MUSCLE: 0.7, _SOLID[0]: 0.4, _SOLID[1]: 0.4, _VESSEL: 1},
    wall={MUSCLE: 0.7, FAT: 0.15},
)


def scaled(anatomy: Anatomy, motion: ChestMotion) -> Anatomy:
    """The anatomy with its liver at `LIVER_BRIGHTNESS`."""
    centre = np.add(motion.dome, (35, 0, 0))
    box = np.ix_(*[np.abs(axis - c) < 18 for axis, c in zip(anatomy.axes(), centre, strict=True)])
    liver = anatomy.volume[box]
    if not liver.size or not np.median(liver) > 0:
        raise ValueError("the anatomy shows no liver below the right lung; check its affine")
    return replace(anatomy, volume=anatomy.volume * (LIVER_BRIGHTNESS / float(np.median(liver))))


def lesion_centre(anatomy: Anatomy, motion: ChestMotion, lesion_mm: float) -> np.ndarray:
    """A point below the right dome, or as low as an anatomy that ends there allows."""
    floor = anatomy.axes()[0][motion.cavity.any(axis=(1, 2))][-1]
    radius = lesion_mm / 2
    down = min(motion.dome[0] + LESION_COVER_MM + radius, floor - LESION_TRAVEL_MM - radius)
    return np.array([down, *motion.dome[1:]])


def with_lesion(anatomy: Anatomy, centre: np.ndarray, lesion_mm: float) -> Anatomy:
    """The anatomy with a bright sphere of this diameter in it."""
    if lesion_mm == 0:
        return anatomy
    offsets = [axis - float(c) for axis, c in zip(anatomy.axes(), centre, strict=True)]
    near = [np.abs(offset) < lesion_mm / 2 + anatomy.voxel_mm for offset in offsets]
    down, left, back = np.ix_(*[offset[part] for offset, part in zip(offsets, near, strict=True)])
    within_mm = lesion_mm / 2 - np.sqrt(down**2 + left**2 + back**2)
    cover = np.clip(within_mm / anatomy.voxel_mm + 0.5, 0, 1)
    volume, box = anatomy.volume.copy(), np.ix_(*near)
    volume[box] += cover * (LESION_BRIGHTNESS - volume[box])
    return replace(anatomy, volume=volume)


def weighted(anatomy: Anatomy, motion: ChestMotion, shares: Shares) -> Anatomy:
    """The anatomy with only these shares of each tissue's signal."""
    brightness = anatomy.volume / LIVER_BRIGHTNESS
    organs, wall = (np.interp(brightness, list(part), list(part.values())) for part in shares)
    share = np.where(motion.cavity, organs, wall).astype(np.float32)
    return replace(anatomy, volume=anatomy.volume * share)
