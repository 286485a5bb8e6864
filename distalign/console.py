"""A run as the terminal shows it: progress on stderr, and a closing line for each subject."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from distalign.engine.outcome import Outcome

if TYPE_CHECKING:
    from rich.progress import Progress

    from distalign.store.location import Location


def printable(text: str) -> str:
    """Text in which a file's or subject's name cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Console(ExitStack):
    """A listener for people. The bar is drawn only on a terminal; a log gets plain lines."""

    def __init__(self, verb: str) -> None:
        super().__init__()
        self._verb = verb
        self._shares: dict[str, float] = {}
        self._done = self._total = 0
        self._bar: Progress | None = None

    def noted(self, text: str, topic: str = "") -> None:
        print(printable(text), file=sys.stderr)

    def wrote(self, what: str, place: Location, content: bytes) -> None:
        self.noted(f"{what}: {place}")

    def started(self, subjects: Mapping[str, Path | None]) -> None:
        self._total = len(subjects)
        if not sys.stderr.isatty():
            self.noted(f"{self._verb} {len(subjects)} subject(s)")
            return
        from rich import console, progress

        self._bar = progress.Progress(
            console=console.Console(stderr=True, soft_wrap=True, markup=False, highlight=False),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._task = self._bar.add_task(self._verb, total=len(subjects))
        self.enter_context(self._bar)

    def progressed(self, name: str, share: float) -> None:
        if self._bar:
            self._shares[name] = max(share, self._shares.get(name, 0))
            self._bar.update(
                self._task,
                completed=self._done + sum(self._shares.copy().values()),
                description=f"{self._verb} ({self._done} of {self._total} subjects done)",
            )

    def finished(self, name: str, outcome: Outcome) -> None:
        self._done += 1
        self._shares.pop(name, None)
        self.progressed("", 0)
        earlier = " (from an earlier run)" if outcome.status == "skipped" else ""
        print(
            printable(f"{name}: {outcome.word}{earlier}: {outcome.message}"),
            *(f"  {printable(note)}" for note in outcome.notes),
            sep="\n",
            file=sys.stderr if outcome.status == "error" else sys.stdout,
            flush=True,
        )
