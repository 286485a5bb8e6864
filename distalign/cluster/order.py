"""What a job is asked to do, and the places that it touches."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distalign.cluster.roots import Roots
from distalign.engine.subject_table import SubjectTable
from distalign.errors import DistalignError, UsageError
from distalign.reporting.pictures import pictures_of
from distalign.store.location import Location
from distalign.verbs.table import VERBS
from distalign.verbs.verb import Verb

INPUT, OUTPUT, SETTING = "input", "output", "set."  # the form's fields; a setting's name follows
_NAMED_WITHIN = 4  # words from the start of its error, a setting is named


class FieldError(UsageError):
    """One that the form can show beside its field."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def blaming(field: str) -> Iterator[None]:
    try:
        yield
    except (DistalignError, OSError) as error:
        raise FieldError(field, str(error)) from None


@dataclass(frozen=True)
class Order:
    """A command with its arguments, as plain data."""

    command: str
    inputs: list[str]
    output: str | None
    values: dict[str, Any]

    @property
    def verb(self) -> Verb:
        return VERBS[self.command]

    @property
    def is_dry(self) -> bool:
        return self.values.get("dry_run") is True

    @property
    def written(self) -> Location | None:
        """Its output, unless it is a dry run."""
        return Location(self.output) if self.output and not self.is_dry else None

    def feeds(self, other: Order) -> bool:
        """Whether it writes what the other reads."""
        output = self.written
        return output is not None and any(Location(one).within(output) for one in other.inputs)

    def clashes_with(self, other: Order) -> bool:
        """Whether the two must run one after the other."""
        same_output = self.written is not None and self.written == other.written
        return same_output or self.feeds(other) or other.feeds(self)

    def checked(self, roots: Roots, links: bool = False) -> Order:
        """This order with its paths resolved, if it is valid and stays under the roots.

        With `links`, every folder is searched for links that lead out, which can take a while.
        """

        def resolved(field: str, text: Any) -> Any:
            if isinstance(text, list):
                return [resolved(field, one) for one in text]
            with blaming(field):
                place = roots.resolve(text)
                if links:
                    roots.check_links(place)
            return place.url

        options = self.verb.options()
        values = {
            name: resolved(SETTING + name, one)
            if name in options and options[name][0].kind is Path
            else one
            for name, one in self.values.items()
        }
        inputs, output = resolved(INPUT, self.inputs), self.output and resolved(OUTPUT, self.output)
        order = Order(self.command, inputs, output, values)
        resolved(OUTPUT, [place.url for place in order._beside_output(roots)])
        order._check_settings()  # last, so that its errors do not tell what exists outside
        return order

    def _check_settings(self) -> None:
        try:
            self.verb.checked(self.inputs, self.output, self.values)
        except UsageError as error:
            start = re.findall(r"\w+", str(error))[:_NAMED_WITHIN]
            named = [word for word in start if word in self.values]
            lacking = OUTPUT if self.inputs and not self.output else INPUT
            raise FieldError(SETTING + named[0] if named else lacking, str(error)) from None

    def _beside_output(self, roots: Roots) -> list[Location]:
        """Every file or folder that it may write, other than its output."""
        if self.output is None:
            return []
        output, verb, beside = Location(self.output), self.verb, []
        # With no root on a file system, the job's own folder is its working folder.
        if verb.kind and (output.path or roots.folder):
            beside.append(Location(str(SubjectTable.path_for(output, roots.folder or Path()))))
        if report := self._report(output):
            beside += [report, report.beside(".csv", ".html"), pictures_of(report)]
        return beside

    def _report(self, output: Location) -> Location | None:
        if self.verb.report:
            return output / self.verb.report
        if self.verb.has("panel"):
            return output.beside(".html")
        return output if self.verb.writes.endswith(".html") else None
