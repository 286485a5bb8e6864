"""Running a command in a process that dies at a chosen step."""

import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from itertools import count
from pathlib import Path

from distalign.cli import main
from tests.forking import forked

KILLED = 9


def command(line):
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        return main(line.split())


def _will_fail(event, path):
    """To die before a call that changes nothing is the same as to die before the next one."""
    return not os.path.lexists(path) or (event == "os.rmdir" and any(Path(path).iterdir()))


def _run_until_killed(line, changes):
    """Die just before a given change to the files. Those that only build a draft are one step."""
    made = count()

    def watch(event, arguments):
        if event in ("os.rename", "os.remove", "os.rmdir", "shutil.copyfile"):
            paths = [str(one) for one in arguments[:2] if isinstance(one, str | Path)]
            drafting = all("drafts/" in path or "/" not in path for path in paths)
            if drafting or ".partial" in paths[-1] or _will_fail(event, paths[0]):
                return
            if next(made) == changes:
                os._exit(KILLED)

    sys.addaudithook(watch)
    os._exit(command(line))


def killed(line, changes):
    process = forked(_run_until_killed, line, changes)
    process.join()
    return process.exitcode == KILLED
