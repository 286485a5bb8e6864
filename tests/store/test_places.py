"""Paths and URLs of other systems."""

import ntpath
import subprocess
import sys
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pytest

from distalign.errors import UsageError
from distalign.store import location
from distalign.store.location import Location


class WindowsPath(PureWindowsPath):
    def expanduser(self):
        return self

    resolve = expanduser


def test_windows_paths_have_names_parents_and_siblings(monkeypatch):
    monkeypatch.setattr(location, "Path", WindowsPath)
    monkeypatch.setattr(location, "os", SimpleNamespace(name="nt", path=ntpath, fspath=str))
    store = Location.of(r"C:\Scans\results.zarr")
    assert store == Location.of("file:///C:/Scans/results.zarr")
    assert (store.name, store.beside(".html").path) == (
        "results.zarr",
        WindowsPath(r"C:\Scans\results.html"),
    )
    assert all(map(store.within, [*store.parents, Location.of(r"c:\scans")]))
    assert Location.of(r"C:\Scans\results.zarr\v01").within(store)
    assert not store.within(Location.of(r"C:\Scan"))
    assert Location.of(r"\\server\share\a.zarr").name == "a.zarr"


@pytest.mark.parametrize(("user", "refused"), [("scans", False), ("me:secret", True)])
def test_an_azure_container_is_no_credential(monkeypatch, user, refused):
    monkeypatch.setattr(location.fsspec, "get_filesystem_class", str)
    url = f"abfs://{user}@account.dfs.core.windows.net/a.zarr"
    if refused:
        with pytest.raises(UsageError, match="may not hold"):
            Location.of(url)
    else:
        assert Location.of(url).name == "a.zarr"


def test_a_folder_named_dl_breaks_nothing(tmp_path):
    (tmp_path / "dl").mkdir()
    code = "import distalign.formats.mr.survey, gdcm, dl; print(gdcm.Version, dl.__path__)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert str(tmp_path / "dl") in done.stdout, done.stderr
