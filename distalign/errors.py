"""The errors that users are meant to read."""

import sys


class DistalignError(Exception):
    """An expected failure. Its message says what was found, where, and what to do."""

    def __repr__(self) -> str:
        # Dask logs this for a failed task, and the message may name a patient's folder.
        return f"{type(self).__name__}(...)"


class UsageError(DistalignError):
    """The command cannot start: a wrong path, option or output."""


class DataError(DistalignError):
    """One subject or file cannot be used. Other subjects go on."""


class RunError(DistalignError):
    """The run cannot go on. What it finished is kept, and the same command resumes it."""


def is_a(error: BaseException, *classes: str) -> bool:
    """`isinstance` for the classes of optional packages, which need not be imported for it."""
    paths = (path.rpartition(".") for path in classes)
    return any(isinstance(error, getattr(sys.modules.get(m), name, ())) for m, _, name in paths)
