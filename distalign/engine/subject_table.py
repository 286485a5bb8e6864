"""The table from subjects to their folders. It may name patients, so no store holds it."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from distalign.errors import UsageError
from distalign.formats.tables.text import plain_text, read_table, write_text_table
from distalign.store.location import Location

_COLUMNS = ("subject", "folder", "scan")  # the last tells apart the scans of one folder

Row = dict[str, str]


def scan_label(key: str) -> str:
    return f"scan-{key[:8]}"


def read_rows(path: Path) -> dict[int, Row]:
    """The rows of our table, or of a user's in the same layout, by line number."""
    return {
        line: {column: plain_text(cell) for column, cell in row.items()}
        for line, row in read_table(path, _COLUMNS[:2]).items()
    }


class SubjectTable:
    """NAME.subjects.csv. Columns that a user has added to it are kept."""

    def __init__(self, store: Location, names: str | None) -> None:
        self.path = self.path_for(store)
        self.is_input = bool(names and self.path.exists() and self.path.samefile(names))
        self._rows: dict[tuple[str, str], Row] = {}
        self._changed = self.is_users = False
        if self.path.exists():
            try:
                rows = read_rows(self.path).values()
                self._rows = {(row["subject"], row.get("scan", "")): row for row in rows}
            except UsageError:
                self.is_users = True
            labels = [scan.startswith("scan-") for _, scan in self._rows]
            self.is_users |= bool(labels) and not any(labels)
        self._scans: dict[str, list[str]] = {}
        for name, scan in self._rows:
            self._scans.setdefault(name, []).append(scan)

    @staticmethod
    def path_for(store: Location, working: Path = Path()) -> Path:
        """Beside the store; or, so that it stays on this machine, in the working folder."""
        beside = store.path or working.resolve() / store.name
        return beside.with_name(f"{beside.name.removesuffix('.zarr')}.subjects.csv")

    def check_ours(self) -> None:
        """Refuse to take the place of a user's file."""
        if self.is_users and not self.is_input:
            raise UsageError(f"{self.path} is in the way of the table of subjects; move it")

    def folder(self, name: str) -> Path | None:
        """Where a subject last came from."""
        scans = self._scans.get(name)
        return Path(self._rows[name, scans[-1]]["folder"]) if scans else None

    def names(self) -> dict[str, str]:
        """Each scan's latest name, by its label."""
        return {scan: name for name, scan in self._rows if scan}

    def record(self, name: str, folder: Path, key: str, earlier: Collection[str] = ()) -> None:
        """Give a subject its row, in place of those under this name and its `earlier` ones."""
        row = {"subject": name, "folder": str(folder), "scan": scan_label(key)}
        changed = self._changed
        old = [one for other in (*earlier, name) for one in self.remove(other)]
        new = (old[-1] if old else {}) | row
        self._rows[name, row["scan"]], self._scans[name] = new, [row["scan"]]
        self._changed = changed or old != [new]

    def remove(self, name: str) -> list[Row]:
        """Take a subject's rows out."""
        rows = [self._rows.pop((name, scan)) for scan in self._scans.pop(name, ())]
        self._changed |= bool(rows)
        return rows

    def save(self) -> None:
        if self._changed and not (self.is_input or self.is_users):
            rows = sorted(self._rows.values(), key=lambda row: row["folder"])
            columns = list(dict.fromkeys([*_COLUMNS, *(name for row in rows for name in row)]))
            cells = ([row.get(column, "") for column in columns] for row in rows)
            write_text_table(self.path, [columns, *cells])
            self._changed = False
