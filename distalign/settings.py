"""How a setting is declared, once, for the command line, the Jobs page and the stored record."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar

from distalign.errors import UsageError

NAMES: dict[str, Any] = {"many": True, "shown": "NAME"}  # for a list of subjects


@dataclass(frozen=True)
class Option:
    """How one setting is checked and presented."""

    kind: type
    help: str
    choices: tuple[str, ...] = ()
    least: float = 1e-9
    most: float = 1e9
    methods: tuple[str, ...] = ()  # the methods that it affects; all of them if empty
    many: bool = False  # whether it takes a list
    shown: str = "N"  # what stands for its value in the help

    def affects(self, method: str | None) -> bool:
        return not self.methods or method in self.methods

    def checked(self, name: str, value: Any) -> Any:
        """The value as a plain Python one, if it is allowed."""
        if self.many:
            if isinstance(value, str) and self.kind is str:
                return [value]
            if isinstance(value, str) or not isinstance(value, Iterable):
                raise UsageError(f"{name} is {value!r}; it must be a list")
            return [replace(self, many=False).checked(f"one of the {name}", v) for v in value]
        if self.kind is Path:
            if not isinstance(value, str | os.PathLike) or not Path(value).exists():
                raise UsageError(f"{name} is {value!r}, which does not exist")
            return os.fspath(value)
        if self.choices:
            if value not in self.choices:
                raise UsageError(f"{name} is {value!r}; choose from {', '.join(self.choices)}")
        elif self.kind is str:
            return str(value)
        elif self.kind is bool:
            if value not in (True, False):
                raise UsageError(f"{name} is {value!r}; it must be true or false")
        elif not (
            isinstance(value, Integral if self.kind is int else Real)
            and math.isfinite(value)
            and self.least <= float(value) <= self.most
        ):
            number = "a whole number" if self.kind is int else "a number"
            span = "above 0" if 0 < self.least < 1e-6 else f"from {self.least:g} to {self.most:g}"
            raise UsageError(f"{name} is {value!r}; it must be {number} {span}")
        return self.kind(value)


def option(default: Any, kind: type, help: str, **limits: Any) -> Any:
    """Declare a setting. A default of None means that the value comes from the data."""
    return field(default=default, metadata={"option": Option(kind, help, **limits)})


@dataclass(frozen=True)
class Settings:
    """A frozen, validated set of options."""

    # By method, where it is past 1. Any change that alters a method's results raises it.
    revisions: ClassVar[Mapping[str | None, int]] = {}

    @classmethod
    def options(cls) -> dict[str, tuple[Option, Any]]:
        """Each setting's description and default, by name."""
        return {
            f.name: (f.metadata["option"], f.default) for f in fields(cls) if "option" in f.metadata
        }

    def __post_init__(self) -> None:
        for name, (about, default) in self.options().items():
            value = getattr(self, name)
            if value is None and default is None:
                continue
            object.__setattr__(self, name, about.checked(name, value))
            method = getattr(self, "method", None)
            if not about.affects(method) and value != default:
                raise UsageError(
                    f"{name} has no effect on method {method}; "
                    f"it belongs to {', '.join(about.methods)}"
                )

    def record(self) -> dict[str, Any]:
        """The settings as they are stored."""
        return asdict(self)

    def without_paths(self) -> dict[str, Any]:
        """The settings that were given. Of a path, which may name the patient, only that it was."""
        return {
            name: about.kind is Path or value
            for name, (about, default) in self.options().items()
            if (value := getattr(self, name)) != default
        }

    @classmethod
    def completed(cls, record: Mapping[str, Any]) -> dict[str, Any]:
        """Stored settings, in which one that did not exist yet is at its default."""
        return {name: record.get(name, default) for name, (_, default) in cls.options().items()}

    @property
    def revision(self) -> int:
        """The revision of the method that these settings choose."""
        return self.revisions.get(getattr(self, "method", None), 1)


def divided(values: Mapping[str, Any], *kinds: type[Settings]) -> list[Any]:
    """Keywords as one object of each kind, with a clear error for one that none of them has."""
    known = [name for kind in kinds for name in kind.options()]
    if unknown := sorted(values.keys() - known):
        raise UsageError(f"no setting {unknown[0]!r}; there are {', '.join(known) or 'none'}")
    return [kind(**{k: v for k, v in values.items() if k in kind.options()}) for kind in kinds]
