"""The settings of `model`."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from types import MappingProxyType

from distalign.breathing.settings import ExclusionSettings, StateSettings
from distalign.settings import option


@dataclass(frozen=True)
class ModelSettings(ExclusionSettings):
    """The frames to leave out, the bins, and the grid."""

    revisions = MappingProxyType({None: 3})

    bins: int = option(10, int, "the number of breathing bins", least=2, most=100)
    bin_by: str = option("amplitude", str, "what the bins divide", choices=("amplitude", "phase"))
    spacing: float | None = option(
        None, float, "mm between the image's voxels (default: about a pixel)", least=0.1, most=20
    )

    @property
    def state(self) -> StateSettings:
        """The default method, without those frames."""
        return StateSettings(**{name: asdict(self)[name] for name in ExclusionSettings.options()})
