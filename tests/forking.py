"""Processes that start at once, being forked from one that has imported the package.

A new Python takes some seconds to import it. A test of what happens on import, or at exit, still
needs a new one.
"""

import gc
import multiprocessing
import os
import runpy
import sys
from contextlib import contextmanager
from multiprocessing import forkserver

import dask

_PRELOADED = [
    "distalign.cli",
    "distalign.cluster.serve",
    "distalign.formats.mr.survey",
    "distalign.verbs.import_.plan",
    "distalign.verbs.stack.panel",
    "distalign.verbs.stack.plan",
    "distributed.cli.dask_scheduler",
    "distributed.cli.dask_worker",
    "distributed.dashboard.scheduler",
    "nrrd",
    "pytest",
]


def _start_server():
    forkserver.set_forkserver_preload(_PRELOADED)
    forkserver.ensure_running()


def _call(environment, function, arguments):
    gc.freeze()  # a collection would copy every page that the server shares with us
    os.environ.clear()
    os.environ.update(environment)
    function(*arguments)


def forked(function, *arguments, environment=os.environ):
    """A started process that calls the function, in the current folder."""
    _start_server()
    process = multiprocessing.get_context("forkserver").Process(
        target=_call, args=(dict(environment), function, arguments)
    )
    process.start()
    return process


def _run_module(log, module, *arguments):
    with log.open("a") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    sys.argv = [module, *map(str, arguments)]
    runpy.run_module(module, run_name="__main__")


def forked_module(log, *command, environment=os.environ):
    """A started process that does what `python -m COMMAND` does, and prints to a new `log`."""
    log.write_text("")
    return forked(_run_module, log, *command, environment=environment)


@contextmanager
def forked_workers():
    """Have Dask fork the workers that it starts in this block."""
    _start_server()  # before Dask replaces the list of what is preloaded
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        yield
