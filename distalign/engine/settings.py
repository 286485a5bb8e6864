"""The settings of a run, which change no result."""

from __future__ import annotations

from dataclasses import dataclass, field

from distalign.settings import NAMES, Settings, option


@dataclass(frozen=True)
class Repeatable(Settings):
    """Those of a run that may be a second attempt."""

    # The subjects that the first attempt finished, which `overwrite` need not do once more.
    redone: frozenset[str] = field(default=frozenset(), kw_only=True)


@dataclass(frozen=True)
class RunSettings(Repeatable):
    """How a store is filled. They do not change results, and are not stored."""

    overwrite: bool = option(False, bool, "redo subjects that the output already holds")
    dry_run: bool = option(False, bool, "show what would be done, and write nothing")


@dataclass(frozen=True)
class CohortSettings(RunSettings):
    """How a store is filled whose subjects do not depend on each other."""

    subjects: list[str] | None = option(
        None, str, "redo only these, with settings of their own if need be", **NAMES
    )
    forget: list[str] | None = option(
        None, str, "drop these failed or out-of-date subjects from the output", **NAMES
    )
