import pytest
import xarray as xr

import distalign
from tests.deploy.services import S3Server, slurm_node
from tests.scans import tiny


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The server, with its endpoint and keys in the environment for this test alone."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    s3_server.files.clear_instance_cache()
    yield s3_server
    s3_server.files.clear_instance_cache()


@pytest.fixture
def slurm(tmp_path_factory):
    """The environment in which Slurm's commands reach a node of our own."""
    with slurm_node(tmp_path_factory.mktemp("slurm")) as environment:
        yield environment


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """One small subject, as a user wrote it. On S3 each of a result's files is several requests."""
    store = tmp_path_factory.mktemp("cohort") / "cohort.zarr"
    tiny().to_zarr(store, group="a", consolidated=False)
    return store


@pytest.fixture(scope="session")
def assert_as_local(cohort):
    """Checks a results store against a run of the cohort on this machine's disk."""

    def opened(store):
        tree = xr.open_datatree(str(store), engine="zarr", consolidated=False).load()
        for child in tree.children.values():
            del child.attrs["input"]  # says where the cohort was
        return tree

    distalign.stack(cohort, cohort.with_name("local.zarr"))
    expected = opened(cohort.with_name("local.zarr"))
    return lambda store: xr.testing.assert_identical(opened(store), expected)
