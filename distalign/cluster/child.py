"""The process that carries out one job, as a client of the scheduler that started it.

The scheduler writes one line of JSON to its stdin and holds that open. The pipe therefore keeps
keys out of the process list, and its end tells that the scheduler is gone.
"""

from __future__ import annotations

import faulthandler
import gc
import json
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from distributed import Security

from distalign.cluster.connect import joined
from distalign.cluster.events import EventWriter
from distalign.cluster.job import EVENTS, Job
from distalign.cluster.roots import Roots
from distalign.console import Console
from distalign.engine.subject_table import SubjectTable
from distalign.errors import DistalignError
from distalign.store.claim import is_being_written
from distalign.store.location import Location

GRACE = 10  # seconds to stop in, before being killed
STOPPED = 130
_POLL_S = 0.5


def _run(job: Job, given: dict[str, Any], log: EventWriter) -> bool:
    # Checked again, as links may have changed while the job was queued.
    roots = Roots.of(given["roots"], job.folder.parent)
    order = job.order.checked(roots, links=True)
    for place in map(Location, order.inputs):
        _wait_until_written(place, log)
        log.folders |= _folders_of(place, roots)
    security = Security(require_encryption=True, **given["tls"]) if given["tls"] else None
    with joined(given["address"], None, security):
        outcomes = order.verb.run(order.inputs, order.output, order.values, log, job.redone)
    return any(outcome.failed for outcome in outcomes.values())


def _wait_until_written(store: Location, log: EventWriter) -> None:
    """For a run that is no job, such as one from the command line."""
    if is_being_written(store):
        log.noted(f"waiting for the run that is writing {store}")
    while is_being_written(store):
        time.sleep(_POLL_S)


def _folders_of(store: Location, roots: Roots) -> dict[str, Path]:
    """Where the subjects of an input store once came from, if its table says."""
    with suppress(DistalignError, OSError):
        roots.resolve(str(SubjectTable.path_for(store)))
        table = SubjectTable(store, None)
        folders = {name: table.folder(name) for name in table.names().values()}
        return {name: folder for name, folder in folders.items() if folder}
    return {}


def _end_with_scheduler() -> None:
    while os.read(0, 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE)
    os._exit(STOPPED)


def main(folder: Path) -> int:
    """Run the job in `folder`; the exit status is 0 if all is done, and 1 if anything failed."""
    given = json.loads(sys.stdin.readline())
    log = EventWriter(folder / EVENTS, Console("working on"))
    faulthandler.enable()  # so that the log says where a crash came from
    print(f"process {os.getpid()} started at {datetime.now():%Y-%m-%d %H:%M:%S}", flush=True)
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        threading.Thread(target=_end_with_scheduler, daemon=True).start()
        return int(_run(Job.load(folder), given, log))
    except KeyboardInterrupt:
        return STOPPED
    except (DistalignError, OSError) as error:
        log.gave_up(str(error))
    except Exception as error:
        traceback.print_exc()
        log.gave_up(f"{type(error).__name__}: {error}")
    return 1


if __name__ == "__main__":
    status = main(Path(sys.argv[1]))
    gc.freeze()  # or the job would end only once the libraries had been searched for garbage
    sys.exit(status)
