"""The settings of finding the breathing state."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from distalign.data.ranges import typed_frames, typed_times
from distalign.manifold import PAPER_METHODS
from distalign.settings import Settings, option


def _paper(default: Any, kind: type, help: str, **limits: Any) -> Any:
    return option(default, kind, help, **{"methods": PAPER_METHODS, **limits})


@dataclass(frozen=True)
class ExclusionSettings(Settings):
    """The frames that the user leaves out."""

    exclude_first: int = option(0, int, "leave out this many first frames of each slice", least=0)
    exclude_frames: list[str] | None = option(
        None,
        str,
        "leave out these frames, counting from 0: 7 or 10-19 in every slice, 3:7 in slice 3",
        many=True,
        shown="[SLICE:]FRAME",
    )
    exclude_times: list[str] | None = option(
        None,
        str,
        "leave out these seconds from the first frame: 10-25.5, 1:30-1:45, or 200- to the end",
        many=True,
        shown="FROM-TO",
    )

    def __post_init__(self) -> None:
        for name, typed in (("exclude_frames", typed_frames), ("exclude_times", typed_times)):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, typed(given) or None)
        super().__post_init__()


@dataclass(frozen=True)
class StateSettings(ExclusionSettings):
    """The method, and the parameters of the paper's methods."""

    revisions: ClassVar[Mapping[str | None, int]] = {
        "auto": 4,
        "wks": 3,
        "hks": 3,
        "rw": 3,
        "rank": 3,
    }

    method: str = option(
        "auto", str, "how frames are matched", choices=("auto", *PAPER_METHODS, "rank")
    )
    reference_slice: int | None = option(
        None, int, "the slice to stack around, from 0 (default: one that moves clearly)", least=0
    )
    max_weight: float = option(2.0, float, "C, the weight of the slice that moves most", least=1)
    mu: float | None = _paper(
        None, float, "strength of the links between slices (default: from the data)"
    )
    neighbors: int = _paper(15, int, "k of each slice's graph in the alignment", least=1)
    sigma: float = _paper(
        1.0, float, "width of that graph's kernel, as a multiple of the median distance", least=0.05
    )
    components: int = _paper(2, int, "dimensions of the embedding", least=1, most=32)
    descriptor_neighbors: int | None = _paper(
        None, int, "k of the descriptor's graph (default: a complete graph)", least=1
    )
    descriptor_sigma: float = _paper(
        0.35, float, "width of the descriptor graph's kernel, in the unit of sigma", least=0.05
    )
    wave_sigma: float = _paper(0.8, float, "the WKS's width in log-energy", methods=("wks",))
    walk_steps: int = _paper(5, int, "steps of the random walk", least=1, methods=("rw",))
    similarity_sigma: float = _paper(1.0, float, "width of the kernel between descriptors")
    exclude_same_frame: bool = _paper(
        False, bool, "never pair frames of the same number, as for simulated simultaneous slices"
    )
