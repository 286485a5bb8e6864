"""Whatever is lost from a store is an error on every way of reading it, and a rerun mends it."""

import json
import shutil
from pathlib import Path

import pytest
import xarray as xr
import zarr

import distalign
from distalign.store.location import Location
from distalign.store.reading import open_group
from tests.scans import contents, flip_a_bit, tiny
from tests.snapshots import Snapshot

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed|is not recognized)")


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def results():
    """Every byte of them, but for the record of `a`'s input, whose files are now a copy."""
    files, metadata = contents("r.zarr"), Path("r.zarr/a/zarr.json")
    files[metadata] = json.loads(files[metadata])
    del files[metadata]["attributes"]["input"]
    return files


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    def prepare():
        distalign.import_scans({"a": tiny(1), "b": tiny(2), "c": tiny(3)}, "c.zarr")
        distalign.stack("c.zarr", "r.zarr", bins=2)

    return Snapshot(tmp_path_factory.mktemp("stores"), prepare)


@pytest.fixture(autouse=True)
def stores(snapshot, monkeypatch):
    monkeypatch.chdir(snapshot.restored())


@pytest.mark.parametrize(
    "part", ["bin", "bin/zarr.json", "missing/c/0/0", "volumes/c/0/1/0/0", "zarr.json"]
)
def test_a_loss_is_an_error_everywhere_until_it_is_mended(cli, part):
    whole = results()
    remove(Path("r.zarr/a", part))
    for command in (
        "export r.zarr -o out",
        "export r.zarr -o out --format csv",
        "report r.zarr -o r.html",
        "align r.zarr -o al.zarr",
    ):
        status, _, said = cli(*command.split())
        assert (status, "a: error" in said) == (1, True), command
    assert cli("stack", "c.zarr", "-o", "r.zarr", "--bins", 2)[1].count("earlier run") == 2
    assert results() == whole


@pytest.mark.parametrize("part", ["volumes/c/0/1/0/0", "weight/c/0", "state/zarr.json"])
def test_a_rerun_mends_a_flipped_bit(cli, part):
    whole = results()
    damaged = Path("r.zarr/a", part)
    damaged.write_text("{") if part.endswith("json") else flip_a_bit(damaged)
    assert (
        "a: its stored result is damaged" in cli("stack", "c.zarr", "-o", "r.zarr", "--bins=2")[2]
    )
    assert results() == whole


@pytest.mark.parametrize("source", ["c.zarr/{}/image", "c.zarr/{}"])
def test_a_variable_that_is_aligned_is_checked_too(cli, source):
    Path("c.zarr/a/image/c/1/0/0/0").unlink()
    status, _, said = cli("align", *map(source.format, "ab"), "-o", "al.zarr")
    assert (status, "is missing" in said) == (1, True)


@pytest.mark.parametrize("whole_tree", [False, True])
def test_what_plain_xarray_fills_in_is_noticed(whole_tree):
    def opened(store):
        tree = xr.open_datatree(store, consolidated=False)
        return tree if whole_tree else tree["a"].to_dataset()

    for name in "abc":
        Path(f"c.zarr/{name}/image/c/1/0/0/0").unlink()
        Path(f"r.zarr/{name}/volumes/c/0/1/0/0").unlink()
    with pytest.raises(distalign.DataError, match="damaged"):
        distalign.stack(opened("c.zarr"))
    with pytest.raises(distalign.DataError, match="damaged"):
        distalign.export(opened("r.zarr"), "out")


@pytest.mark.parametrize("pipeline", ["BatchedCodecPipeline", "FusedCodecPipeline"])
def test_a_chunk_lost_after_opening_is_an_error_in_each_of_zarrs_pipelines(pipeline):
    if pipeline == "FusedCodecPipeline" and zarr.__version__.split(".") < ["3", "5"]:
        pytest.skip("needs zarr 3.5, which needs Python 3.12")
    with zarr.config.set({"codec_pipeline.path": f"zarr.core.codec_pipeline.{pipeline}"}):
        subject = open_group(Location.of("r.zarr/a"))
        Path("r.zarr/a/volumes/c/0/1/0/0").unlink()
        subject["average"].load()
        with pytest.raises(distalign.DataError, match="is missing"):
            subject["volumes"].load()


@pytest.mark.parametrize("encoded_anew", [False, True])
def test_an_xarray_copy_is_not_damage(cli, encoded_anew):
    for store in ("c", "r"):
        tree = xr.open_datatree(f"{store}.zarr", consolidated=False).drop_nodes("c")
        if encoded_anew:
            tree = tree.map_over_datasets(xr.Dataset.drop_encoding)
        if store == "c":
            del tree["a"]["time"]
        tree.to_zarr(f"{store}-copy.zarr", consolidated=False)
    for command in (
        "stack c-copy.zarr -o again.zarr",
        "export r-copy.zarr -o out",
        "report r-copy.zarr -o copy.html",
        "align r-copy.zarr -o al.zarr",
    ):
        assert cli(*command.split())[0] == 0, command
    if not encoded_anew:
        Path("r-copy.zarr/a/volumes/c/0/1/0/0").unlink()
        assert cli("export", "r-copy.zarr", "-o", "out")[0] == 1


def test_an_xarray_copy_can_be_brought_up_to_date(cli):
    xr.open_datatree("r.zarr", consolidated=False).to_zarr("copy.zarr", consolidated=False)
    assert cli("stack", "c.zarr", "-o", "copy.zarr", "--overwrite")[0] == 0
    assert not Path("copy.zarr/a/average").exists()
