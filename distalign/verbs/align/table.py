"""The table of coordinates beside an aligned store."""

from __future__ import annotations

import csv
import io
from collections.abc import Collection

from distalign.engine.outcome import Listener
from distalign.formats.tables.text import as_text
from distalign.reporting.table import leave_table
from distalign.store.location import Location
from distalign.store.reading import open_group

_HEADER = "dataset,sample,paired,component_1"
_EXTRA = {"time": "time_s", "gate": "gate"}  # columns for the variables that a run may have


def leave_coordinates(store: Location, names: Collection[str], listener: Listener) -> None:
    """NAME.csv: a row for each sample. Only an earlier table of ours is replaced."""
    text = io.StringIO()
    table = csv.writer(text)
    for name in names:
        result = open_group(store / name)
        embedding, paired = result["embedding"].values, result["paired"].values
        extra = {title: result[key].values for key, title in _EXTRA.items() if key in result}
        if not text.tell():
            more = (f"component_{k + 1}" for k in range(1, embedding.shape[1]))
            table.writerow([*_HEADER.split(","), *more, *extra])
        for sample, point in enumerate(embedding):
            place = [as_text(name), sample, int(paired[sample]), *(f"{x:.6g}" for x in point)]
            table.writerow([*place, *(own[sample].item() for own in extra.values())])
    leave_table(store.beside(".csv"), text.getvalue(), _HEADER, listener)
