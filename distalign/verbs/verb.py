"""What a verb declares of itself, for the command line, the Jobs page and the other verbs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from distalign.engine.outcome import Listener, Outcome
from distalign.engine.settings import Repeatable
from distalign.errors import UsageError
from distalign.settings import Option, Settings, divided

Outcomes = Mapping[str, Outcome]
FILES = "files"


@dataclass(frozen=True)
class Verb:
    """A verb's words and settings. Its other parts load on first use, so that `--help` is quick."""

    package: str
    about: str
    doing: str  # for the progress display
    reads: str
    writes: str  # an example of its output
    settings: tuple[type[Settings], ...]
    takes: tuple[str, ...]  # the kinds of store that it reads, and `FILES` if it reads others
    kind: str | None = None  # of the store that it writes, if it writes one
    many: bool = True  # whether it takes several inputs
    report: str | None = None  # the name of the report that it leaves in an output folder

    def part(self, module: str) -> Any:
        """One of its modules: `plan`, `api`, `panel` or `exports`."""
        return import_module(f"{self.package}.{module}")

    def has(self, module: str) -> bool:
        return find_spec(f"{self.package}.{module}") is not None

    def options(self) -> dict[str, tuple[Option, Any]]:
        """The description and default of each of its settings."""
        return {name: about for kind in self.settings for name, about in kind.options().items()}

    def run(
        self,
        inputs: Sequence[str],
        output: str | None,
        values: Mapping[str, Any],
        listener: Listener,
        redone: Collection[str] = (),
    ) -> Outcomes:
        """Check the settings, and carry the verb out on the current Dask client or threads.

        `redone` are the subjects that an earlier attempt at this same run has finished.
        """
        settings = [
            replace(one, redone=frozenset(redone)) if isinstance(one, Repeatable) else one
            for one in self.checked(inputs, output, values)
        ]
        given = inputs if self.many else inputs[0]
        # A dry run needs no output, and writes none.
        return self.part("plan").run(given, output or self.writes, listener, *settings)

    def checked(
        self, inputs: Sequence[str], output: str | None, values: Mapping[str, Any]
    ) -> list[Any]:
        """The settings, if all that can be known without reading anything is in order."""
        if not inputs or (len(inputs) > 1 and not self.many):
            raise UsageError(f"give as input {self.reads}")
        if not output and not values.get("dry_run"):
            raise UsageError(f"give an output, such as -o {self.writes}")
        return divided(values, *self.settings)
