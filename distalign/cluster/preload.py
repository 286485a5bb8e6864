"""`dask scheduler --preload distalign.cluster.preload` adds the Jobs page to any scheduler."""

from __future__ import annotations

import logging
import os
import re

from distributed import Scheduler
from distributed.comm import get_address_host

from distalign.cluster.connect import is_loopback
from distalign.cluster.dashboard import add_routes, attach

add_routes()  # Dask imports a preload before it builds the routes, and calls it only afterwards


def dask_setup(scheduler: Scheduler) -> None:
    """Take the roots and the folder of records from the environment."""
    roots = map(str.strip, re.split(r"[;\n]", os.environ.get("DISTALIGN_ROOTS", "")))
    attach(scheduler, filter(None, roots), os.environ.get("DISTALIGN_JOBS"))
    address = scheduler.listen_address
    if address.startswith("tcp://") and not is_loopback(get_address_host(address)):
        logging.getLogger(__name__).warning(
            "%s has no TLS: whoever can reach it can run any code, token or not", address
        )
