import os
import shlex
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.cluster.servers"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

LAPTOP = {"width": 1366, "height": 650}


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


@pytest.fixture(scope="session")
def browser():
    """Real Chromium."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def page(browser):
    """A tab in which any script error fails the test."""
    context, errors = browser.new_context(viewport=LAPTOP, ignore_https_errors=True), []
    context.on("weberror", lambda error: errors.append(error.error))
    context.set_default_timeout(30_000)
    yield context.new_page()
    context.close()
    assert not errors


@pytest.fixture
def sound_tls():
    """Skip where one closed TLS connection breaks the others in its thread."""
    from distalign.cluster.tls_fault import REPORT, tls_is_faulty

    if tls_is_faulty():
        pytest.skip(f"needs a Python without {REPORT}")


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Run a line of commands in an empty folder; gives the status and all that was said."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        status, out, err = cli(*shlex.split(line))
        return status, out + err

    return run
