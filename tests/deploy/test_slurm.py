import os
import re
import subprocess
import sys

import pytest

# No subject can be finished until the first job's workers have retired.
HELD_UP = """
import os, time
import distalign.verbs.stack.plan  # before the worker's short life begins
from distalign.store.writing import SubjectWriter
from distributed import get_worker

finish = SubjectWriter.__dict__.get("unhindered", SubjectWriter.finish)  # Dask loads this twice

def held_up(*given):
    worker = get_worker()
    while os.environ["SLURM_JOB_ID"] == "1" and worker.status.name not in ("closing", "closed"):
        time.sleep(0.1)
    finish(*given)

SubjectWriter.finish, SubjectWriter.unhindered = held_up, finish
"""


@pytest.mark.usefixtures("sound_tls")
def test_a_run_outlives_its_workers_and_gives_the_local_result(
    slurm, cohort, assert_as_local, tmp_path, pytestconfig
):
    pytest.importorskip("dask_jobqueue", reason="needs the slurm extra")
    recipe, output = pytestconfig.rootpath / "deploy/slurm.py", tmp_path / "slurm.zarr"
    # One job at a time, of two workers, which Dask alone would never replace.
    options = ["--host=127.0.0.1", "--jobs=1", "--cores=2", "--memory=4GiB", "--walltime=0:18"]
    (tmp_path / "held_up.py").write_text(HELD_UP)
    preload = {"DASK_DISTRIBUTED__WORKER__PRELOAD": str([str(tmp_path / "held_up.py")])}
    subprocess.run(
        [sys.executable, recipe, cohort, output, *options],
        env=os.environ | slurm | preload | {"DASK_JOBQUEUE__SLURM__INTERFACE": "lo"},
        cwd=tmp_path,
        check=True,
        timeout=240,
    )
    assert_as_local(output)
    first, *later = (log.read_text() for log in sorted(tmp_path.glob("slurm-*.out")))
    assert later
    assert first.count("Closing worker gracefully") == 2
    assert "tls://127.0.0.1" in first
    assert re.search(r"Local Directory: +\S+/tmp\.\w+/dask-scratch-space", first)
