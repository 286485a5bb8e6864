"""The choice among the fusion methods."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec

from distalign.errors import UsageError
from distalign.fusion import auto, average, embeddings, shepard
from distalign.fusion.model import Checkpoint, Fusion
from distalign.fusion.settings import FusionSettings
from distalign.fusion.sketch import Sketch


def check_available(settings: FusionSettings) -> None:
    """Refuse a method whose library is missing, without the cost of importing it."""
    if settings.method == "vae" and find_spec("torch") is None:
        raise UsageError(
            'the VAE needs PyTorch: run pip install ".[vae]" in a clone of distalign, '
            "or choose another method"
        )


def fit(
    sketch: Sketch,
    settings: FusionSettings,
    progress: Callable[[float], None] | None = None,
    checkpoint: Checkpoint | None = None,
) -> Fusion:
    """A subject's manifold. Only the VAE takes long enough to report progress and save state."""
    check_available(settings)
    if settings.method == "auto":
        return auto.fit(sketch)
    if settings.method == "average":
        return average.fit(len(sketch.values))
    if settings.method == "vae":
        from distalign.fusion import vae  # PyTorch is optional, and slow to import

        return vae.fit(sketch, settings, progress, checkpoint)
    embed = {"mds": embeddings.mds, "lem": embeddings.lem}[settings.method]
    return shepard.fit(sketch, embed, settings.components, settings.neighbors)
