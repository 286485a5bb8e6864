"""Subjects with a known truth."""

from distalign.phantoms.acquisition import ORIENTATIONS, PROTOCOLS, Acquisition
from distalign.phantoms.breathing import Breathing
from distalign.phantoms.fetus import KickingFetus, kicking_fetus
from distalign.phantoms.mishaps import (
    BulkMotion,
    Contrast,
    DeadSlice,
    Dropouts,
    FrozenSlice,
    Ghosts,
    HotPixels,
    Mishap,
    Spikes,
    Transient,
    Zippers,
)
from distalign.phantoms.pet import PetMr, pet_mr
from distalign.phantoms.phantom import Phantom, torso

__all__ = [
    "ORIENTATIONS",
    "PROTOCOLS",
    "Acquisition",
    "Breathing",
    "BulkMotion",
    "Contrast",
    "DeadSlice",
    "Dropouts",
    "FrozenSlice",
    "Ghosts",
    "HotPixels",
    "KickingFetus",
    "Mishap",
    "PetMr",
    "Phantom",
    "Spikes",
    "Transient",
    "Zippers",
    "kicking_fetus",
    "pet_mr",
    "torso",
]
