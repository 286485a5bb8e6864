import pickle
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import cloudpickle
import fsspec
import nibabel as nib
import pytest

from distalign.cluster.connect import joined
from distalign.errors import RunError, UsageError
from distalign.store.location import Location, OutOfReach
from distalign.store.reading import open_group
from distalign.store.writing import SubjectWriter
from tests.cluster.jobs_page import ends_as, opened_report, submitted
from tests.deploy.services import LOOPBACK, wait_until
from tests.scans import contents, graph_of, tiny
from tests.viewing import drawn


@pytest.fixture
def folder(s3, cohort, tmp_path):
    """A URL under which the cohort lies as cohort.zarr."""
    url = f"s3://cohorts/{tmp_path.name}"
    s3.files.put(str(cohort), f"{url}/cohort.zarr", recursive=True)
    return url


@pytest.fixture
def second_subject(s3, folder, write_cohort):
    s3.files.put(f"{write_cohort({'b': tiny(2)})}/b", f"{folder}/cohort.zarr/b", recursive=True)


def test_a_job_from_s3_to_s3_gives_the_local_result_and_leaks_no_key(
    s3, folder, start_cluster, page, tmp_path, assert_as_local
):
    server = start_cluster(folder, tmp_path / "jobs", "--workers", 2)
    page.goto(server.link)
    page.click("[name=input]")
    page.get_by_role("option", name="cohort.zarr Zarr store").click()
    submitted(page)
    ends_as(page, "done")
    assert_as_local(f"{folder}/cohort-results.zarr")
    drawn(opened_report(page))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download table").click()
    assert download.value.suggested_filename == "cohort-results.csv"

    with joined(server.addresses[0]) as client:
        logs = str([client.get_scheduler_logs(), client.get_worker_logs()]).encode()
    server.stop()
    records, stored = contents(tmp_path / "jobs"), s3.files.cat(s3.files.find(folder))
    for content in (logs, server.log.read_bytes(), *records.values(), *stored.values()):
        assert s3.key.encode() not in content
        assert s3.secret.encode() not in content


def test_graphs_hold_no_credentials(s3, folder):
    sent = cloudpickle.dumps(graph_of(f"{folder}/cohort.zarr", f"{folder}/results.zarr"))
    assert folder.encode() in sent
    assert s3.key.encode() not in sent
    assert s3.secret.encode() not in sent


@pytest.mark.usefixtures("second_subject")
def test_a_lost_chunk_names_its_subject(cli, s3, folder):
    ours = f"{folder}/imported.zarr"
    assert cli("import", f"{folder}/cohort.zarr", "-o", ours)[0] == 0
    s3.files.rm_file(s3.files.find(f"{ours}/b/image/c")[3])
    status, _, said = cli("stack", ours, "-o", f"{folder}/results.zarr")
    assert status == 1
    assert "b: " in said
    assert "is missing" in said
    results = Location.of(f"{folder}/results.zarr")
    assert (results / "a").attributes()["complete"]
    assert (results / "b").attributes() is None


@pytest.mark.usefixtures("second_subject")
def test_a_replacement_that_is_cut_off_leaves_a_whole_subject(
    cli, s3, folder, tmp_path, monkeypatch
):
    store = f"{folder}/results.zarr"
    command = ("stack", f"{folder}/cohort.zarr", "-o", store, "--subjects", "a", "--bins")
    assert cli(*command, 3)[0] == 0
    s3.files.pipe_file(f"{store}/a/notes.txt", b"mine")
    for step, volumes in (((SubjectWriter, "finish"), 3), ((Location, "copy_to"), 4)):
        with monkeypatch.context() as patch:
            patch.setattr(*step, Mock(side_effect=RunError("cut off")))
            assert cli(*command, 4)[0] == 1
        assert cli("export", store, "-o", tmp_path / "out")[0] == 0
        assert nib.load(tmp_path / "out/a/volumes.nii.gz").shape[3] == volumes

    assert cli(*command[:4], "--bins", 3)[0] == 0  # which finishes the replacement, and keeps it
    assert open_group(Location.of(store) / "a").load().sizes["volume"] == 4
    assert open_group(Location.of(store) / "b").sizes["volume"] == 3
    assert s3.files.cat_file(f"{store}/a/notes.txt") == b"mine"
    assert not (Location.of(store) / ".distalign").files()


def test_a_restarted_server_changes_no_result(cli, s3, folder, assert_as_local, monkeypatch):
    command = ("stack", f"{folder}/cohort.zarr", "-o", f"{folder}/results.zarr")
    writing, killed, fill = threading.Event(), threading.Event(), SubjectWriter.fill_slice

    def fill_and_pause(writer, name, number, *rest):
        if number == 3:
            writing.set()
            killed.wait(60)
        fill(writer, name, number, *rest)

    def restart():
        wait_until(writing.is_set, s3.log)
        s3.close()
        killed.set()
        s3.start()

    monkeypatch.setattr(SubjectWriter, "fill_slice", fill_and_pause)
    with ThreadPoolExecutor(1) as pool:
        restarted = pool.submit(restart)
        cli(*command)
        restarted.result()
    status, _, said = cli(*command)
    assert status == 0, said
    assert_as_local(f"{folder}/results.zarr")


def test_a_missing_bucket_is_wrong_use(cli, s3, cohort, tmp_path):
    for source, output in ((cohort, "s3://absent/r.zarr"), ("s3://absent/c.zarr", tmp_path / "r")):
        status, _, said = cli("stack", source, "-o", output)
        assert status == 2
        assert "the bucket absent does not exist" in said


def test_a_wrong_key_is_wrong_use(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(UsageError, match="was refused"):
        Location.of("s3://cohorts/cohort.zarr").attributes()


def test_a_server_that_is_down_is_not_an_absent_store(s3, monkeypatch):
    with socket.socket() as silent:
        silent.bind((LOOPBACK, 0))  # ours, and not listening
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{LOOPBACK}:{silent.getsockname()[1]}")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        monkeypatch.setattr(type(s3.files), "retries", 1)
        with pytest.raises(OutOfReach, match="is out of reach") as caught:
            Location.of("s3://cohorts/cohort.zarr").exists()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    "url", ["me:hush@b/c.zarr", "hush@b/c.zarr", "me:hush/more@b/c.zarr", "b/c.zarr?sig=hush"]
)
def test_credentials_in_a_url_are_refused_and_not_repeated(cli, tmp_path, url):
    status, *said = cli("stack", f"memory://{url}", "-o", tmp_path / "results.zarr")
    assert status == 2
    assert "credentials" in said[1]
    assert "hush" not in str(said)


def test_a_protocol_that_cannot_be_used_is_wrong_use(monkeypatch):
    with pytest.raises(UsageError, match="does not know"):
        Location.of("s4://cohorts/cohort.zarr")
    monkeypatch.setattr(fsspec, "get_filesystem_class", Mock(side_effect=ImportError))
    with pytest.raises(UsageError, match="`s3` extra"):
        Location.of("s3://cohorts/cohort.zarr")


def test_the_command_ends_quietly(s3, folder):
    command = [sys.executable, "-m", "distalign", "stack", f"{folder}/cohort.zarr", "-o"]
    done = subprocess.run([*command, f"{folder}/results.zarr"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Unclosed" not in done.stderr
    assert "Traceback" not in done.stderr
