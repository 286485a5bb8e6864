"""How a report shows one kind of result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from distalign.settings import Settings
from distalign.store.members import Member

Section = dict[str, Any]  # plain data, with `quality` and `notes`, and perhaps `warnings`


@dataclass(frozen=True)
class Measure:
    """A figure of `quality`: a column of the cohort's table, and a tile above a subject."""

    key: str
    title: str
    unit: str = ""  # a share is shown as a percentage if this is "%"
    decimals: int | None = 1  # None for three significant digits


@dataclass(frozen=True)
class Panel:
    """The `panel.js` of `package` exports `panel(section)`, which draws each of `sections`."""

    kind: str
    package: str
    sections: Callable[[Member], Mapping[str, Section]]  # by stack
    measures: tuple[Measure, ...]
    settings: type[Settings] = Settings
    figures: tuple[str, ...] = ()  # of `quality`, for the cohort's CSV; without any, there is none


def each_result(section: Callable[[xr.Dataset], Section], member: Member) -> dict[str, Section]:
    """A section for each stack, from its result with no pixel read yet."""
    return {
        name: {"quality": one.attrs["quality"], "notes": one.attrs.get("notes", []), **section(one)}
        for name, one in member.results(pinned=False).items()
    }


def numbers(values: np.ndarray, decimals: int = 2) -> list[Any]:
    """Values as short JSON numbers, with null for NaN."""
    rounded = np.round(np.asarray(values, float), decimals)
    return np.where(np.isfinite(rounded), rounded, None).tolist()  # type: ignore[call-overload]
