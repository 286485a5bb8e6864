"""A phantom's many keywords, sorted into objects and checked there."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, TypeVar

T = TypeVar("T")


def taken_from(keywords: Mapping[str, Any], kind: Callable[..., T]) -> T:
    """An object of this kind, made from those keywords that it takes. None may be absent."""
    return kind(**{name: keywords[name] for name in signature(kind).parameters})


def require(options: object, name: str, holds: object, expected: str) -> None:
    """Refuse the option `name` unless `holds` is true."""
    if not holds:
        owner, value = type(options).__name__, getattr(options, name)
        raise ValueError(f"{name} of {owner} must be {expected}, not {value!r}")
