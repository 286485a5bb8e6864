"""What a user can say about scanner files."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

from distalign.errors import UsageError
from distalign.settings import Option, Settings, option

ORDERS = tuple(
    order + way
    for order in ("interleaved", "odd-even", "sequential")
    for way in ("", "-descending")
)


class FileOption(Option):
    """A setting that names a file."""

    def checked(self, name: str, value: Any) -> str:
        if not isinstance(value, str | os.PathLike) or not os.path.isfile(value):  # noqa: PTH113
            raise UsageError(f"{name} is {value!r}; it must be a file")
        return os.fspath(value)


@dataclass(frozen=True)
class ImportSettings(Settings):
    """The settings of importing. `names` is a path, so they are not stored as they are."""

    order: str | None = option(
        None, str, "the order of acquisition, for files that carry no times", choices=ORDERS
    )
    interval: float | None = option(
        None, float, "seconds from one image to the next, with order", least=0.001, most=60
    )
    names: str | None = field(
        default=None,
        metadata={"option": FileOption(str, "a CSV with the columns subject and folder")},
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.order is None) != (self.interval is None):
            raise UsageError("order and interval go together: give both")


DEFAULTS = ImportSettings()
