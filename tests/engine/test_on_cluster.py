import ipaddress
import pickle
import tracemalloc
import warnings

import dask
import numpy as np
import psutil
import pytest
import xarray as xr

import distalign
from distalign.cluster.connect import local_cluster
from distalign.engine import kept
from distalign.verbs.stack.settings import StackSettings
from tests.scans import graph_of


@pytest.mark.parametrize("workers", [1, 3])
def test_a_cluster_gives_the_local_result(cli, subject, write_cohort, tmp_path, workers):
    cohort = write_cohort(
        {"a": subject, "b": subject.isel(frame=[0]), "c": subject.isel(frame=slice(20))}
    )
    methods = StackSettings.options()["method"][0].choices[:2]
    for method in methods:
        assert cli("stack", cohort, "-o", tmp_path / f"{method}.zarr", "--method", method)[0] == 1
    with local_cluster(workers) as client:
        ours = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = [c.laddr.ip for p in ours for c in p.net_connections() if c.status == "LISTEN"]
        assert listening
        assert all(ipaddress.ip_address(ip).is_loopback for ip in listening)
        for method in methods:
            far, address = tmp_path / f"far-{method}.zarr", client.scheduler.address
            assert (
                cli("stack", cohort, "-o", far, "--method", method, "--scheduler", address)[0] == 1
            )
            near = xr.open_datatree(tmp_path / f"{method}.zarr", consolidated=False)
            assert sorted(near.children) == ["a", "c"]
            xr.testing.assert_identical(xr.open_datatree(far, consolidated=False), near)
        # Three subjects keep one thread busy as they are, and three threads only in slices.
        tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        assert 6 <= tasks <= 10 if workers == 1 else tasks > 60


def test_graphs_hold_no_pixels(subject, write_cohort, tmp_path):
    tasks = graph_of(write_cohort({"a": subject}), tmp_path / "results.zarr")
    assert len(pickle.dumps(tasks)) < subject["image"].nbytes / 50


def test_no_task_needs_more_than_a_slice(subject, write_cohort, tmp_path, monkeypatch):
    """So a subject may be larger than a worker's memory."""
    monkeypatch.setattr(kept, "MOST_KEPT_BYTES", 2**24)
    large = subject.isel(slice=np.arange(48) % 8, row=np.arange(384) // 6, col=np.arange(384) // 6)
    cohort = write_cohort({"a": large}, encoding={"image": {"chunks": (1, 30, 384, 384)}})
    stack = distalign.stack  # imported before the count starts
    tracemalloc.start()
    try:
        with dask.config.set(num_workers=2), warnings.catch_warnings(action="ignore"):
            stack(cohort, tmp_path / "results.zarr")
        assert tracemalloc.get_traced_memory()[1] < large["image"].nbytes / 3
    finally:
        tracemalloc.stop()
