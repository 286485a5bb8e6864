"""Whole subjects and their slices give the same results, and pixels are decoded once."""

import os
import pickle
import time
from contextlib import closing

import dask
import numpy as np
import pytest
import xarray as xr

import distalign
from distalign.cluster.connect import local_cluster
from distalign.data.stack import Block
from distalign.engine import grain, kept, subject_queue
from distalign.engine.executors import current_executor
from distalign.engine.grain import whole_subjects_suit
from distalign.engine.graph import Graph
from distalign.engine.kept import Kept
from distalign.engine.subject_queue import computed
from distalign.errors import DataError
from distalign.store import cohort
from tests.forking import forked_workers
from tests.scans import tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed|error)")


@pytest.fixture
def four(write_cohort):
    return write_cohort({f"s{mark}": tiny(mark) for mark in range(1, 5)})


@pytest.mark.parametrize(
    ("subjects", "threads", "whole"),
    [(1, 1, False), (3, 2, False), (4, 2, True), (5, 0, True), (8, 64, False), (60, 256, True)],
)
def test_subjects_are_divided_only_where_threads_would_idle(subjects, threads, whole):
    assert whole_subjects_suit(subjects, threads) == whole


@pytest.mark.parametrize("verb", [distalign.import_scans, distalign.stack])
def test_every_grain_gives_the_same_store(verb, four, tmp_path, monkeypatch):
    def stored(name, threads):
        with dask.config.set(num_workers=threads):
            verb(four, tmp_path / name)
        return xr.open_datatree(tmp_path / name, engine="zarr", consolidated=False)

    def spy(*given):
        values.append(as_one_task(*given))
        return values[-1]

    values, as_one_task = [], subject_queue.as_one_task
    monkeypatch.setattr(subject_queue, "as_one_task", spy)
    sliced = stored("sliced.zarr", 8)
    assert not values
    xr.testing.assert_identical(stored("whole.zarr", 2), sliced)
    assert len(values) >= 4
    monkeypatch.setattr(grain, "_LARGE_BYTES", 1)
    xr.testing.assert_identical(stored("large.zarr", 2), sliced)
    assert sum(isinstance(value, grain.TooLarge) for value in values) == 4


def test_on_a_cluster_the_client_opens_no_subject_hears_of_progress_and_no_path_is_logged(
    four, tmp_path, monkeypatch
):
    def slowly(progressed):
        time.sleep(1.1)
        progressed(0.5)
        time.sleep(0.3)
        return os.getpid()

    def unreadable(folder):
        raise DataError(f"{folder} cannot be read")

    with forked_workers(), local_cluster(1) as client:
        monkeypatch.setattr(cohort, "_stack", None)
        (four / "s4/image/zarr.json").write_text("{")
        assert sorted(distalign.stack(four, tmp_path / "r.zarr").children) == ["s1", "s2", "s3"]
        assert "ERROR" not in str(client.get_worker_logs())
        with pytest.raises(DataError, match="Doe_Jane"):
            computed(Graph.of(unreadable, "Doe_Jane"))
        logs = str([client.get_worker_logs(), client.get_scheduler_logs()])
        assert "DataError" in logs
        assert "Doe_Jane" not in logs
        shares = []
        with closing(current_executor()) as executor:
            assert executor.call(slowly, shares.append) != os.getpid()
        assert shares == [0.5]


@pytest.mark.parametrize(("room", "reads"), [(2**20, 4), (2 * 16 * 24 * 24 * 2, 6), (0, 8)])
def test_only_what_there_is_no_room_for_is_read_twice(
    write_cohort, tmp_path, monkeypatch, room, reads
):
    def counted(*given):
        loaded.append(given)
        return pixels(*given)

    loaded, pixels = [], cohort._pixels
    monkeypatch.setattr(cohort, "_pixels", counted)
    monkeypatch.setattr(kept, "_keepers", type(kept._keepers)())
    monkeypatch.setattr(kept, "MOST_KEPT_BYTES", room)
    store = write_cohort({"a": tiny()}, encoding={"image": {"chunks": (1, 16, 24, 24)}})
    distalign.stack(store, tmp_path / "r.zarr")
    assert len(loaded) == reads


def test_a_graph_that_is_sent_to_workers_keeps_nothing():
    block = Block(range(1), lambda: np.zeros(3))
    here, there = Kept(), pickle.loads(pickle.dumps(Kept()))
    assert here.read(block, True) is here.read(block, False)
    assert there.read(block, True) is not there.read(block, False)
