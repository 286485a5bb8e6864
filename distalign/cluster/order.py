"""What a job is asked to do, and the places that it touches."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distalign.cluster.roots import Roots
from distalign.store.location import Location
from distalign.verbs.table import VERBS


@dataclass(frozen=True)
class Order:
    """A command with its arguments, as plain data."""

    command: str
    inputs: list[str]
    output: str | None
    values: dict[str, Any]

    def checked(self, roots: Roots, links: bool = False) -> Order:
        """This order with its paths resolved, if it is valid and stays under the roots.

        With `links`, every folder is searched for links that lead out, which can take a while.
        """

        def held(text: Any) -> Any:
            if isinstance(text, list):
                return [held(one) for one in text]
            place = roots.held(text)
            if links:
                roots.check_links(place)
            return place.url

        command = VERBS[self.command]
        paths = {name for name, (option, _) in command.options().items() if option.kind is Path}
        values = {key: held(one) if key in paths else one for key, one in self.values.items()}
        order = Order(self.command, held(self.inputs), self.output and held(self.output), values)
        for sibling in order._siblings(roots):
            roots.held(sibling.url)
        # Last, so that its errors do not tell what exists outside the roots.
        command.checked(order.inputs, order.output, order.values)
        return order

    @property
    def report(self) -> Location | None:
        """Where the command leaves a report, if it leaves one."""
        if self.output and (name := VERBS[self.command].report):
            return Location(self.output) / name
        if self._writes(".html"):
            return Location(str(self.output))
        return Location(str(self.output)).beside(".html") if self._writes(".zarr") else None

    def _writes(self, suffix: str) -> bool:
        return bool(self.output) and VERBS[self.command].writes.endswith(suffix)

    def _siblings(self, roots: Roots) -> list[Location]:
        report = self.report
        reports = [report, report.beside(".csv", ".html")] if report else []
        if not self._writes(".zarr"):
            return reports
        store = Location(str(self.output))
        table = store.beside(".subjects.csv")
        if not store.path and roots.folder:  # a URL's table stays in the job's working folder
            table = Location(str(roots.folder / table.url.rsplit("/", 1)[-1]))
        return [*reports, table]
