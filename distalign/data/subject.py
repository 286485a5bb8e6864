"""A subject: one or more stacks of slices, whose times are on one clock."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from distalign.data.digests import digest
from distalign.data.stack import Stack
from distalign.errors import DataError

LONE_STACK = ""  # the name of a subject's only stack, which has no group of its own


@dataclass(frozen=True)
class Subject:
    """The stacks of one examination, by name."""

    stacks: Mapping[str, Stack]

    @classmethod
    def of(cls, stacks: Mapping[str, Stack]) -> Subject:
        """With the stacks in order of name, each of which knows the span of all their times."""
        times = [stack.time for stack in stacks.values() if stack.time is not None]
        span = (min(map(np.nanmin, times)), max(map(np.nanmax, times))) if len(times) > 1 else None
        return cls({name: replace(stacks[name], subject_span_s=span) for name in sorted(stacks)})

    @property
    def fingerprint(self) -> str:
        """A digest of its files' sizes and times; empty if it has no files."""
        return "".join(stack.fingerprint for stack in self.stacks.values())

    @property
    def touched(self) -> int:
        return max(stack.touched for stack in self.stacks.values())

    def header_digest(self) -> str:
        """A digest of all that a result depends on, other than the pixels and the signal."""
        return digest([(name, stack.header_digest()) for name, stack in self.stacks.items()])

    def signal_digest(self) -> str:
        """A digest of the trace that its stacks share; empty if there is none."""
        return next((one.signal.digest() for one in self.stacks.values() if one.signal), "")

    def checksum_readers(self) -> list[Callable[[], list[int]]]:
        """Calls that each read some of the pixels, and give their checksums, in order."""
        every = ([*stack.blocks, stack.navigator_block] for stack in self.stacks.values())
        return [block.checksums for blocks in every for block in blocks if block]


@contextmanager
def in_stack(name: str) -> Iterator[None]:
    """Make an error say which of a subject's stacks it is about."""
    try:
        yield
    except DataError as error:
        if name == LONE_STACK:
            raise
        raise DataError(f"stack {name}: {error}") from error.__cause__
