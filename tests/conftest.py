import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public scans, which the repository does not hold."""
    folder = os.environ.get("DISTALIGN_TEST_DATA")
    if not folder:
        pytest.skip("needs public scans: set DISTALIGN_TEST_DATA to their folder")
    return Path(folder)


@pytest.fixture(scope="session")
def phantom():
    from distalign.phantoms import torso

    return torso(slices=8, frames=30, size=64, seed=3)


@pytest.fixture
def subject(phantom):
    """The phantom in the cohort layout, free to be spoiled."""
    return phantom.dataset.copy(deep=True)


@pytest.fixture
def write_cohort(tmp_path):
    """Write subjects with plain xarray, as a user may."""

    def write(subjects, name="cohort.zarr", **options):
        for group, subject in subjects.items():
            subject.to_zarr(tmp_path / name, group=group, mode="a", consolidated=False, **options)
        return tmp_path / name

    return write


@pytest.fixture
def cli(capsys):
    """Run a command in this process; gives its status, stdout and stderr."""
    from distalign.cli import main

    def run(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run
