"""The settings of the alignment itself."""

from __future__ import annotations

from dataclasses import dataclass
from types import MappingProxyType

from distalign.manifold import PAPER_METHODS
from distalign.settings import Settings, option


@dataclass(frozen=True)
class AlignmentSettings(Settings):
    """The settings of aligning any datasets."""

    revisions = MappingProxyType({None: 5})

    pairs: str | None = option(
        None,
        str,
        "paired: the same index is the same state; or a descriptor that finds the pairs "
        "(default: breathing for a results store, else adaptive)",
        choices=("paired", "adaptive", *PAPER_METHODS, "breathing"),
    )
    weights: list[float] | None = option(
        None, float, "one for each dataset (default: from each one's noise)", many=True
    )
    neighbors: int | None = option(
        None, int, "k of each dataset's graph (default: from its size)", least=1, most=1000
    )
    components: int = option(2, int, "dimensions of the embedding", least=1, most=32)
    mu: float | None = option(None, float, "strength of the links (default: from the data)")
    bins: int | None = option(
        None, int, "give every sample one of this many amplitude gates", least=2, most=100
    )
