"""The settings of the fit."""

from __future__ import annotations

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from distalign.settings import Settings, option

_METHODS = ("auto", "average", "mds", "lem", "vae")


def _vae(default: Any, kind: type, help: str, **limits: Any) -> Any:
    return option(default, kind, help, methods=("vae",), **limits)


@dataclass(frozen=True)
class FusionSettings(Settings):
    """The settings of patch fusion."""

    revisions = MappingProxyType(dict.fromkeys(_METHODS, 3))

    method: str = option("auto", str, "how patches are fused", choices=_METHODS)
    positions: str | None = option(
        None,
        str,
        "whether the patches' positions are refined (default: by auto, and not by other methods)",
        choices=("refine", "keep"),
    )
    max_gap: float = option(
        5.0, float, "mm between a sweep's frames that are filled in", least=0, most=50, shown="MM"
    )
    components: int | None = option(
        None, int, "dimensions of the manifold", least=1, most=64, methods=("mds", "lem", "vae")
    )
    neighbors: int | None = option(
        None, int, "patches in Shepard's neighbourhood", least=1, methods=("mds", "lem")
    )
    beta: float = _vae(7e-4, float, "weight of the KL divergence", least=0)
    epochs: int = _vae(300, int, "passes over the patches", least=1)
    seed: int = _vae(0, int, "of the weights and the sampling", least=0)

    @property
    def refines(self) -> bool:
        """The paper's methods take positions as they are given, as the paper does."""
        return self.positions == "refine" if self.positions else self.method == "auto"
