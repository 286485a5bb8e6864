"""The `distalign` program."""

import gc
import sys

from distalign.cli import main

_OBJECTS_PER_COLLECTION = 50_000


def program() -> int:
    """Run the command line as a process of its own."""
    # The libraries are several hundred thousand lasting objects. Searching them for garbage, as
    # they load and again at exit, would take a tenth of a short run.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(program())
