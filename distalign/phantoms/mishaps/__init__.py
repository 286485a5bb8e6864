"""What goes wrong in a clinic: artefacts in the images, and changes in the subject."""

from distalign.phantoms.mishaps.artefacts import (
    Artefact,
    DeadSlice,
    Dropouts,
    FrozenSlice,
    Ghosts,
    HotPixels,
    Spikes,
    Transient,
    Zippers,
)
from distalign.phantoms.mishaps.subject import BulkMotion, Contrast

Mishap = Artefact | BulkMotion | Contrast

__all__ = [
    "Artefact",
    "BulkMotion",
    "Contrast",
    "DeadSlice",
    "Dropouts",
    "FrozenSlice",
    "Ghosts",
    "HotPixels",
    "Mishap",
    "Spikes",
    "Transient",
    "Zippers",
]
