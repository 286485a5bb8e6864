"""A long fit's progress, which goes by a file since its task may be on another machine."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from distalign.engine.outcome import Listener
from distalign.store.scratch import scratch
from distalign.store.writing import SubjectWriter

_FILE = "progress"


def progress_writer(writer: SubjectWriter) -> Callable[[float], None]:
    """The task's side: it records each whole percent."""
    last = 0

    def progress(share: float) -> None:
        nonlocal last
        if (percent := int(100 * share)) > last:
            scratch(writer, _FILE).save(b"%d" % percent)
            last = percent

    return progress


@contextmanager
def watching(listener: Listener) -> Iterator[list[SubjectWriter]]:
    """The client's side: it tells the listener of the subjects that are put in the list."""
    writers: list[SubjectWriter] = []
    told: dict[str, int] = {}
    over = Event()

    def watch() -> None:
        while not over.wait(2):
            for writer in writers.copy():
                with suppress(OSError):  # the run itself reports a store that is out of reach
                    percent = int(scratch(writer, _FILE).load() or 0)
                    if percent // 10 > told.get(writer.name, 0):
                        told[writer.name] = percent // 10
                        listener.noted(f"{writer.name}: {percent}% trained", "training")
                    if not percent and writer.name in told:  # it has been tidied away
                        writers.remove(writer)

    thread = Thread(target=watch, name="distalign-training", daemon=True)
    thread.start()
    try:
        yield writers
    finally:
        over.set()
        thread.join()
